"""The settings of an evaluation. Each is declared here once, for the library, job files and the command line."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from sparkrec.config.cutoffs import WHOLE_LIST, Cutoffs, as_stored
from sparkrec.config.dates import parse_duration, show_duration
from sparkrec.config.rule import Rule
from sparkrec.config.values import as_ids, as_list, as_plan, as_switch, check_name, check_number, check_whole
from sparkrec.errors import ConfigError, noting, raise_faults, suggest
from sparkrec.metrics.kinds import Basis, Definition, Extra, GlobalMetric, MeanMetric, RatioMetric
from sparkrec.metrics.metric import Metric
from sparkrec.metrics.registry import ALL, DEFAULT_METRICS, METRICS, find_metric
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config import fit
from sparkrec.tasks.evaluate.config.baseline import Baseline, as_baseline
from sparkrec.tasks.evaluate.config.exclude import Exclude

Kind = TypeVar("Kind", MeanMetric, RatioMetric, GlobalMetric[Any])

AVERAGES = ("request", "user")


@dataclass(frozen=True)
class Setting:
    """How one setting is given. `parse` checks a Python value, and `written` is its type in a job file.

    `flag` is what follows its flag in the command's help: empty for a switch, None where the verb has flags of its own.
    """

    help: str
    parse: Callable[[str, Any], Any]
    written: Any
    flag: str | None
    default: Any = None


def _setting(*declaration: Any, default: Any = None) -> Any:
    return field(metadata={"setting": Setting(*declaration, default=default)})  # type: ignore[misc]


def _optional(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    """The value itself, once it is checked."""

    def parse(name: str, value: Any) -> Any:
        if value is not None:
            check(name, value)
        return value

    return parse


def _each(parse: Callable[[Any], Any]) -> Callable[[str, Any], tuple[Any, ...]]:
    def parse_all(_: str, values: Any) -> tuple[Any, ...]:
        faults: list[str] = []
        parsed = []
        for value in as_list(values):
            with noting(faults):
                parsed.append(parse(value))
        raise_faults(faults)
        return tuple(parsed)

    return parse_all


def _metric(value: object) -> Definition | Metric:
    return as_plan(Metric, value) if isinstance(value, Metric | Mapping) else find_metric(str(value))


def _gains(name: str, given: object) -> dict[str, float]:
    """The values are spelled as ids are, so that 2 and 2.0 are one grade. True and False are 1 and 0."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ConfigError(f"{name} must give each value its worth, as in {{'purchase': 1, 'view': 0}}, not {given!r}.")
    gains: dict[str, float] = {}
    for value, gain in given.items():
        word = str(value).strip()
        [word] = as_ids(f"The values in {name}", [{"true": "1", "false": "0"}.get(word.lower(), word)])
        check_number(f"The gain of {word!r}", "" if gain is None else gain)
        if gains.setdefault(word, float(gain)) != gain:
            raise ConfigError(f"{name} gives the value {word!r} two different gains.")
    return gains


def _average(name: str, value: object) -> object:
    if value not in AVERAGES:
        raise ConfigError(f"There is no {name} {value!r}. {suggest(str(value), AVERAGES)}")
    return value


