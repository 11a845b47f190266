"""Asks about categories that seem joined by commas or semicolons, which would otherwise count as one category."""

from functools import partial

from pyspark.sql import types as T

from sparkrec.data.doubts import questions_about
from sparkrec.data.evidence import is_widespread
from sparkrec.data.input import Field, Input
from sparkrec.data.layout import Doubt
from sparkrec.data.reading import ITEM_GROUP
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.catalogue import categories_sql, item_roles


def category_questions(items: Input, settings: Settings) -> list[str]:
    roles = item_roles(items, settings, has_train=True)
    grouped_by = [field for field in roles[ITEM_GROUP] if items.may_be(field, "category")]
    doubts = (
        Doubt(
            f"{field.place} seems to hold several categories in one text, joined by {separator!r}. To split them "
            f"there, give {items.option('category_sep', separator)}. If {separator!r} is part of a category's name, "
            f"as in 'Home{separator} Garden & Tools', give {items.option('category_sep', '|')}.",
            matters_if=f"bool_or(contains({field.sql}, {sql.text(separator)}))",
            confirm=partial(_seems_joined, items, field, separator),
        )
        for field in dict.fromkeys([*roles.get("category", ()), *grouped_by])
        if isinstance(field.type, T.StringType) and not field.spelling.category_sep
        for separator in ",;"
    )
    return questions_about(items, doubts)


def _seems_joined(items: Input, field: Field, separator: str) -> bool:
    """Whether many items have a category of several parts, one of which is in another category too."""
    categories = items.frame.selectExpr(f"explode({categories_sql(field)}) AS category").groupBy("category").count()
    parts = categories.selectExpr("*", f"explode(array_distinct(split(category, ' *{separator} *'))) AS part")
    shared = parts.selectExpr("*", "part != category AND count(*) OVER (PARTITION BY part) > 1 AS is_shared")
    each = aggregate(shared, ["category", "count"], "bool_or(is_shared) AS is_joined")
    joined, total = each.selectExpr("sum(if(is_joined, count, 0))", "sum(count)").collect()[0]
    return is_widespread(joined or 0, total or 0)
