"""The colours, dimensions and matplotlib settings of all figures."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np

# Okabe and Ito's colour-blind-safe palette. static/figures.css maps each colour to the page's colour scheme.
FOREGROUND, MUTED, GRID, BACKGROUND = "#1f2933", "#5f6b7a", "#e1e5ea", "#ffffff"
BLUE, SKY, ORANGE, RED, GREEN = "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#009e73"

# Lengths are in points. On a phone, one point is one pixel.
WIDTH, HEIGHT = 360, 245
FONT = "DejaVu Sans"  # bundled with matplotlib, and wider than the fonts that browsers substitute
FONT_SIZE = 9.5
LINE_HEIGHT = 1.2 * FONT_SIZE
TICK_PAD = 6
TICK_STEPS = (1, 2, 5, 10)
FIGURE_PADDING = 4
MIN_LEFT_MARGIN = 48
"""Wide enough for most tick labels, so that the axes of most figures are aligned."""

_RC_PARAMS = {
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "path.simplify": False,
    "font.size": FONT_SIZE,
    "font.family": FONT,
    "text.color": FOREGROUND,
    "axes.labelcolor": FOREGROUND,
    "axes.edgecolor": MUTED,
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": TICK_PAD,
    "ytick.major.pad": TICK_PAD,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.alignment": "center",
    "lines.solid_capstyle": "butt",
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.25,
}

_rc_params_lock = threading.RLock()  # rcParams are global


@contextmanager
def use_report_style() -> Iterator[None]:
    """Replace the caller's rcParams with the report's, and restore them on exit."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    settings: dict[Any, Any] = defaults | _RC_PARAMS  # `rcdefaults` would read every style file
    with _rc_params_lock, matplotlib.rc_context(settings), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `export` warns once for PNG and PDF
        yield
