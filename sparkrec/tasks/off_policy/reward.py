"""The column that says what a row earned: a reward, or a cost, which is a reward with the other sign."""

from dataclasses import dataclass

from sparkrec.config.column_names import suggests
from sparkrec.data.input import Field, Input
from sparkrec.data.numbers import number_sql
from sparkrec.data.questions import setting
from sparkrec.errors import InputError
from sparkrec.tasks.off_policy.context import present


@dataclass(frozen=True)
class Reward:
    """`role` is "reward" or "cost". `is_named` says that the user gave the column that role."""

    field: Field
    role: str
    is_named: bool

    @property
    def sql(self) -> str:
        """The row's reward, of which more is better."""
        remedy = "Write 0 where an item earned nothing, or leave such rows out with `where`."
        value = present(self.field, number_sql(self.field, finite=True), remedy)
        return f"(0D - {value})" if self.role == "cost" else value

    def question(self, rows_above_0: int, rows_below_0: int) -> str | None:
        """Some tools log a click as -1. Taken for a reward, that would make the worst policy the best."""
        are_strays = rows_above_0 <= min(rows_below_0 / 10, max(3, rows_below_0 / 1000))
        if self.is_named or self.role == "cost" or not rows_below_0 or not are_strays:
            return None
        return (
            f"{self.field.place} is below 0 in {rows_below_0:,} of the rows and above 0 in {rows_above_0 or 'none'}, "
            f"as a cost would be. If lower is better, say {setting('cost', self.field.name)}. If higher is better, say "
            f"{setting('reward', self.field.name)}."
        )


def find_reward(given: Input) -> Reward:
    """A column that the user named goes before one that only has a default name."""
    fields = {role: given.find(role) for role in ("reward", "cost")}
    found = [Reward(field, role, given.is_named(field, role)) for role, field in fields.items() if field]
    chosen = [each for each in found if each.is_named] or found
    if len(chosen) > 1:
        reward, cost = (each.field for each in chosen)
        raise InputError(
            f"{given.label} has both a reward, {reward.name!r}, and a cost, {cost.name!r}, but only one can be "
            f"estimated. Name that one alone: {setting('reward', reward.name)} for the reward, and "
            f"{setting('cost', cost.name)} for the cost."
        )
    if chosen and chosen[0].role == "cost" and not chosen[0].is_named:
        # In a log of adverts, the cost is money, and what counts is the click beside it.
        for rival in (
            field for field in given.fields if suggests("grade", field.name) and not given.may_be(field, "score")
        ):
            raise InputError(
                f"{given.label} has a cost, {chosen[0].field.name!r}, and {rival.name!r} looks like a reward. Name the "
                f"one to estimate: {setting('reward', rival.name)}, or {setting('cost', chosen[0].field.name)}."
            )
    return chosen[0] if chosen else Reward(given.require("reward"), "reward", is_named=False)
