"""Which lists count towards the means."""

from pyspark.sql import DataFrame

from sparkrec.tasks.evaluate.config.sources import Population
from sparkrec.tasks.evaluate.prepare.aligned import Aligned


def mark_counted(rows: DataFrame, aligned: Aligned) -> DataFrame:
    """Adds `counts`, the number of models that a request was `logged_by`, and whether it `is_answered` by any model
    but a baseline. Where no model has a log, every request is, and `logged_by` is NULL.

    `rows` has `position`, `length`, `n_relevant`, `is_in_truth`, `is_log` and `is_answer`, with position 0 once for
    each list.
    """
    population, models = aligned.population, aligned.models

    def models_with(condition: str) -> str:
        if len(models) == 1:
            return f"int({condition})"
        return f"int(count_if(position = 0 AND {condition}) OVER (PARTITION BY {', '.join(aligned.keys.unit)}))"

    has_logs = any(model.is_logged for model in models)
    marked = rows.selectExpr(
        "*",
        f"{models_with('is_log AND is_answer') if has_logs else 'int(NULL)'} AS logged_by",
        f"{models_with('is_answer') if has_logs else 1} > 0 AS is_answered",
    )
    is_everyone_due = aligned.truth.is_roster or population.rule is Population.IN_TRUTH
    conditions = ["is_in_truth AND user IS NOT NULL" if is_everyone_due else "n_relevant > 0", "is_answered"]
    if population.is_served_only:
        conditions.append(f"{models_with('length > 0')} = {len(models)}")
    elif population.users is not None and not aligned.truth.is_roster:
        marked = marked.join(population.users.selectExpr("user", "true AS is_listed").hint("merge"), "user", "left")
        conditions.append("is_listed IS NOT NULL")
    return marked.selectExpr("*", f"{' AND '.join(conditions)} AS counts")
