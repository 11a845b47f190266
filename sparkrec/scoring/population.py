"""Which lists count towards the means."""

from pyspark.sql import DataFrame

from sparkrec.prepare.prepare import Prepared
from sparkrec.spec.sources import Population


def mark_counted(rows: DataFrame, inputs: Prepared) -> DataFrame:
    """Adds `counts`, and the number of models that a request was `logged_by`, which is NULL where none has a log.

    `rows` has `position`, `length`, `n_relevant`, `is_in_truth` and `is_logged`, with position 0 once for each list.
    """
    population, models = inputs.population, inputs.models

    def models_with(condition: str) -> str:
        if len(models) == 1:
            return f"int({condition})"
        return f"int(count_if(position = 0 AND {condition}) OVER (PARTITION BY {', '.join(inputs.keys.unit)}))"

    logged_by = models_with("is_logged") if any(model.is_logged for model in models) else "int(NULL)"
    marked = rows.selectExpr("*", f"{logged_by} AS logged_by")
    conditions = [
        "is_in_truth AND user IS NOT NULL" if population is Population.IN_TRUTH else "n_relevant > 0",
        "coalesce(logged_by > 0, true)",
    ]
    if population is Population.SERVED:
        conditions.append(f"{models_with('length > 0')} = {len(models)}")
    elif population is not None and not isinstance(population, Population):
        marked = marked.join(population.selectExpr("user", "true AS is_listed").hint("merge"), "user", "left")
        conditions.append("is_listed IS NOT NULL")
    return marked.selectExpr(*rows.columns, "logged_by", f"{' AND '.join(conditions)} AS counts")