@dataclass(frozen=True)
class Settings:
    """What an evaluation is asked for, beside its inputs. `parse` makes one, and reports all faults at once."""

    k: Cutoffs = _setting(
        "The cut-offs: one, several, a sweep such as 1..50, or all for none. The default is 10.",
        lambda _, k: Cutoffs.parse(k),
        list[str],
        "10,20",
        default=10,
    )
    metrics: tuple[Definition, ...] = _setting(
        "The metrics' names, which `sparkrec metrics` lists, and metrics of your own.",
        _each(_metric),
        list[str | Metric],
        "map,ndcg",
    )
    threshold: float | None = _setting(
        "The lowest relevance that counts as relevant.", _optional(check_number), float, "GRADE"
    )
    gains: Mapping[str, float] = _setting(
        "What each value of the relevance column is worth, for grades in letters or several kinds of event.",
        _gains,
        dict[str, float],
        "VALUE=GAIN,...",
    )
    ordered_truth: bool = _setting(
        "The truth is a ranking, whose n items get the gains n down to 1.", as_switch, bool, "", default=False
    )
    window: timedelta | None = _setting(
        "How long after a request the user's events count for it, such as 30m.",
        lambda name, value: None if value is None else parse_duration(name, value),
        str,
        "30m",
    )
    timezone: str = _setting("The zone.", lambda _, zone: zone, str, None, default="UTC")
    average: str = _setting(
        "With several lists per user: request weighs each list alike, and user each user.",
        _average,
        str,
        "request|user",
        default=AVERAGES[0],
    )
    trust_ids: bool = _setting(
        "Ids that do not match, or only nearly, are meant as they are.", as_switch, bool, "", default=False
    )
    score_threshold: float | None = _setting(
        "The score from which a pair counts as predicted relevant, for the confusion matrix.",
        _optional(check_number),
        float,
        "SCORE",
    )
    total_users: int | None = _setting(
        "The number of users that the popularity in `items` is out of.",
        _optional(partial(check_whole, low=1)),
        int,
        "N",
    )
    baselines: tuple[Baseline, ...] = _setting(
        "Further models, built from train: popular, recent_popular, buy_again or random.",
        _each(as_baseline),
        list[Baseline],
        "popular,...",
    )
    exclude: Exclude = _setting(
        "Items to take out of the lists and the truth.", lambda _, value: as_plan(Exclude, value or {}), Exclude, None
    )
    control: str | None = _setting("The model that the others are compared with.", _optional(check_name), str, "MODEL")
    segment_by: tuple[str, ...] = _setting(
        "What to slice by: columns of `segments` (by default all) or of the lists, history, or list_length.",
        _each(str),
        list[str],
        "COLUMN,...",
    )
    item_groups: tuple[str, ...] = _setting(
        "What to group items by, for each group's recall and share of exposure: popularity, or columns of `items`.",
        _each(str),
        list[str],
        "popularity,COLUMN,...",
    )
    keep_lists: bool = _setting(
        "Store each user's top k and relevant items with the run, so that it can be inspected later.",
        as_switch,
        bool,
        "",
        default=False,
    )
    gate: tuple[Rule, ...] = _setting(
        "The rules that decide the verdict.", _each(partial(as_plan, Rule)), list[Rule], None
    )
    own_metrics: tuple[Metric, ...] = ()

    @classmethod
    def parse(cls, given: Mapping[str, Any], inputs: Collection[str], models: Sequence[str | None]) -> "Settings":
        """`inputs` names the optional inputs that are there. `models` has None for a source whose models only its
        rows can tell."""
        faults = [f"There is no setting {key!r}. {suggest(key, SETTINGS)}" for key in given if key not in SETTINGS]
        values: Record = {name: setting.parse(name, setting.default) for name, setting in SETTINGS.items()}
        unfit = set()
        for name in (name for name in SETTINGS if name in given):
            try:
                values[name] = SETTINGS[name].parse(name, given[name])
            except ConfigError as error:
                faults += error.faults
                unfit.add(name)
        if given.get("metrics") is not None and not values["metrics"] and "metrics" not in unfit:
            faults.append("Name at least one metric, or leave `metrics` out.")
        own = tuple(dict.fromkeys(metric for metric in values["metrics"] if isinstance(metric, Metric)))
        values["metrics"] = _definitions(values["metrics"], values["k"])
        settings = cls(**values, own_metrics=own)
        # A setting that did not fit has its default, which the others must not be held against.
        faults += fit.faults(settings, inputs, unfit)
        faults += fit.model_faults(settings, [*models, *([None] if "baselines" in unfit else [])])
        raise_faults(faults)
        return replace(settings, gate=tuple(map(settings._with_cutoff, settings.gate)))

    def metric(self, name: str) -> Definition:
        return next(metric for metric in self.metrics if metric.name == name)

    def of_kind(self, kind: type[Kind], *bases: Basis) -> list[Kind]:
        """The job's metrics of one kind, and if any are given, on those bases."""
        return [metric for metric in self.metrics if isinstance(metric, kind) and metric.basis in (bases or Basis)]

    def reads(self, *bases: Basis) -> bool:
        return any(metric.basis in bases for metric in self.metrics)

    def wants(self, extra: Extra) -> bool:
        return any(extra in metric.extras for metric in self.metrics)

    @property
    def reads_lists(self) -> bool:
        return any(metric.reads_lists for metric in self.metrics)

    @property
    def reads_scores(self) -> bool:
        return self.reads(Basis.SCORES) or self.score_threshold is not None

    @property
    def needs_scores(self) -> bool:
        """Whether a metric reads the models' scores themselves, and not only their order."""
        return self.reads_scores or self.reads(Basis.RATINGS)

    @property
    def reads_every_item(self) -> bool:
        """Whether all lists' top k and all relevant items are needed, beside the hits."""
        return self.keep_lists or bool(self.item_groups)

    def models_of(self, rule: Rule, models: Sequence[str]) -> list[str]:
        """The models that a rule judges."""
        others = {self.control, *(baseline.name for baseline in self.baselines)}
        return [rule.model] if rule.model else [model for model in models if model not in others]

    def describe(self) -> Record:
        """The settings as a run stores them."""
        return asdict(replace(self, metrics=())) | {
            "k": [as_stored(k) for k in self.k.all],
            "named_k": [as_stored(k) for k in self.k.named],
            "metrics": [metric.name for metric in self.metrics],
            "window": self.window and show_duration(self.window),
        }

    def _with_cutoff(self, rule: Rule) -> Rule:
        """From here on a rule's k is as in the tables: a number, or None for no cut-off."""
        if rule.k is None and self.metric(rule.metric).has_cutoff:
            return replace(rule, k=as_stored(self.k.greatest))
        return replace(rule, k=None) if rule.k == ALL else rule


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Settings) if each.metadata}


def _definitions(asked: Sequence[Definition | Metric], cutoffs: Cutoffs) -> tuple[Definition, ...]:
    defaults = [METRICS[name] for name in DEFAULT_METRICS]
    metrics = [metric.definition() if isinstance(metric, Metric) else metric for metric in asked] or [
        metric for metric in defaults if not (metric.divides_by_k and WHOLE_LIST in cutoffs.all)
    ]
    if cutoffs.is_sweep:
        metrics += [METRICS["precision"], *([] if METRICS["maf1"] in metrics else [METRICS["f1"]])]
    return tuple(dict.fromkeys(metrics))
