"""Opens an evaluation's inputs, and settles how each is read. What is left open is asked in one message."""

from dataclasses import replace

from sparkrec.config.columns import Columns, each_name
from sparkrec.config.source import Source
from sparkrec.data.doubts import open_questions
from sparkrec.data.input import Input
from sparkrec.data.layout import Layout
from sparkrec.data.order import position_as_rank, with_order, with_session_doubts
from sparkrec.data.questions import ask, collecting
from sparkrec.data.read import Reader
from sparkrec.data.reading import SEGMENT
from sparkrec.data.segments import segment_roles
from sparkrec.data.shape import find_layout, find_owner
from sparkrec.engine.frames import to_frame
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.checks.categories import category_questions
from sparkrec.tasks.evaluate.checks.leaks import check_no_leak
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.sources import Population, Sources
from sparkrec.tasks.evaluate.prepare.catalogue import item_roles
from sparkrec.tasks.evaluate.reading.grades import with_grades
from sparkrec.tasks.evaluate.reading.guests import with_users
from sparkrec.tasks.evaluate.reading.labelled import numbered, read_labelled
from sparkrec.tasks.evaluate.reading.opened import Opened, Recs
from sparkrec.tasks.evaluate.reading.positions import is_same_table, with_position
from sparkrec.tasks.evaluate.reading.request_columns import settle_requests, without_request
from sparkrec.tasks.split.parts import Parts


def open_sources(reader: Reader, sources: Sources, settings: Settings, parts: Parts | None = None) -> Opened:
    def opened(role: str) -> Input | None:
        source = getattr(sources, role)
        return None if source is None else reader.open(role, source)

    given = [reader.open(name or "recommendations", source) for name, source in sources.recs]
    truth, train = (parts.test, parts.train) if parts else (opened("truth"), opened("train"))
    lists, truth_layout = _lists_and_truth(given, truth, settings)
    candidates, earlier = opened("candidates"), opened("earlier")
    read = Opened(
        tuple(Recs(name, source.short_name, each) for (name, source), each in zip(sources.recs, lists, strict=True)),
        truth_layout,
        _train(train, settings) if train else None,
        opened("items"),
        opened("segments"),
        find_layout(candidates) if candidates else None,
        _open_population(reader, sources.population),
        is_one_table=truth is None,
        earlier=_earlier(earlier, lists) if earlier else None,
    )
    _remember(reader, read, settings)
    reader.check_names()
    if read.items:
        ask(category_questions(read.items, settings))
    read = _with_items(with_users(read), settings)
    check_no_leak(read, [source for _, source in sources.recs], settings)
    return read


def _lists_and_truth(given: list[Input], truth: Input | None, settings: Settings) -> tuple[list[Layout], Layout]:
    """Without a `truth`, the one table of lists is its own."""
    points: list[str] = []
    lists, graded = [], None
    for each in given:
        with collecting(points):
            lists.append(_lists(each, truth, settings).with_roles(model=each.find("model")))
    if truth:
        with collecting(points):
            graded = with_position(with_grades(find_layout(truth), settings), settings)
    if not points and settings.has_truth:
        with collecting(points):
            lists, settled = settle_requests(lists, graded or lists[0], settings)
            graded = settled if truth else None
    if settings.reads_lists:
        lists = [with_session_doubts(layout) for layout in lists]
    for layout in filter(None, (*lists, graded)):
        points += open_questions(layout)
    ask(points)
    return lists, graded or lists[0]


def _lists(given: Input, truth: Input | None, settings: Settings) -> Layout:
    if not settings.has_truth:
        return _own_lists(given)
    if truth is None:
        return with_position(read_labelled(given, settings), settings)
    layout, grades = find_layout(given, is_ranking=True), each_name(truth.own.get("relevance"))
    position = position_as_rank(layout, is_truth_too=is_same_table(given, truth)) if settings.reads_lists else None
    return with_order(layout, needs_scores=settings.needs_scores, grades=grades, position=position)


def _own_lists(given: Input) -> Layout:
    """Lists that are set against no truth."""
    layout = find_layout(given, is_ranking=True)
    return with_order(layout, position=position_as_rank(layout, is_truth_too=False))


def _earlier(given: Input, lists: list[Layout]) -> Layout:
    """Requests seldom recur, so the earlier lists are by user unless the request is named, as a page may be."""
    layout = _own_lists(given).with_roles(model=given.find("model"))
    if layout.has_user and not (layout.is_request_named and any(each.request for each in lists)):
        layout = without_request(layout).with_roles(request=None)
    ask(open_questions(with_session_doubts(layout)))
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
    sliced_by = [name for name in settings.segment_by if not (opened.segments and opened.segments.named(name))]
    for layout in filter(None, (*opened.lists, opened.truth, opened.train, opened.candidates, opened.earlier)):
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
    if opened.truth.has_items:
        return opened
    if opened.train or opened.items or opened.candidates:
        raise InputError(
            f"{opened.truth.input.label}: there is no item column, so its rows cannot be matched with train, items "
            "or candidates. Name it: Columns(item=...), or --columns item=NAME."
        )
    table = numbered(opened.truth, settings)
    return replace(opened, recs=(replace(opened.recs[0], layout=table),), truth=table)
