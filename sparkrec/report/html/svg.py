"""Small charts as inline SVG. Each line is labelled where it ends, and page.js tells each point's value."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from sparkrec.digits import NO_INTERVAL, Interval
from sparkrec.report.figures import percent, with_ends
from sparkrec.report.html.blocks import filled
from sparkrec.report.section import visible

# Paul Tol's muted scheme and three of his others, ordered so that the first few differ most.
_COLOURS = (
    "#332288",
    "#CC6677",
    "#117733",
    "#EE7733",
    "#33BBEE",
    "#882255",
    "#999933",
    "#44AA99",
    "#AA4499",
    "#555555",
    "#DDCC77",
    "#0077BB",
)
_SHAPES = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.6-3.6h7.2v7.2h-7.2z",
    "M0-5 4.8 3.6H-4.8z",
    "M0-5 5 0 0 5-5 0z",
    "M0 5 4.8-3.6H-4.8z",
)
_WIDTH, _HEIGHT, _RIGHT, _TOP, _BOTTOM = 340, 230, 316, 12, 186
_MAX_MARKS = 8
# The line height of the text and the width of a letter, as page.css sets it.
_LINE, _LETTER = 14, 7.5
# A name is never cut short. Where one is longer than this, or there are more, the legend alone names the lines.
_LONGEST_LABEL, _MOST_LABELS = 14, 8
# With more points than this, a chart tells the values of evenly spaced ones.
_MAX_TOLD_POINTS = 1_000

Point = tuple[float, float]
Scale = Callable[[float], float]


@dataclass(frozen=True)
class Style:
    """A colour, and a shape for print and for readers who cannot tell the colours apart."""

    colour: str
    shape: str

    @classmethod
    def nth(cls, n: int) -> "Style":
        return cls(_COLOURS[n % len(_COLOURS)], _SHAPES[n % len(_SHAPES)])

    def mark(self, x: float, y: float) -> Markup:
        return filled('<path d="{}" fill="{}" transform="translate({})"/>', self.shape, self.colour, f"{x:.1f} {y:.1f}")

    @property
    def swatch(self) -> Markup:
        return filled('<svg class="swatch" viewBox="-6 -6 12 12" aria-hidden="true">{}</svg>', self.mark(0, 0))


@dataclass(frozen=True)
class Series:
    """One line of a chart. `intervals` has the interval at each x, and with `has_band` they are drawn too."""

    name: str
    style: Style
    points: Sequence[Point]
    intervals: Mapping[float, Interval] = field(default_factory=dict)
    has_band: bool = False

    @property
    def band(self) -> list[tuple[float, float, float]]:
        drawn = self.intervals.items() if self.has_band else ()
        return [(x, low, high) for x, (low, high) in drawn if low is not None and high is not None]


@dataclass(frozen=True)
class Axis:
    """One axis of a chart. `show` writes a tick, and `where` says in words where a point lies along the axis."""

    title: str
    show: Callable[[float], str] = lambda value: f"{value:,.6g}"
    is_whole: bool = False
    from_zero: bool = True
    is_share: bool = False
    where: Callable[[float], str] | None = None

    @classmethod
    def of_shares(cls, title: str, where: Callable[[float], str] | None = None) -> "Axis":
        return cls(title, lambda share: f"{100 * share:g}%", is_share=True, where=where)

    def tell(self, value: float, interval: Interval = NO_INTERVAL) -> str:
        shown = self.show(value) if self.is_whole else with_ends(value, interval, is_share=self.is_share)
        return f"{self.title} {shown}"

    def place(self, value: float) -> str:
        return self.where(value) if self.where else f"at {self.tell(value)}"


def line_chart(
    series: Sequence[Series],
    across: Axis,
    up: Axis,
    *,
    diagonal: bool = False,
    limits: Sequence[float] = (),
    flagged: Mapping[float, str] | None = None,
) -> Markup:
    """Draws a line for each series.

    Args:
        series: The lines.
        across: The horizontal axis.
        up: The vertical axis.
        diagonal: Whether to draw a dashed line from (0, 0) to (1, 1).
        limits: The heights at which a dashed line is drawn and labelled as a limit.
        flagged: The places along `across` that get a red band, each with the words that its points' values end in.
    """
    places = [a for line in series for a, _ in line.points]
    heights = [b for line in series for _, b in line.points] + [b for s in series for _, *ends in s.band for b in ends]
    flags = {a: words for a, words in (flagged or {}).items() if min(places) <= a <= max(places)}
    xs, ys = _ticks(places, across), _ticks([*heights, *limits], up)
    left = round(16 + _LETTER * max(len(up.show(tick)) for tick in ys))
    x, y = _scale(xs[0], max(xs[-1], *places), left, _RIGHT), _scale(ys[0], ys[-1], _BOTTOM, _TOP)

    parts = [_band(x(a), min(max(x(a + 1) - x(a), 3), 14)) for a in flags]
    for tick in ys:
        parts.append(_path("zero" if tick == 0 else "grid", f"M{left} {y(tick):.1f}H{_RIGHT}"))
        parts.append(_text(left - 8, y(tick) + 4, up.show(tick), "end"))
    parts += [_text(x(tick), _BOTTOM + 18, across.show(tick)) for tick in xs]
    parts.append(_text((left + _RIGHT) // 2, _HEIGHT - 6, across.title))
    if diagonal:
        parts.append(_path("zero dashed", f"M{x(0):.1f} {y(0):.1f}L{x(1):.1f} {y(1):.1f}"))
    parts += [part for line in series for part in _line(line, x, y)]
    for limit in limits:
        parts.append(_path("limit dashed", f"M{left} {y(limit):.1f}H{_RIGHT}"))
        label = f"limit {limit:,.4g}"
        parts.append(filled('<text class="limit" x="{}" y="{}">{}</text>', left + 2, f"{y(limit) + _LINE:.1f}", label))
    labels, margin = _labels([(line, x(line.points[-1][0]), y(line.points[-1][1])) for line in series if line.name])

    def words(line: Series, a: float, b: float) -> str:
        value = f"{up.tell(b, line.intervals.get(a, NO_INTERVAL))} {across.place(a)}"
        return f"{value}, {flags[a]}" if a in flags else value

    step = math.ceil(len(places) / _MAX_TOLD_POINTS)
    told = [(line.name, [(x(a), y(b), words(line, a, b)) for a, b in line.points[::-step][::-1]]) for line in series]
    return _chart("lines", f"{up.title} against {across.title}", (_WIDTH + margin, _HEIGHT), parts + labels, told)


def _ticks(values: Iterable[float], axis: Axis) -> list[float]:
    spanned = [*values, *([0.0] if axis.from_zero else [])]
    low, high = min(spanned), max(spanned)
    if axis.is_whole and not axis.from_zero:
        # No day is rounder than another, so the ticks start at the first and the chart ends at the last.
        days = max(math.ceil((high - low) / 4), 1)
        return [*range(int(low), int(high) + 1, days if days < 5 else 7 * math.ceil(days / 7))]
    rough = (high - low or abs(high) * (not axis.is_whole) or 1) / 4
    size = 10.0 ** math.floor(math.log10(rough))
    step = max(next(m * size for m in (1, 2, 5, 10) if m * size >= rough * 0.999), 1 if axis.is_whole else 0)
    first = math.floor(low / step + 1e-9)
    return [i * step for i in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (value - low) / (high - low or 1) * (end - start)


def _line(line: Series, x: Scale, y: Scale) -> list[Markup]:
    """A series' band, its line, and its marks on a few of the points."""

    def path(points: Iterable[Point]) -> str:
        return " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in points)

    colour = line.style.colour
    outline = [(a, low) for a, low, _ in line.band] + [(a, high) for a, _, high in reversed(line.band)]
    return [
        *([filled('<polygon points="{}" fill="{}" opacity=".12"/>', path(outline), colour)] if outline else []),
        filled('<polyline points="{}" fill="none" stroke="{}" stroke-width="1.8"/>', path(line.points), colour),
        *(line.style.mark(x(a), y(b)) for a, b in line.points[:: -math.ceil(len(line.points) / _MAX_MARKS)][::-1]),
    ]


