"""Opens an evaluation's inputs and gives each column its role. Whatever stays ambiguous is asked in one message."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import LongType, StringType

from sparkrec.config.columns import TRUTH_AMOUNTS, Columns, DefaultName, each_name
from sparkrec.config.source import Holds, Source, Spelling
from sparkrec.data.ids import as_request, find_basket, id_sql, user_or_guest
from sparkrec.data.input import BASKET, SEGMENT, Field, Input, listing
from sparkrec.data.layout import Layout, open_questions
from sparkrec.data.order import position_as_rank, with_order, with_session_ambiguities
from sparkrec.data.questions import is_widespread, setting
from sparkrec.data.read import Reader
from sparkrec.data.segments import segment_roles
from sparkrec.data.shape import find_layout, find_owner
from sparkrec.data.times import holds_times
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, to_frame, union
from sparkrec.errors import InputError, noting, raise_faults
from sparkrec.tasks.evaluate.checks.leaks import check_no_leak
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import Population, Sources
from sparkrec.tasks.evaluate.inputs.catalogue import category_questions, item_roles
from sparkrec.tasks.evaluate.inputs.sources import Opened, Recs
from sparkrec.tasks.evaluate.inputs.truth import grade_sql, is_same_table, with_grades, with_position
from sparkrec.tasks.split.parts import Parts

# Numbers of one length, so that they are in the same order as text.
_FIRST_ROW = 10**9


def open_sources(
    reader: Reader, sources: Sources, settings: Settings, parts: Parts | None = None, *, unordered: int = 0
) -> Opened:
    """Opens every input and finds its columns. The first `unordered` sources of lists need no rank or score."""

    def opened(role: str) -> Input | None:
        source = getattr(sources, role)
        return None if source is None else reader.open(role, source)

    given = [reader.open(name or "recommendations", source) for name, source in sources.recs]
    truth, train = (parts.test, parts.train) if parts else (opened("truth"), opened("train"))
    if truth and isinstance(settings, EvaluateConfig) and not unordered and _are_anchored(given, settings):
        lists, truth_layout = _anchored_lists_and_baskets(given, truth, settings)
    else:
        _check_no_anchor(given)
        lists, truth_layout = _lists_and_truth(given, truth, settings, unordered)
    candidates, previous_lists = opened("candidates"), opened("earlier")
    read = Opened(
        tuple(Recs(name, source.short_name, each) for (name, source), each in zip(sources.recs, lists, strict=True)),
        truth_layout,
        _train(train, settings) if train else None,
        opened("items"),
        opened("segments"),
        find_layout(candidates) if candidates else None,
        _open_population(reader, sources.population),
        is_one_table=truth is None,
        previous_lists=_previous_lists(previous_lists, lists) if previous_lists else None,
    )
    _remember(reader, read, settings)
    reader.check_names()
    if read.items:
        raise_faults(category_questions(read.items, settings), error=InputError)
    if read.has_baskets:
        read = replace(read, recs=(), anchored=read.recs)
    read = _with_items(with_users(read), settings)
    check_no_leak(read, [source for _, source in sources.recs][: len(read.recs)], settings)
    return read


def _lists_and_truth(
    given: list[Input], truth: Input | None, settings: Settings, unordered: int
) -> tuple[list[Layout], Layout]:
    """Finds the layouts of the lists and of the truth. Without a `truth`, the one table of lists has its own labels."""
    points: list[str] = []
    lists, graded = [], None
    for each in given[:unordered]:
        with noting(points, InputError):
            lists.append(find_layout(each))
    for each in given[unordered:]:
        with noting(points, InputError):
            lists.append(_lists(each, truth, settings).with_roles(model=each.find("model")))
    if truth:
        with noting(points, InputError):
            graded = with_position(with_grades(find_layout(truth), settings), settings)
    if not points and settings.has_truth:
        with noting(points, InputError):
            lists, settled = settle_requests(lists, graded or lists[0], settings)
            graded = settled if truth else None
    if settings.reads_lists:
        lists = [with_session_ambiguities(layout) for layout in lists]
    for layout in filter(None, (*lists, graded)):
        points += open_questions(layout)
    raise_faults(points, error=InputError)
    return lists, graded or lists[0]


def _are_anchored(lists: list[Input], config: EvaluateConfig) -> bool:
    """Whether the lists are for items. In a job with a split, `basket` may be meant for that alone."""
    return bool(config.basket) and (not config.split or any(map(_anchor_of, lists)))


def _check_no_anchor(lists: list[Input]) -> None:
    for given, anchor in ((given, anchor) for given in lists if (anchor := _anchor_of(given))):
        raise InputError(
            f"{anchor.place} says that each list is for an item. `evaluate` scores such lists against baskets, if you "
            "name the truth's column for them: basket='order_id', or --basket order_id. To read each anchor as a user, "
            f"give {given.answer('user', anchor.name)}."
        )


def _anchor_of(given: Input) -> Field | None:
    """Beside a user or a request, a column is the anchor only if it is named so."""
    anchor = given.find("anchor")
    if anchor is None or given.is_named(anchor, "anchor"):
        return anchor
    return None if any(given.find_named(role) or given.by_default(role) for role in ("user", "request")) else anchor


def _anchored_lists_and_baskets(
    given: list[Input], truth: Input, config: EvaluateConfig
) -> tuple[list[Layout], Layout]:
    """Reads each anchor as the user of its list, and the truth's basket as its request."""
    named = [f"the role {role}" for role in TRUTH_AMOUNTS if truth.find_named(role)]
    if unfit := [*config.not_for_baskets(), *named]:
        raise InputError(f"Lists with an anchor cannot be scored with {', '.join(unfit)}. Leave that out.")
    lists = [_anchored_lists(each) for each in given]
    basket = find_basket(truth, str(config.basket))
    layout = with_grades(find_layout(truth.naming(request=basket.name)), config)
    # The basket's id becomes part of each request's, which is text.
    request = replace(basket.at(id_sql(basket), StringType()), name=f"{basket.name} + anchor", spelling=Spelling())
    layout = replace(layout, request=request, roles={**layout.roles, "request": [], BASKET: [basket]})
    raise_faults((question for each in (*lists, layout) for question in open_questions(each)), error=InputError)
    return lists, layout


