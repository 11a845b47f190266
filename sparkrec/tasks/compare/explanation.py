"""Works out all that `compare` says of two runs, and returns it as a `Change`."""

from collections.abc import Iterable, Mapping
from itertools import chain

from pyspark.sql import DataFrame, SparkSession

from sparkrec.engine.frames import to_frame
from sparkrec.errors import ConfigError
from sparkrec.findings.findings import Difference, Figure, Findings
from sparkrec.findings.table import columns_of
from sparkrec.metrics.registry import at_k
from sparkrec.report.figures import in_words
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.stats.estimates import Estimate
from sparkrec.store import differences
from sparkrec.tasks.compare.pair import (
    Both,
    RunPair,
    has_moved,
    is_within_chance,
    lost_exposure,
    lost_users,
    symptoms,
    what_else,
)
from sparkrec.tasks.compare.rows import ChangeRow, Explanation, PartRow, SegmentRow, SizePart
from sparkrec.tasks.compare.sections import change_sections
from sparkrec.tasks.compare.sentence import explain
from sparkrec.tasks.compare.sizes import size_parts
from sparkrec.tasks.compare.users import UserChange, UserChanges, follow_users, split_by_segment


def explain_change(pair: RunPair) -> Explanation:
    old, new = pair.earlier.findings, pair.later.findings
    if not pair.figures:
        raise ConfigError(
            f"The two runs have no figure in common. The earlier one has {_contents(old)}, and the later one "
            f"{_contents(new)}. Evaluate both with the same names for the models, and the same metrics and k."
        )
    named = set(new.figures)
    shown = [figure for figure in pair.figures if figure[1:] in named] or list(pair.figures)
    users = follow_users(pair, shown)
    summary = {figure: _change_row(figure, both, users.whole.get(figure)) for figure, both in pair.figures.items()}
    parts = {figure: change.parts() for figure, change in users.whole.items()}
    segments = {figure: split_by_segment(pair, figure) for figure in shown}
    headline = _headline(pair, [summary[figure] for figure in shown])
    causes = parts.get(headline, [])
    amount = causes[-1]["contribution"] if causes else summary[headline]["change"] or 0.0
    sizes = size_parts(pair, headline, amount, has_user_rows=bool(causes))
    faults = symptoms({figure: pair.figures[figure] for figure in shown}, headline)
    faults += [] if old.settings.has_truth or new.settings.has_truth else lost_users(pair.figures[headline])
    sentence = explain(
        summary[headline],
        new.metric(headline.metric),
        pair.figures[headline],
        causes,
        segments[headline],
        sizes,
        has_faulty_lists=bool(faults),
    )
    faults += lost_exposure(pair, headline.model)
    sentence += f" The lists show {in_words(faults)}." if faults else ""
    models = [model for model in pair.models if model in (headline.model, *new.under_test)]
    return Explanation(
        old.called("the earlier run"),
        new.called("the later run"),
        all(both.is_comparable for both in pair.figures.values()),
        headline,
        shown,
        _warning(pair) + sentence,
        summary,
        parts,
        segments,
        what_else(pair, models),
        _missing(pair, shown, users),
        sizes,
        is_within_chance(summary[headline], pair.figures[headline]),
    )


class Change(Shown):
    """How the scores moved between two runs, and why. It prints as tables, with its `sentence` first.

    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> lists = [spark.sql(f"SELECT 1 AS user_id, array({items}) AS items") for items in ("8, 7", "7, 8")]
    >>> change = sparkrec.compare(*(sparkrec.evaluate(each, truth, metrics="mrr") for each in lists))
    >>> change.parts.where("cause = 'same_service'").first().contribution
    -0.5
    """

    def __init__(self, spark: SparkSession, explanation: Explanation) -> None:
        self._spark, self.explanation = spark, explanation

    @property
    def sentence(self) -> str:
        """How the headline figure moved, and the largest cause, unless chance alone could explain it."""
        return self.explanation.sentence

    @property
    def is_comparable(self) -> bool:
        """Whether both runs were scored by the same rules."""
        return self.explanation.is_comparable

    @property
    def summary(self) -> DataFrame:
        """A row per model, metric and k: both values, and the paired change of the users in both runs."""
        return self._frame(ChangeRow, self.explanation.summary.values())

    @property
    def parts(self) -> DataFrame:
        """A row per model, metric, k and `cause`. A figure's five contributions add up to its change."""
        return self._frame(PartRow, chain(*self.explanation.parts.values()))

    @property
    def sizes(self) -> list[SizePart]:
        """What a change in the truth's size or in the lists' length can explain of the headline figure's change."""
        return self.explanation.sizes

    @property
    def segments(self) -> DataFrame:
        """A row per figure and segment value. Over one segment, `mix` and `within` add up to the change."""
        return self._frame(SegmentRow, chain(*self.explanation.segments.values()))

    @property
    def differences(self) -> list[Difference]:
        """What else changed: rules, settings, inputs and their versions, and diagnostics."""
        return self.explanation.differences

    @property
    def missing(self) -> list[str]:
        """What could not be worked out, and why."""
        return self.explanation.missing

    def sections(self) -> list[Section]:
        return change_sections(self.explanation)

    def _frame(self, row: type, rows: Iterable[Mapping[str, object]]) -> DataFrame:
        return to_frame(self._spark, list(rows), {name: column.sql_type for name, column in columns_of(row).items()})