def _band(x: float, width: float) -> Markup:
    frame = '<rect class="flag" x="{}" y="{}" width="{}" height="{}"/>'
    return filled(frame, f"{x - width / 2:.1f}", _TOP, f"{width:.1f}", _BOTTOM - _TOP)


def _labels(ends: Sequence[tuple[Series, float, float]]) -> tuple[list[Markup], int]:
    """Each series' name beside its last point, and the room that the names need to the right of the chart."""
    longest = max((len(visible(line.name)) for line, _, _ in ends), default=0)
    if longest > _LONGEST_LABEL or len(ends) > _MOST_LABELS:
        return [], 0
    room = math.ceil(_LETTER * longest)
    placed: list[Point] = []
    parts = []
    for line, x, y in sorted(ends, key=lambda end: -end[2]):
        # A name that would cover another moves up, or where the top is reached, down.
        taken = [level for other, level in placed if abs(other - x) < room]
        level = min([y, *(other - _LINE for other in taken)])
        level = level if level >= 0 else max(other for other in taken if other < y + _LINE * len(taken)) + _LINE
        placed.append((x, level))
        if abs(y - level) > 2:
            parts.append(_path("zero name", f"M{x + 4:.1f} {y:.1f}L{x + 10:.1f} {level:.1f}"))
        at = f"{x + 11:.1f}", f"{level + 4:.1f}"
        parts.append(filled('<text class="name" x="{}" y="{}">{}</text>', *at, line.name))
    return parts, room