def _anchored_lists(given: Input) -> Layout:
    anchor = given.require("anchor")
    if (user := given.find("user")) and user != anchor:
        raise InputError(
            f"{user.place} is a user, but a list with an anchor is the same for every user. If the column tells no "
            f"lists apart, give {setting('user', None, given.key)}. Otherwise score the lists by request."
        )
    layout = _own_lists(given.naming(user=anchor.name, request=None)).with_roles(model=given.find("model"))
    return layout.with_roles(user=None, anchor=anchor)


def _lists(given: Input, truth: Input | None, settings: Settings) -> Layout:
    """Finds the layout of one source of ranked lists."""
    if not settings.has_truth:
        return _own_lists(given)
    if truth is None:
        return with_position(read_labelled(given, settings), settings)
    layout, grades = find_layout(given, is_ranking=True), each_name(truth.own.get("relevance"))
    position = position_as_rank(layout, is_truth_too=is_same_table(given, truth)) if settings.reads_lists else None
    return with_order(layout, needs_scores=settings.needs_scores, grades=grades, position=position)


def _own_lists(given: Input) -> Layout:
    """Finds the layout of lists that have no truth of their own, and cannot be the truth's table."""
    layout = find_layout(given, is_ranking=True)
    return with_order(layout, position=position_as_rank(layout, is_truth_too=False))


def _previous_lists(given: Input, lists: list[Layout]) -> Layout:
    """Finds the layout of the input `earlier`. Requests seldom recur, so it is by user unless the request is named."""
    layout = _own_lists(given).with_roles(model=given.find("model"))
    if layout.has_user and not (layout.is_request_named and any(each.request for each in lists)):
        layout = without_request(layout).with_roles(request=None)
    raise_faults(open_questions(with_session_ambiguities(layout)), error=InputError)
    return layout


