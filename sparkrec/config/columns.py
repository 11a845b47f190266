"""The roles that columns can have, and the usual names of each. A name that only suggests a role leads to a question.

To teach sparkrec another name, add it to an entry of `NAMES`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sparkrec.errors import ConfigError, suggest

# A column's name, several of them, or None for no such column.
Name = str | Sequence[str] | None


_OF_EVERY_LOG = {"user", "item", "timestamp"}
_OF_BUSINESS = {
    *("event", "recommended", "quantity", "price", "revenue", "refund"),
    *("order", "visit", "arm", "currency", "team"),
}


# A grade by one of these names is read as `rating` is. `score` is also what a model gives, so it comes last.
GRADE_NAMES = ("rating", "ratings", "stars", "grade", "label", "rel", "relevant", "judgement", "judgment", "score")

_ID = "id code no number key idx index uuid"
_GRADE_IN_WORDS = "grade rating relevance relevancy judgement judgment"
_ACTION = "click purchase order view play like conversion booking buy interaction tap listen watch download"
_EVENT = "event action interaction behavior behaviour activity feedback engagement"
_PREDICTION = "prediction pred predicted ypred yhat estimate est"
_SCORE = f"{_PREDICTION} score probability proba prob logit similarity"
_SESSION = "session visit request query"
_ITEM = "item product sku article movie film book track song video game doc document content listing asin isbn stock"
_MODEL = "algorithm algo recommender ranker variant strategy policy engine method system experiment arm run"
_SLOT = "position pos slot rank"
_ORDER = "order transaction purchase invoice checkout receipt"
_EXPERIMENT = "experiment exp test ab_test feature_flag flag"


class DefaultName(str):
    """A name that the user did not choose, and that an input may therefore lack."""


@dataclass(frozen=True)
class Columns:
    """The names of the columns in your inputs. Letter case, spaces and underscores do not matter.

    `None` says that there is no such column: `Columns(relevance=None)` makes every truth row relevant, and
    `Columns(rank=None)` orders by score although a rank is there. `request` tells a user's lists apart, and may be
    several columns; `Columns(request=None)` says that each user's rows are one list. In a truth, `position` is
    the slot in which the item was shown, and `Columns(position=None)` says that the order did not matter.
    In `impact` with `outcomes` or `ratios`, `Columns(user=None)` makes each row a user of its own.
    A truth's `value` and `weight`, and a purchase's `refund`, have no default name, so they are read only if named.

    >>> sparkrec.Columns(user="customer", item="sku").chosen()
    {'user': 'customer', 'item': 'sku'}
    """

    user: str | None = DefaultName("user_id")
    item: str | None = DefaultName("item_id")
    rank: str | None = DefaultName("rank")
    score: str | None = DefaultName("score")
    items: str | None = DefaultName("items")
    relevance: str | None = DefaultName("relevance")
    timestamp: str | None = DefaultName("timestamp")
    model: str | None = DefaultName("model")
    # An items table
    category: str | None = DefaultName("category")
    vector: str | None = DefaultName("vector")
    popularity: str | None = DefaultName("popularity")
    # A log of business events
    event: str | None = DefaultName("event")
    recommended: str | None = DefaultName("recommended")
    quantity: str | None = DefaultName("quantity")
    price: str | None = DefaultName("price")
    revenue: str | None = DefaultName("revenue")
    order: str | None = DefaultName("order_id")
    visit: str | None = DefaultName("visit_id")
    arm: str | None = DefaultName("arm")
    request: str | Sequence[str] | None = DefaultName("request_id")
    # A log with propensities, a policy, and a reward model's predictions
    reward: str | None = DefaultName("reward")
    propensity: str | None = DefaultName("propensity")
    position: str | None = DefaultName("position")
    probability: str | None = DefaultName("probability")
    predicted_reward: str | None = DefaultName("predicted_reward")
    cost: str | None = DefaultName("cost")
    # An items table: who sells or made each item
    provider: str | None = DefaultName("provider_id")
    # More of a log of business events
    currency: str | None = DefaultName("currency")
    team: str | None = DefaultName("team")
    # Lists that are for an item, and not for a user
    anchor: str | None = DefaultName("anchor")
    # A truth: what a row is worth, and how much a list counts
    value: str | None = DefaultName("")
    weight: str | None = DefaultName("")
    # A log of business events: how much of a purchase was paid back
    refund: str | None = DefaultName("")

    def __post_init__(self) -> None:
        for role in ROLES:
            name = getattr(self, role)
            is_several = role == "request" and isinstance(name, list | tuple) and len(name) > 0
            if name is not None and not all(isinstance(each, str) for each in (name if is_several else [name])):
                raise ConfigError(f"The {role} column's name must be text, not {name!r}.")

    def chosen(self) -> dict[str, Name]:
        """The names that the user gave, by role."""
        names = {role: getattr(self, role) for role in ROLES}
        return {role: name for role, name in names.items() if not isinstance(name, DefaultName)}


ROLES = tuple(field.name for field in fields(Columns))
TRUTH_AMOUNTS = ("value", "weight")

_FURTHER_NAMES = {
    "score": ["prediction"],
    "category": ["categories"],
    "vector": ["features"],
    "provider": ["seller_id"],
    "event": ["event_type"],
    "visit": ["session_id"],
    "arm": ["variant"],
    "currency": ["currency_code"],
    "propensity": ["propensity_score"],
    "request": ["query_id", "qid"],
    "anchor": ["anchor_id"],
}


def can_share_a_column(named: str, other: str) -> bool:
    """Whether a column that the user named for one role may still be the default of the `other`.

    A request can be made of the user and the time. And a quantity that is named as the relevance is still the quantity
    of the business effect that the same job measures. A value or a weight takes no other role from its column.
    """
    if other in _OF_EVERY_LOG:
        return named == "request" and other != "item"
    if named in TRUTH_AMOUNTS:
        return True
    return named not in _OF_EVERY_LOG and (named in _OF_BUSINESS) != (other in _OF_BUSINESS)


def default_names(role: str) -> list[str]:
    """The names that a column goes by when the user gives none."""
    return [DefaultName(name) for name in (getattr(Columns(), role), *_FURTHER_NAMES.get(role, [])) if name]


def each_name(name: Name) -> list[str]:
    return [name] if isinstance(name, str) else list(name or [])


def parse_columns(names: Mapping[str, Any]) -> Columns:
    """Columns from a job file or the command line, where an empty name says that there is none."""
    for role in names:
        if role not in ROLES:
            raise ConfigError(f"There is no column role {role!r}. {suggest(role, ROLES)}")
    return Columns(**{role: name or None for role, name in names.items()})


def fold_name(name: str) -> str:
    """A name without letter case, spaces, underscores, or the type that RecBole adds, as in `rating:float`."""
    return re.sub(r"[\s_\ufeff]|:(token|float)(_seq)?$", "", name).casefold()


def matching(wanted: str, names: Sequence[str]) -> list[int]:
    """Where the columns that could be `wanted` stand. A chosen name, spelled exactly, settles a doubt."""
    exact = [i for i, name in enumerate(names) if name == wanted and not isinstance(wanted, DefaultName)]
    return exact or [i for i, name in enumerate(names) if fold_name(name) == fold_name(wanted)]


def is_row_index(name: str) -> bool:
    """Whether this is what pandas or Spark calls the row numbers that pandas saves."""
    return re.fullmatch(r"_c\d+|Unnamed: \d+|__index_level_0__|index", name) is not None


@dataclass(frozen=True)
class Names:
    """The names of one kind of column. Each attribute lists phrases, separated by spaces.

    Names are compared by their words, so the phrase `order_total` also fits `OrderTotal` and `Order Total`.

    Attributes:
        whole: The whole name. `0` stands for any name without letters.
        starting: Its first words.
        ending: Its last words.
        id_of: Its last words before one such as `id`, `code` or `key`.
        containing: Any of its words.
        unless: Words that rule a name out, unless `whole` has it.
        ignoring: Words that are left out before comparing.
    """

    whole: str = ""
    starting: str = ""
    ending: str = ""
    id_of: str = ""
    containing: str = ""
    unless: str = ""
    ignoring: str = ""

    def fit(self, name: str) -> bool:
        words = [word for word in _words(name) if word not in self.ignoring.split()] or ["0"]
        starts = ["".join(words[: i + 1]) for i in range(len(words))]
        ends = ["".join(words[i:]) for i in range(len(words))]
        if _has_any(self.whole, ends[:1]):
            return True
        return not _has_any(self.unless, words) and (
            _has_any(self.starting, starts)
            or _has_any(f"{self.ending} {_each(self.id_of, _ID)}", ends)
            or _has_any(self.containing, words)
        )


def _words(name: str) -> list[str]:
    """The words of `review.starRating:float` are star and rating."""
    last_part = re.sub(r":\w+$", "", name).split(".")[-1]
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", last_part)]


def _has_any(phrases: str, candidates: list[str]) -> bool:
    return not set(phrases.replace("_", "").split()).isdisjoint(candidates)


def _each(firsts: str, seconds: str) -> str:
    """Every phrase of the first list followed by every phrase of the second."""
    return " ".join(first + second for first in firsts.split() for second in seconds.split())


# With one of these words, a column describes the item and not what the user did, as in `average_rating`.
_OF_THE_ITEM = (
    "avg average mean median total count num n number id time timestamp date at content age mpaa credit record "
    "popularity seller event"
)
_OUTCOME = (
    "y y_true target truth ground_truth gain reward overall vote feedback click clicks clicked like liked watched "
    "positive purchase purchased buy bought booked booking conversion converted clk click_bool booking_bool "
    "long_view read outcome response actual gt"
)
_ACTIONS = f"{_ACTION} {_each(_ACTION, 's')}"
_LIST = (
    f"{_ITEM} iid pid rec reco recommendation recommended pred prediction predicted suggestion result top topk topn "
    "rank ranked ranking pos position slot slate list id candidate label truth actual relevant target purchase "
    "purchased click clicked basket history seen"
)
_GROUPING = (
    "store shop branch outlet location warehouse city town region state province county district zone market metro "
    "dma geo country zip zipcode postcode postal cluster school class classroom team company organization "
    "organisation org account workspace tenant household group"
)

NAMES = {
    # Any input
    "time": Names(ending="date day dt ds time timestamp tstamp ts datetime at hour week month"),
    # Of the columns that hold times, these do not say when the row's own event happened.
    "other time": Names(
        containing="release released birth signup registration registered joined published launch expiry expires "
        "dwell watch duration first last updated"
    ),
    "item": Names(ending=f"{_ITEM} iid pid", id_of=_ITEM),
    # Lists
    "list": Names(whole="0", ending=f"{_LIST} {_each(_LIST, 's')}", ignoring="k n"),
    "vector": Names(ending="vector vec features factors embedding embeddings emb"),
    "score": Names(containing=_SCORE, unless=_OF_THE_ITEM),
    "scores": Names(
        ending="scores predictions preds probabilities probas probs logits similarities", unless=_OF_THE_ITEM
    ),
    "prediction": Names(containing=_PREDICTION, unless=_OF_THE_ITEM),
    "session": Names(
        ending=_SESSION, id_of=f"{_SESSION} req search impression slate list page_view", unless="is has per"
    ),
    "model": Names(
        starting="model",
        ending=f"{_MODEL} {_each(_MODEL, 'name version type')}",
        id_of=_MODEL,
    ),
    # A truth, or a log of what was shown
    "grade": Names(
        whole=_OUTCOME,
        containing=f"{' '.join(GRADE_NAMES)} {_GRADE_IN_WORDS} grades labels qrel star rated",
        unless=f"{_OF_THE_ITEM} predicted pred",
        ignoring="is was has",
    ),
    # As text, these are still grades. A `label` may as well be a record company.
    "grade in words": Names(containing=_GRADE_IN_WORDS, unless=f"{_OF_THE_ITEM} predicted pred"),
    "rating": Names(containing="rating ratings star stars"),
    "count of actions": Names(
        whole=f"{_each(_ACTION, 's')} {_each('num n nb number_of total', _ACTIONS)} {_each(_ACTIONS, 'count cnt')}"
    ),
    "click": Names(containing="click clicks clicked clk tap tapped"),
    "kind of event": Names(whole="type", ending=f"{_EVENT} {_each(_EVENT, 'type kind name')}"),
    "position": Names(
        whole="index_in_list item_list_index display_order",
        ending=f"{_SLOT} {_each(_SLOT, 'index idx number no')}",
        unless="sales seller popularity delivery time",
    ),
    # Orders
    "money": Names(ending="revenue price amount spend spending sales gmv profit margin cost"),
    "order": Names(whole=f"{_ORDER} order_name tr_orderid ti_orderid", id_of=_ORDER),
    "order status": Names(
        whole="status cancelled canceled refunded returned voided cancelled_at canceled_at cancel_reason",
        ending=_each(f"{_ORDER} financial payment fulfillment fulfilment refund return booking", "status state"),
        ignoring="is was has",
    ),
    # These say how an order stands only where their values do, as `canceled` or `refund`.
    "label of an order": Names(ending="status state stage type kind", unless="user customer visitor page"),
    "refund": Names(
        containing="refund refunds refunded", unless="is was has id at date time status state reason policy days"
    ),
    "order total": Names(
        whole="total subtotal tr_total tr_total_base grand_total total_price subtotal_price current_total_price",
        ending=f"{_each(f'{_ORDER} cart basket', 'total subtotal value amount revenue')} purchase_revenue_in_usd",
    ),
    "quantity": Names(whole="units units_sold unit_count pieces", containing="quantity qty", unless="stock inventory"),
    "item of an order": Names(
        whole="lineitem_name item_name product_name ti_name product_title variant_sku",
        ending=f"{_ITEM} iid pid",
        id_of=f"{_ITEM} line_item",
    ),
    # A/B tests
    "experiment": Names(
        whole="experiment ab_test feature_flag",
        ending=f"experiment {_each(_EXPERIMENT, 'name')}",
        id_of=_EXPERIMENT,
    ),
    "visitor": Names(
        whole="domain_userid network_userid amplitude_id",
        id_of="anonymous anon visitor pseudo device cookie client browser distinct stable guest",
    ),
    "grouping": Names(
        ending=f"{_GROUPING} {_each(_GROUPING, 'name')}",
        id_of=_GROUPING,
        unless="test experiment exp ab treatment control variant arm order payment",
    ),
}


def suggests(kind: str, name: str) -> bool:
    """Whether a column's name is one of those that `NAMES` has for this kind."""
    return NAMES[kind].fit(name)