def _contents(findings: Findings) -> str:
    if not findings.figures:
        return "no scores"
    return f"{', '.join(at_k(*figure) for figure in findings.figures)} of {', '.join(findings.models)}"


def _change_row(figure: Figure, both: Both, users: UserChange | None) -> ChangeRow:
    earlier, later = (row["value"] for row in both.overall)
    change = None if earlier is None or later is None else later - earlier
    paired = users.paired().margin() if users else Estimate()
    widest = users.bounds[1] - users.bounds[0] if users else 0
    low, high = paired.interval(-widest, widest)
    return ChangeRow(
        model=figure.model,
        metric=figure.metric,
        k=figure.k,
        earlier=earlier,
        later=later,
        change=change,
        relative_change=change / earlier if change is not None and earlier and earlier > 0 else None,
        users_in_both=users.users_in_both if users else None,
        paired_change=paired.value,
        ci_low=low,
        ci_high=high,
        p_value=paired.p_value,
    )


def _headline(pair: RunPair, rows: list[ChangeRow]) -> Figure:
    """Picks the later run's headline figure, of the model under test that moved most.

    Without truth, no one figure stands for the lists, so one that has moved comes first.
    """
    later = pair.later.findings
    judged = later.under_test
    rows = [row for row in rows if row["model"] in judged] or rows
    if not later.settings.has_truth:
        rows = [row for row in rows if has_moved(pair.figures[Figure(row["model"], row["metric"], row["k"])])] or rows
    figures = [(row["metric"], row["k"]) for row in rows]
    metric, k = later.headline if later.headline in figures else figures[0]
    of_figure = (row for row in rows if (row["metric"], row["k"]) == (metric, k))
    return Figure(max(of_figure, key=lambda row: abs(row["change"] or 0))["model"], metric, k)


def _warning(pair: RunPair) -> str:
    unlike = dict.fromkeys(figure.metric for figure, both in pair.figures.items() if not both.is_comparable)
    if not unlike:
        return ""
    if pair.has_same_rules:
        return f"The scores of {', '.join(unlike)} are not comparable, since the formula differs. "
    changed = differences.of_rules(pair.earlier.findings.config, pair.later.findings.config)
    rules = ", ".join(dict.fromkeys(each.what.split(".")[0] for each in changed)) or "rules_id"
    return f"The scores are not comparable, since the scoring rules differ ({rules}). "


def _missing(pair: RunPair, shown: list[Figure], users: UserChanges) -> list[str]:
    def listed(figures: list[Figure]) -> str:
        return ", ".join(dict.fromkeys(at_k(figure.metric, figure.k) for figure in figures))

    notes = [
        f"{earlier} in the earlier run is taken to be {later} in the later one."
        for later, earlier in pair.models.items()
        if earlier != later
    ]
    for side, run in (("earlier", pair.earlier), ("later", pair.later)):
        if lacking := [figure for figure, sides in users.lacking.items() if side in sides]:
            stored = run.findings.settings.per_user_k
            if stored is not None and not any(figure.k in stored or (stored and not figure.k) for figure in lacking):
                why = "were never stored"
            elif run.is_stored:
                why = "have been partly or wholly pruned or deleted"
            else:
                why = "no longer add up to its summary, since a source has changed"
            notes.append(
                f"The per-user rows of {run.findings.called(f'the {side} run')} {why}. So there is no paired "
                f"interval and no split by cause for {listed(lacking)}; the rest is from the summaries."
            )
    if others := [figure for figure in shown if figure not in users.whole and figure not in users.lacking]:
        notes.append(f"Users are not paired for {listed(others)}.")
    if strangers := [figure for figure, change in users.whole.items() if not change.users_in_both]:
        notes.append(f"No user has a score in both runs for {listed(strangers)}.")
    return notes
