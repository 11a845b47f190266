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
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 340, 230, 52, 320, 12, 190
_MAX_MARKS = 8
# The room for labels at the right, their line height, and the most letters that fit.
_MARGIN, _LINE, _LONGEST_LABEL = 84, 12, 15
# With more points than this, a chart tells the values of evenly spaced ones.
_MAX_TOLD_POINTS = 1_000

Point = tuple[float, float]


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
    """`intervals` has that of the point at each x. With `has_band`, they are drawn too."""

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
    """`show` writes a tick, and `where` says where a point lies along the axis, if its title and value do not."""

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


def _ticks(values: Iterable[float], axis: Axis) -> list[float]:
    spanned = [*values, *([0.0] if axis.from_zero else [])]
    low, high = min(spanned), max(spanned)
    rough = (high - low or abs(high) * (not axis.is_whole) or 1) / 4
    size = 10.0 ** math.floor(math.log10(rough))
    step = max(next(m * size for m in (1, 2, 5, 10) if m * size >= rough * 0.999), 1 if axis.is_whole else 0)
    first = math.floor(low / step + 1e-9)
    return [i * step for i in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / (high - low or 1) * (end - start)


def _path(kind: str, steps: str) -> Markup:
    return filled('<path class="{}" d="{}"/>', kind, steps)


def _text(x: float, y: float, words: str, anchor: str = "middle") -> Markup:
    return filled('<text x="{}" y="{}" text-anchor="{}">{}</text>', round(x, 1), round(y, 1), anchor, words)


def line_chart(series: Sequence[Series], across: Axis, up: Axis, *, diagonal: bool = False) -> Markup:
    xs = _ticks((x for line in series for x, _ in line.points), across)
    ys = _ticks(
        [y for line in series for _, y in line.points] + [y for line in series for _, *ends in line.band for y in ends],
        up,
    )
    x, y = _scale(xs[0], xs[-1], _LEFT, _RIGHT), _scale(ys[0], ys[-1], _BOTTOM, _TOP)

    def path(points: Iterable[Point]) -> str:
        return " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in points)

    parts = []
    for tick in ys:
        parts.append(_path("zero" if tick == 0 else "grid", f"M{_LEFT} {y(tick):.1f}H{_RIGHT}"))
        parts.append(_text(_LEFT - 6, y(tick) + 4, up.show(tick), "end"))
    parts += [_text(x(tick), _BOTTOM + 16, across.show(tick)) for tick in xs]
    parts.append(_text((_LEFT + _RIGHT) // 2, _HEIGHT - 6, across.title))
    if diagonal:
        parts.append(filled('<polyline class="zero" stroke-dasharray="4 4" points="{}"/>', path([(0, 0), (1, 1)])))
    for line in series:
        colour = line.style.colour
        if outline := [(a, low) for a, low, _ in line.band] + [(a, high) for a, _, high in reversed(line.band)]:
            parts.append(filled('<polygon points="{}" fill="{}" opacity=".12"/>', path(outline), colour))
        parts.append(
            filled('<polyline points="{}" fill="none" stroke="{}" stroke-width="1.8"/>', path(line.points), colour)
        )
        parts += [line.style.mark(x(a), y(b)) for a, b in line.points[:: math.ceil(len(line.points) / _MAX_MARKS)]]
    parts += _labels([(line, x(line.points[-1][0]), y(line.points[-1][1])) for line in series if line.name])
    step = math.ceil(sum(len(line.points) for line in series) / _MAX_TOLD_POINTS)
    told = [
        (
            line.name,
            [
                (x(a), y(b), f"{up.tell(b, line.intervals.get(a, NO_INTERVAL))} {across.place(a)}")
                for a, b in line.points[::step]
            ],
        )
        for line in series
    ]
    return _chart("lines", f"{up.title} against {across.title}", (_WIDTH + _MARGIN, _HEIGHT), parts, told)


def _chart(
    kind: str,
    label: str,
    size: tuple[int, int],
    parts: Sequence[Markup],
    told: Sequence[tuple[str, Sequence[tuple[float, float, str]]]],
) -> Markup:
    """`told` has each series' name, and the place and the words of each of its points."""
    series = [(visible(name), [(round(x, 1), round(y, 1), words) for x, y, words in points]) for name, points in told]
    return Markup(
        '<svg class="chart {}" role="img" aria-label="{}" viewBox="0 0 {} {}" data-series="{}">'
        '{}<circle class="ring"/></svg><p class="readout" aria-live="polite"></p>'
    ).format(kind, label, *size, json.dumps(series, ensure_ascii=False, separators=(",", ":")), Markup().join(parts))


def _labels(ends: Sequence[tuple[Series, float, float]]) -> list[Markup]:
    """Each series' name beside its last point. Names that would cover each other are moved apart."""
    if len(ends) * _LINE > _BOTTOM:
        return []
    placed: list[tuple[float, float]] = []
    parts = []
    for line, x, y in sorted(ends, key=lambda end: -end[2]):
        level = min([y, *(other - _LINE for other_x, other in placed if abs(other_x - x) < _MARGIN)])
        placed.append((x, level))
        name = visible(line.name)
        name = name if len(name) <= _LONGEST_LABEL else f"{name[:6]}…{name[-(_LONGEST_LABEL - 7) :]}"
        if y - level > 2:
            parts.append(_path("zero", f"M{x + 4:.1f} {y:.1f}L{x + 10:.1f} {level:.1f}"))
        parts.append(filled('<text class="name" x="{}" y="{}">{}</text>', f"{x + 11:.1f}", f"{level + 4:.1f}", name))
    return parts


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
