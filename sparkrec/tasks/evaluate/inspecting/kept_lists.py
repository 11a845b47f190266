"""The table `lists` of a result: worked out from its evaluation, or read from where it was stored."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame

from sparkrec.errors import ConfigError, StoreError
from sparkrec.findings.findings import Findings
from sparkrec.findings.items import LISTS
from sparkrec.store.agreement import agreeing
from sparkrec.tasks.evaluate.scoring.top_lists import TopLists


def check_has_lists(findings: Findings, large: Mapping[str, DataFrame], evaluated: TopLists | None) -> None:
    if evaluated or LISTS.name in large:
        return
    if findings.settings.backtest:
        raise ConfigError("A backtest keeps only scores. To look at lists, evaluate one cut.")
    if findings.settings.keep_lists:
        raise StoreError("This run's lists have been pruned. Run it again, or choose a later run.")
    if findings.run and any(findings.metric(name).reads_lists for name in findings.settings.metrics):
        raise StoreError(
            "This run was stored without its lists, since they are personal data. Run it again with keep_lists "
            "(--keep-lists, keep_lists=True)."
        )
    raise ConfigError("This result has no lists. Lists need an item column and a ranking metric, such as ndcg.")


def list_rows(
    findings: Findings, large: Mapping[str, DataFrame], evaluated: TopLists | None, users: Sequence[str] | None
) -> DataFrame:
    """At least these users' rows. An evaluation's lists are held to its hits, and its hits to its summary."""
    check_has_lists(findings, large, evaluated)
    if evaluated is None:
        return large[LISTS.name]
    return agreeing(findings, {**large, LISTS.name: evaluated.table(users)}, findings.settings.named_k)[LISTS.name]