def _train(given: Input, settings: Settings) -> Layout:
    layout = replace(find_layout(given), request=None)
    needs_time = any(baseline.kind == "recent_popular" for baseline in settings.baselines)
    return layout.with_roles(timestamp=given.require("timestamp")) if needs_time else layout


def _open_population(reader: Reader, given: Population | tuple[str, ...] | Source | None) -> Population | Input | None:
    if isinstance(given, tuple):
        frame = to_frame(reader.spark, [{"user_id": user} for user in given], {"user_id": "STRING"})
        given = Source(frame, columns=Columns(user="user_id"))
    return reader.open("population", given) if isinstance(given, Source) else given


def _remember(reader: Reader, opened: Opened, settings: Settings) -> None:
    """Tells the reader which role each column has, for the run's record and for the check of mistyped names."""
    sliced_by = [name for name in settings.segment_by if not (opened.segments and opened.segments.named(name))]
    for layout in filter(None, (*opened.lists, opened.truth, opened.train, opened.candidates, opened.previous_lists)):
        reader.remember(layout.input, layout.roles)
    for layout in (*opened.lists, *([opened.truth] if opened.truth.request else [])):
        reader.remember(layout.input, {SEGMENT: list(filter(None, map(layout.input.named, sliced_by)))}, sliced_by)
    if opened.items:
        roles = item_roles(opened.items, settings, has_train=opened.train is not None)
        reader.remember(opened.items, roles, settings.item_groups)
    if opened.segments:
        by_request = any(layout.request for layout in (*opened.lists, opened.truth))
        roles = segment_roles(opened.segments, settings.segment_by, by_request=by_request)
        reader.remember(opened.segments, roles, settings.segment_by)
    if isinstance(opened.population, Input):
        reader.remember(opened.population, find_owner(opened.population).roles)


def _with_items(opened: Opened, settings: Settings) -> Opened:
    """Numbers the rows of a labelled table that has no item column."""
    if opened.truth.has_items:
        return opened
    if opened.train or opened.items or opened.candidates:
        raise InputError(
            f"{opened.truth.input.label}: there is no item column, so its rows cannot be matched with train, items "
            "or candidates. Name it: Columns(item=...), or --columns item=NAME."
        )
    table = numbered(opened.truth, settings)
    return replace(opened, recs=(replace(opened.recs[0], layout=table),), truth=table)


def settle_requests(lists: Sequence[Layout], truth: Layout, settings: Settings) -> tuple[list[Layout], Layout]:
    """Decides whether lists are scored by request. The truth's request counts beside the lists', or if it is named."""
    if settings.window:
        truth = truth.with_roles(timestamp=truth.input.require("timestamp"))
        return _timed(lists, truth), without_request(truth)
    logged = [layout for layout in lists if layout.request]
    if not (logged or truth.is_request_named):
        truth = without_request(truth)
    if not truth.request:
        _check_not_timed(logged, truth)
    return list(lists), truth


def without_request(layout: Layout) -> Layout:
    about_it = find_owner(layout.input).ambiguities
    return replace(
        layout,
        request=None,
        ambiguities=tuple(ambiguity for ambiguity in layout.ambiguities if ambiguity not in about_it),
    )


def _timed(lists: Sequence[Layout], truth: Layout) -> list[Layout]:
    """Adds the time that a window starts at. Lists that have a time and no request are told apart by their time."""
    timed = []
    for layout in lists:
        time = layout.input.require("timestamp") if layout.request else layout.input.find("timestamp")
        if time and not layout.request:
            layout = replace(layout, request=as_request([time]))
            if not layout.array:
                _check_one_time_each(layout, time)
        timed.append(layout.with_roles(timestamp=time))
    if not any(layout.request for layout in timed):
        columns = f" The columns of {lists[0].input.label} are {listing(lists[0].input.fields)}." if lists else ""
        raise InputError(
            f"A window starts when a list was served, and no model's lists have a time.{columns} "
            "Name it: Columns(timestamp=...), --columns timestamp=NAME, or `columns` in a job file."
        )
    for layout in (truth, *timed):
        layout.input.require("user")
    return timed


