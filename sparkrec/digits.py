"""How many digits a number is written with. Reports, the terminal and a gate's reasons all follow this one rule."""

import math

Interval = tuple[float | None, float | None]
NO_INTERVAL: Interval = (None, None)

# Adding up many scores leaves errors below this.
_ROUNDING = 1e-9


def written(
    value: float,
    interval: Interval = NO_INTERVAL,
    *,
    sign: str = "",
    is_share: bool = False,
    decimals: int | None = None,
    apart_from: float | None = None,
) -> str:
    """The value, rounded at the second digit of half its interval, as in 0.281 ±0.018. A zero has no sign.

    Args:
        value: The number.
        interval: Its own interval, or that of the figure which it belongs to.
        sign: "+" to mark a number above zero.
        is_share: Whether to write a percentage.
        decimals: Those of a number without an interval. By default they go by its size.
        apart_from: A limit, such as 0. A value that differs from it gets the digits that it takes to show that.
    """
    scale, (low, high) = 100 if is_share else 1, interval
    if not math.isfinite(value):
        return str(value)
    if low is not None and high is not None and _ROUNDING < high - low < math.inf:
        decimals = _down_to_second_digit(scale * (high - low) / 2)
    else:
        apart_from = apart_from or 0.0
        if decimals is None:
            decimals = 1 if is_share else 4 if abs(value) < 10 else 2 if abs(value) < 1000 else 0
    if apart_from is not None and abs(value - apart_from) > _ROUNDING:
        while round(scale * value, decimals) == round(scale * apart_from, decimals):
            decimals += 1
    rounded = round(scale * value, decimals)
    return f"{rounded or 0.0:{sign if rounded else ''},.{max(decimals, 0)}f}{'%' * is_share}"


def _down_to_second_digit(margin: float) -> int:
    exponent = int(f"{margin:.1e}".partition("e")[2])
    return 1 - exponent
