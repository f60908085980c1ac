"""One axis of a chart: its scale, limits and ticks."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import FixedFormatter, FixedLocator, Formatter, Locator, LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from slopewise.narrative.formatting import format_number
from slopewise.report.plotting.style import TICK_STEPS
from slopewise.utils.serialization import FloatArray


class CompactFormatter(Formatter):
    """Formats `x - offset`, with the suffix k, M or G from `min_abbreviated` upwards."""

    offset = 0.0
    min_abbreviated = 1e4

    def __call__(self, x: float, pos: int | None = None) -> str:
        value = float(f"{x - self.offset:.3g}") if self.offset else x
        for size, suffix in ((1e12, ""), (1e9, "G"), (1e6, "M"), (1e3, "k")):
            if abs(value) >= max(size, self.min_abbreviated):
                return format_number(value / size, 6) + suffix if suffix else format_number(value, 5)
        return format_number(value, 6).replace(",", "")


class Axis:
    def __init__(self, label: str) -> None:
        self.label, self.is_log = label, False
        self.locator: Locator = MaxNLocator(6, steps=TICK_STEPS)
        self.formatter: Formatter = CompactFormatter()
        self._values = np.empty(0)
        self._fixed_limits: tuple[float, float] | None = None

    def include_values(self, values: FloatArray) -> None:
        """Widen the automatic limits to the finite `values`."""
        self._values = np.append(self._values, values)

    @property
    def limits(self) -> tuple[float, float]:
        """The limits that were set, or else the range of the values with a margin of 5% on each side."""
        if self._fixed_limits:
            return self._fixed_limits
        values = np.log10(self._values[self._values > 0]) if self.is_log else self._values
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        margin = 0.05 * (high - low)
        if high - low <= 1e-13 * abs(low):  # constant but for rounding error, as the predictions of y ~ 1 are
            margin = 1 if self.is_log else 0.11 * (abs(low) or 1)
        return (10 ** (low - margin), 10 ** (high + margin)) if self.is_log else (low - margin, high + margin)

    def set_limits(self, start: float, end: float) -> None:
        self._fixed_limits = (start, end)

    def set_log_scale(self) -> None:
        self.is_log, self.locator = True, LogLocator(numticks=6)

    def set_ticks(self, positions: Sequence[float], labels: Sequence[str]) -> None:
        self.locator, self.formatter = FixedLocator(positions), FixedFormatter(labels)

    def set_date_ticks(self) -> None:
        """Label days since 1970 at the coarsest calendar unit that gives at least three ticks."""
        first, last = (np.datetime64(round(days * 86_400), "s") for days in self.limits)
        for unit in ("Y", "M", "D", "h", "m", "s"):
            step, dtype = np.timedelta64(1, unit), f"datetime64[{unit}]"
            ticks = np.arange(first.astype(dtype) + step, last.astype(dtype) + step, step)
            if len(ticks) > 2:
                break
        ticks = ticks[:: len(ticks) // 7 + 1]
        labels = [str(tick).replace("T", " ") + (":00" if unit == "h" else "") for tick in ticks]
        self.set_ticks((ticks.astype("datetime64[s]").astype(float) / 86_400).tolist(), labels)

    def normalize(self, values: ArrayLike) -> FloatArray:
        """Map the limits to 0 and 1. On a log scale, a value that is not positive lies far below 0."""
        scaled = np.append(self.limits, values)
        if self.is_log:
            scaled = np.log10(np.maximum(scaled, math.ulp(0)))
        return np.asarray((scaled[2:] - scaled[0]) / (scaled[1] - scaled[0]))

    def get_ticks(self) -> dict[float, str]:
        """Return the labels of the ticks within the limits, by data coordinate."""
        positions = [float(position) for position in self.locator.tick_values(*self.limits)]
        ticks = zip(positions, self.formatter.format_ticks(positions), self.normalize(positions), strict=True)
        return {position: label for position, label, fraction in ticks if -1e-10 <= fraction <= 1 + 1e-10}

    def refine_ticks(self) -> dict[float, str]:
        """Fix the limits, subdivide a short log scale, move a common offset into the label, and return the ticks."""
        self.set_limits(*self.limits)
        if isinstance(self.formatter, CompactFormatter):
            if self.is_log and len(self.get_ticks()) < 3:
                self.locator = LogLocator(subs=(1, 2, 5), numticks=6)
            positions = list(self.get_ticks())
            magnitude = max(map(abs, positions), default=0)
            if not self.is_log and magnitude >= 1e4:
                self.formatter.min_abbreviated = 1e3  # 8k beside 10k
            if len(positions) > 1 and magnitude > 1e4 * (max(positions) - min(positions)):
                self.formatter.offset = offset = positions[len(positions) // 2]
                self.label += f" {'−' if offset > 0 else '+'} {abs(offset):,.15g}"
        return self.get_ticks()