def _check_one_time_each(layout: Layout, time: Field) -> None:
    """Refuses to tell lists apart by a time that varies, since a logger may stamp each row of one list anew."""
    given = layout.input
    rows = given.frame.selectExpr(f"{id_sql(layout.user)} AS user", f"{id_sql(as_request([time]))} AS time")
    users = aggregate(rows.where("user IS NOT NULL"), ["user"], "min(time) != max(time) AS varies")
    if is_widespread(*users.selectExpr("count_if(varies)", "count(*)").collect()[0]):
        raise InputError(
            f"{time.place} has several times for one user, and no column says which rows are one list. Name that "
            f"column, or this one if all rows of a list have the same time: {given.answer('request', time.name)}."
        )


def _check_not_timed(logged: Sequence[Layout], truth: Layout) -> None:
    """Refuses timed lists and events without a window, since an event from before a list would count as its hit."""
    for layout in logged:
        given = layout.input
        if (served := _time_of(layout)) and (happened := _time_of(truth)):
            unnamed = [
                f" Name {time.name!r} as the time: {setting('timestamp', time.name, each.input.key)}."
                for each, time in ((layout, served), (truth, happened))
                if not each.input.may_be(time, "timestamp")
            ]
            raise InputError(
                f"{served.place} {'says' if given.may_be(served, 'timestamp') else 'seems to say'} when each list was "
                f"served, and {truth.input.label} has times too, but nothing says which events count for a list. "
                f"Give a window (window='30m', --window 30m).{''.join(unnamed)} If all of a user's events count for "
                f"each list, even earlier ones, give {setting('timestamp', None, given.key)}. If each user has one "
                f"list, give {given.answer('request', None)}."
            )


def _time_of(layout: Layout) -> Field | None:
    likely = (field for field in layout.likely_times() if holds_times(layout.input.frame, field))
    return layout.input.find("timestamp") or next(likely, None)


def read_labelled(given: Input, settings: Settings) -> Layout:
    """Finds the layout of a table that has its own labels. Without an item column, `numbered` must follow."""
    grade, lists = _grade(given), given.find("items")
    if given.find("item") or (lists and lists.holds is Holds.LISTS):
        layout = find_layout(given, is_ranking=True)
    else:
        layout = replace(find_owner(given).layout(given, grade), has_items=False).with_roles(item=None, items=None)
    layout = with_order(layout.with_roles(relevance=grade), needs_scores=settings.needs_scores)
    has_order = layout.column("score") or layout.column("rank")
    for role in ("score", "rank"):
        if layout.column(role) == grade or (given.may_be(grade, role) and not has_order):
            raise InputError(
                f"{grade.place} cannot be both the model's {role} and the grade, which would make any ranking "
                "perfect. Name the column of labels: Columns(relevance=...), or --columns relevance=NAME."
            )
    if layout.column("rank") and not (layout.unused_score or given.is_settled("rank")):
        # A labelled table's rank is often the place in which an earlier model showed the item.
        layout = replace(layout, unused_score=next(iter(given.by_default("score")), None))
    # A label is relevant above 0. A rating needs a threshold, as in any truth.
    is_rating = grade.is_called(["rating"]) and not given.is_named(grade, "relevance")
    graded = with_grades(layout.with_roles(relevance=None), settings, default=None if is_rating else grade)
    if not (graded.column("relevance") or settings.ordered_truth):
        # No value of the column can spare this question, since the table has no other truth.
        return replace(graded, ambiguities=tuple(replace(ambiguity, unread=None) for ambiguity in graded.ambiguities))
    return graded


def _grade(given: Input) -> Field:
    usual = filter(None, (given.named(DefaultName(name)) for name in ("label", "rating")))
    free = [field for field in usual if not given.role_given_to(field, but="relevance")]
    if grade := given.find("relevance") or min(free, key=lambda field: field.holds is Holds.WORDS, default=None):
        return grade
    raise InputError(
        f"{given.label}: there is no truth, so this table must say itself which items are relevant, and its columns "
        f"are {listing(given.fields)}. Give a `truth`, or name the column of labels: Columns(relevance=...), "
        "--columns relevance=NAME, or `columns` in a job file."
    )


