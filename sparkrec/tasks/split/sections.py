"""The table of a split's sizes."""

from collections.abc import Iterator, Mapping
from typing import cast

from sparkrec.report.figures import percent
from sparkrec.report.section import Section
from sparkrec.tasks.split.rows import LEFT_OUT_OF_SPLIT, PartSize, SplitCounts


def split_section(counts: SplitCounts) -> Section:
    parts = {"train": "train", "test": "test"} | {part: f"left out: {why}" for part, why in LEFT_OUT_OF_SPLIT.items()}
    sizes = cast(Mapping[str, PartSize], counts)
    rows = [
        [label, f"{size['rows']:,}", f"{size['users']:,}", f"{size['items']:,}"]
        for part, label in parts.items()
        if (size := sizes.get(part)) and size["rows"]
    ]
    is_whole = not any(sizes[part]["rows"] for part in LEFT_OUT_OF_SPLIT if part in sizes)
    notes = ["No rows were left out."] * is_whole + list(_notes(counts))
    return Section(_title(counts), ["", "rows", "users", "items"], rows, notes)


def _unit(counts: SplitCounts) -> str:
    return "request" if counts.get("requests") else "user"


def _title(counts: SplitCounts) -> str:
    plan = counts["plan"]
    if plan["cut"]:
        how = f"at {plan['cut']}"
    elif plan["last"]:
        how = f"by each {_unit(counts)}'s last {plan['last']}"
        how += f" basket{'s' * (plan['last'] != 1)} of {plan['basket']}" if plan.get("basket") else ""
        how += f" from {plan['train_until']} on" if plan.get("train_until") else ""
    else:
        whose = f"of each user's baskets of {plan['basket']}" if plan.get("basket") else "per user"
        how = f"by a random {percent(plan['share'], decimals=0)} {whose}"
    return f"Split {how}" + (f", until {plan['end']}" if plan["end"] else "")


def _notes(counts: SplitCounts) -> Iterator[str]:
    plan = counts["plan"]
    yield f"In test but not in train: {counts['cold_users']:,} users and {counts['cold_items']:,} items."
    if counts.get("ties"):
        yield (
            f"For {counts['ties']:,} {_unit(counts)}s, {'baskets' if plan.get('basket') else 'events'} tie in time "
            "where test begins, and the seed chose among them. `order_by` names columns that say which came later."
        )
    if counts.get("requests_without_context"):
        yield (
            f"{counts['requests_without_context']:,} of the {counts['requests']:,} requests in test have no earlier "
            "event to predict from."
        )
    if counts.get("users_with_later_train"):
        yield (
            f"For {counts['users_with_later_train']:,} users, train holds their own later requests, which can give "
            "the answer away. `train_until` prevents that."
        )
    elif not (plan["cut"] or plan.get("train_until")):
        yield "Train holds events later than some in test, which flatters a model. A time cut does not."
