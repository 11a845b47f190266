"""What the name of a column suggests that it holds. A hint leads to a question, and never alone to a figure."""

import re

from sparkrec.config.columns import fold_name

# A grade by one of these names is read as `rating` is. `score` is also what a model gives, so it comes last.
GRADE_NAMES = ("rating", "ratings", "stars", "grade", "label", "rel", "relevant", "judgement", "judgment", "score")

_GRADE_WORDS = {*GRADE_NAMES, "relevance", "relevancy", "grades", "labels", "qrel", "star", "rated"}
_OUTCOMES = {
    *("y", "ytrue", "target", "truth", "groundtruth", "gain", "reward", "overall", "vote", "feedback"),
    *("click", "clicks", "clicked", "like", "liked", "watched", "positive"),
    *("purchase", "purchased", "buy", "bought", "booked", "booking", "conversion", "converted"),
    *("clk", "clickbool", "bookingbool", "longview", "read", "outcome", "response", "actual", "gt"),
}
# With one of these, the column describes the item or is a model's output, as in `average_rating`.
_NOT_THE_USERS = {
    *("avg", "average", "mean", "median", "total", "count", "num", "n", "number", "id", "time", "timestamp", "date"),
    *("at", "predicted", "pred", "content", "age", "mpaa", "credit", "record", "popularity", "seller", "event"),
}
# As text, these are still grades. A `label` may as well be a record company.
_GRADES_IN_WORDS = {"grade", "rating", "relevance", "relevancy", "judgement", "judgment"}
_EVENT_WORDS = {"event", "action", "interaction", "behavior", "behaviour", "activity", "feedback", "engagement"}
_PREDICTION_WORDS = {"prediction", "pred", "predicted", "ypred", "yhat", "estimate", "est"}
_SCORE_WORDS = {*_PREDICTION_WORDS, "score", "probability", "proba", "prob", "logit", "similarity"}
_SESSION_WORDS = {"session", "visit", "request", "query"}
_LIST_ID_WORDS = {*_SESSION_WORDS, "req", "search", "impression", "slate", "list", "pageview"}
_TIME_WORDS = {"date", "day", "dt", "ds", "time", "timestamp", "ts", "datetime", "at", "hour", "week", "month"}
_MONEY_WORDS = {"revenue", "price", "amount", "spend", "spending", "sales", "gmv", "profit", "margin", "cost"}
_VECTOR_WORDS = {"vector", "vec", "features", "factors", "embedding", "embeddings", "emb"}
_ITEM_WORDS = {
    *("item", "product", "sku", "article", "movie", "film", "book", "track", "song", "video", "game"),
    *("doc", "document", "content", "listing", "asin", "isbn", "stock", "iid", "pid"),
}
_LIST_WORDS = {
    *("rec", "reco", "recommendation", "recommended", "pred", "prediction", "predicted", "suggestion", "result"),
    *("top", "topk", "topn", "rank", "ranked", "ranking", "pos", "position", "slot", "slate", "list", "id"),
    *("candidate", "label", "truth", "actual", "relevant", "target", "purchase", "purchased", "click", "clicked"),
    *("basket", "history", "seen"),
}
_ID_WORDS = ("id", "code", "no", "number", "key", "idx", "index", "uuid")


def _words(name: str) -> list[str]:
    """The words of `review.starRating:float` are star and rating."""
    last_part = re.sub(r":\w+$", "", name).split(".")[-1]
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", last_part)]


def suggests_grade(name: str) -> bool:
    words = _words(name)
    outcome = "".join(words[1:] if words[:1] in (["is"], ["was"], ["has"]) else words)
    is_graded = bool(_GRADE_WORDS.intersection(words)) and not _NOT_THE_USERS.intersection(words)
    return is_graded or outcome in _OUTCOMES or fold_name(name) in GRADE_NAMES


def suggests_grade_in_words(name: str) -> bool:
    return suggests_grade(name) and bool(_GRADES_IN_WORDS.intersection(_words(name)))


def suggests_rating(name: str) -> bool:
    return not {"rating", "ratings", "star", "stars"}.isdisjoint(_words(name))


def suggests_kind_of_event(name: str) -> bool:
    """`event`, `action_type`, `eventName`, or just `type`."""
    words = _words(name)
    what = words[:-1] if words[-1:] in (["type"], ["kind"], ["name"]) else words
    return words == ["type"] or (bool(what) and what[-1].removesuffix("type") in _EVENT_WORDS)


def suggests_score(name: str) -> bool:
    """`final_score` or `y_pred`, but not `credit_score` or `prediction_date`."""
    words = set(_words(name))
    return bool(words & _SCORE_WORDS) and not words & (_NOT_THE_USERS - _PREDICTION_WORDS)


def suggests_prediction(name: str) -> bool:
    return suggests_score(name) and bool(_PREDICTION_WORDS.intersection(_words(name)))


def suggests_session(name: str) -> bool:
    """`session_id`, `user_session` or `page_view_id`, but not `session_length`."""
    words = _words(name)
    if len(words) > 1 and words[-1] in _ID_WORDS:
        return words[-2] in _LIST_ID_WORDS or "".join(words[-3:-1]) in _LIST_ID_WORDS
    return "".join(words[-1:]).removesuffix("id") in _SESSION_WORDS and words[0] not in ("is", "has", "per")


def suggests_model(name: str) -> bool:
    """`model_name` or `model_version`. A `source` or an `algorithm` may as well say where one item came from."""
    return _words(name)[:1] == ["model"]


def suggests_position(name: str) -> bool:
    return "".join(_words(name)[-1:]) in ("position", "pos", "slot")


def suggests_time(name: str) -> bool:
    return "".join(_words(name)[-1:]) in _TIME_WORDS


def suggests_money(name: str) -> bool:
    return "".join(_words(name)[-1:]) in _MONEY_WORDS


def suggests_vector(name: str) -> bool:
    return "".join(_words(name)[-1:]) in _VECTOR_WORDS


def suggests_item(name: str) -> bool:
    """Whether a name ends as that of one item's id does: `sku`, `product_id`, `StockCode`."""
    words = _words(name)
    last = words[-2] if len(words) > 1 and words[-1] in _ID_WORDS else "".join(words[-1:])
    return last in _ITEM_WORDS or last.removesuffix("id") in _ITEM_WORDS


def suggests_list(name: str) -> bool:
    """Whether a name ends as that of a list of items does: `recommendations`, `product_ids`, `rec_1`, or `1`."""
    words = [word for word in _words(name) if word not in ("k", "n")]
    return not words or words[-1].removesuffix("s") in _ITEM_WORDS | _LIST_WORDS or words[-1] == "pos"