def numbered(layout: Layout, settings: Settings) -> Layout:
    """Makes each row an item, by numbering each list's rows from the highest grade down.

    Equal scores go by the greater id, so a tie is broken against the model. And where several models have the same
    labels, a number has the same grade in each.
    """
    given = layout.input
    owner = [id_sql(field) for field in (layout.user, layout.request) if field]
    owner += [field.sql for field in layout.roles["model"]]
    order = f"{grade_sql(layout, settings.gains)} DESC NULLS LAST, {layout.sort_key_sql()}"
    row = f"{_FIRST_ROW}L + row_number() OVER (PARTITION BY {', '.join(owner)} ORDER BY {order})"
    rows = given.narrowed(given.label, given.frame.selectExpr("*", f"{row} AS row_"))
    return replace(layout, input=rows, item=replace(layout.item.at("row_", LongType()), name="row"))


def with_users(opened: Opened) -> Opened:
    """Gives every request a user: its own, the one that another input has for it, or else a guest."""
    scored = opened.lists if opened.is_one_table else [*opened.lists, opened.truth]
    candidates = opened.candidates
    if candidates and not any(layout.request for layout in scored):
        candidates = replace(candidates, request=None)
    with_guests = [_with_guests(layout, scored) for layout in scored]
    scored = [_with_borrowed_users(layout, with_guests) for layout in with_guests]
    return replace(
        opened,
        recs=tuple(replace(recs, layout=layout) for recs, layout in zip(opened.recs, scored, strict=False)),
        truth=scored[-1],
        train=opened.train and _with_guests(opened.train, []),
        candidates=candidates and _with_guests(candidates, with_guests),
    )


def _request_column(layout: Layout) -> Field | None:
    """Returns the request or the basket, also where it does not tell lists apart, as in train."""
    return as_request(parts) if (parts := layout.roles["request"] or layout.roles.get(BASKET)) else None


def _with_guests(layout: Layout, others: Sequence[Layout]) -> Layout:
    request = _request_column(layout)
    if not (request and layout.has_user):
        return layout
    # Without such a row the result is the same, and whole numbers as ids are faster than text.
    if layout.input.frame.where(f"{id_sql(layout.user)} IS NULL AND {id_sql(request)} IS NOT NULL").isEmpty():
        return layout
    if (known := _known_users(others, if_several="NULL")) is None:
        return replace(layout, user=user_or_guest(layout.user, request))
    return _joined(layout, request, known, user_or_guest(layout.user, request, "user_"))


def _with_borrowed_users(layout: Layout, others: Sequence[Layout]) -> Layout:
    """Gives an input that has requests and no user column each request's user from the inputs that have both."""
    if layout.has_user or not layout.request:
        return layout
    shared = sql.refuse(
        f"{layout.input.label} has no user column, and several users have the request '",
        "request_",
        "'. Add the user column, or name columns that tell the requests apart: Columns(request=...), "
        "--columns request=NAME, or `columns` in a job file.",
    )
    if (known := _known_users([other for other in others if other.request], if_several=shared)) is None:
        return layout
    return _joined(layout, layout.request, known, layout.user.at("coalesce(user_, request_)", StringType()))


def _known_users(layouts: Sequence[Layout], if_several: str) -> DataFrame | None:
    """Returns each `request_` with its `user_`, or None if no input has both."""
    pairs = [
        layout.input.frame.selectExpr(f"{id_sql(request)} AS request_", f"{id_sql(layout.user)} AS user_")
        for layout in layouts
        if layout.has_user and (request := _request_column(layout))
    ]
    if not pairs:
        return None
    only = f"if(min(user_) != max(user_), {if_several}, min(user_)) AS user_"
    return aggregate(union(pairs).where("request_ IS NOT NULL"), ["request_"], only)


def _joined(layout: Layout, request: Field, known: DataFrame, user: Field) -> Layout:
    rows = layout.input.frame.selectExpr("*", f"{id_sql(request)} AS request_")
    frame = rows.join(known.hint("merge"), "request_", "left")
    return replace(layout, input=layout.input.narrowed(layout.input.label, frame), user=user)