def interval_bars(entries: Sequence[tuple[Style, float, float | None, float | None]]) -> list[Markup]:
    """Each value with its interval, all on one scale that includes 0. The figures belong beside them, as text."""
    ends = [0.0, *(end for _, *figures in entries for end in figures if end is not None)]
    x = _scale(min(ends), max(ends), 8, 232)
    bars = []
    for style, value, low, high in entries:
        parts = [_path("grid", "M8 9H232"), _path("zero", f"M{x(0):.1f} 0V18")]
        if low is not None and high is not None:
            steps = f"M{x(low):.1f} 9H{x(high):.1f}"
            parts.append(filled('<path d="{}" stroke="{}" stroke-width="2.5"/>', steps, style.colour))
        drawing = Markup().join([*parts, style.mark(x(value), 9)])
        bars.append(filled('<svg class="bar" aria-hidden="true" viewBox="0 0 240 18">{}</svg>', drawing))
    return bars


def histogram(shares: Sequence[float], tallest: float, style: Style) -> Markup:
    """The share of users at 0, then in each tenth up to 1."""
    parts, told = [], []
    for i, share in enumerate(shares):
        left, height = 8 + 29 * i + 8 * (i > 0), 86 * share / tallest
        column = '<rect x="{}" y="{}" width="26" height="{}" fill="{}"/>'
        parts.append(filled(column, left, f"{104 - height:.1f}", f"{height:.1f}", style.colour))
        score = f"above {(i - 1) / 10:g} and up to {i / 10:g}" if i else "0"
        told.append((left + 13, 104 - height, f"{percent(share)} score {score}"))
        if share >= 0.005:
            parts.append(_text(left + 13, 100 - height, f"{share:.0%}"))
    parts += [_text(left, 120, label) for left, label in ((21, "0"), (73, "0.1"), (189, "0.5"), (331, "1"))]
    parts.append(_path("zero", "M8 104H332"))
    return _chart("columns", "users by score", (_WIDTH, 124), parts, [("", told)])


def _chart(
    kind: str,
    label: str,
    size: tuple[int, int],
    parts: Sequence[Markup],
    told: Sequence[tuple[str, Sequence[tuple[float, float, str]]]],
) -> Markup:
    """Wraps the drawn `parts` in an SVG. `told` has each series' name, and each point's place and words."""
    series = [(visible(name), [(round(x, 1), round(y, 1), words) for x, y, words in points]) for name, points in told]
    data = json.dumps(series, ensure_ascii=False, separators=(",", ":"))
    return Markup(
        '<svg class="chart {}" role="img" aria-label="{}" viewBox="0 0 {} {}" style="--zoom:{:.3f}" data-series="{}">'
        '{}<circle class="ring"/></svg><p class="readout" aria-live="polite"></p>'
    ).format(kind, label, *size, size[0] / _WIDTH, data, Markup().join(parts))


def _path(kind: str, steps: str) -> Markup:
    return filled('<path class="{}" d="{}"/>', kind, steps)


def _text(x: float, y: float, words: str, anchor: str = "middle") -> Markup:
    return filled('<text x="{}" y="{}" text-anchor="{}">{}</text>', round(x, 1), round(y, 1), anchor, words)
