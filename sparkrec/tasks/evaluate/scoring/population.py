"""Which lists count towards the means."""

from pyspark.sql import DataFrame

from sparkrec.tasks.evaluate.config.sources import Population
from sparkrec.tasks.evaluate.prepare.aligned import Aligned


def mark_counted(rows: DataFrame, aligned: Aligned) -> DataFrame:
    """Adds `counts`, the number of models that a request was `logged_by`, and whether it `is_answered` by any model
    but a baseline. Where no model has a log, every request is, and `logged_by` is NULL.

    `rows` has one for each list, with `length`, `n_relevant`, `is_in_truth`, `is_log` and `is_answer`.
    """
    has_logs = any(model.is_logged for model in aligned.models)
    marked = rows.selectExpr(
        "*",
        f"{_models_with('is_log AND is_answer', aligned) if has_logs else 'int(NULL)'} AS logged_by",
        f"{_models_with('is_answer', aligned) if has_logs else 1} > 0 AS is_answered",
    )
    is_everyone_due = aligned.truth.is_roster or aligned.population.rule is Population.IN_TRUTH
    return _mark(marked, aligned, "is_in_truth AND user IS NOT NULL" if is_everyone_due else "n_relevant > 0", "counts")


def mark_logged(lists: DataFrame, aligned: Aligned, *, has_misses: bool) -> DataFrame:
    """Adds `is_logged` to the `HIT_LISTS`: whether the list would count if it needed no relevant item.

    A truth that `has_misses` has every request that was shown. One of clicks alone lacks those without a click, which
    only the models' logs have.
    """
    was_shown = "truth_rows IS NOT NULL" if has_misses else "(truth_rows IS NOT NULL OR coalesce(logged_by, 0) > 0)"
    return _mark(lists, aligned, f"{was_shown} AND user IS NOT NULL", "is_logged")


def _models_with(condition: str, aligned: Aligned) -> str:
    if len(aligned.models) == 1:
        return f"int({condition})"
    return f"int(count_if({condition}) OVER (PARTITION BY {', '.join(aligned.keys.unit)}))"


def _mark(marked: DataFrame, aligned: Aligned, condition: str, name: str) -> DataFrame:
    """Adds whether the list meets the condition and is in the population. A user who made no request has no list."""
    population, conditions = aligned.population, [condition, f"{aligned.keys.unit[-1]} IS NOT NULL"]
    if population.is_served_only:
        conditions.append(f"{_models_with('length > 0', aligned)} = {len(aligned.models)}")
    elif population.users is not None and not aligned.truth.is_roster:
        marked = marked.join(population.users.selectExpr("user", "true AS is_listed").hint("merge"), "user", "left")
        conditions.append("is_listed IS NOT NULL")
    return marked.selectExpr("*", f"{' AND '.join(conditions)} AS {name}")
