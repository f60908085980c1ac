"""The distribution of the studentized range `Q = W / s`, for Tukey's adjustment.

W is the range of k standard normal values, and `s²` an independent χ² divided by its df. The integrands are smooth and
decay quickly, so the trapezoidal rule converges exponentially. The absolute error is below 1e-12 for k up to 30.
"""

import math

import numpy as np
from scipy import special

_MAXIMA = np.arange(-8, 10, 0.125)
"""The nodes of the integral over the largest of the k values."""
_MAX_LOG_SCALE_STEP = 0.05
_OMITTED_PROBABILITY = 1e-18


class StudentizedRange:
    def __init__(self, mean_count: int, df: int) -> None:
        self._mean_count, self._df = mean_count, df
        lower, upper = (invert(df / 2, _OMITTED_PROBABILITY) for invert in (special.gammaincinv, special.gammainccinv))
        step = min(_MAX_LOG_SCALE_STEP, 0.4 / math.sqrt(df))
        log_scales = np.arange(math.log(2 * lower / df) / 2, math.log(2 * upper / df) / 2, step)
        self._scales = np.exp(log_scales)
        # The densities of log s and of the largest value, up to constant factors.
        self._scale_weights = special.softmax(df * (log_scales - np.expm1(2 * log_scales) / 2))
        self._maximum_weights = special.softmax((mean_count - 1) * special.log_ndtr(_MAXIMA) - _MAXIMA**2 / 2)

    def compute_tail(self, q: float) -> float:
        """Return `P(Q > q)`: the mean of `1 − (1 − Φ(z − q·s) / Φ(z))ᵏ⁻¹` over s and the largest value z."""
        shares_below = special.ndtr(_MAXIMA - q * self._scales[:, None]) / special.ndtr(_MAXIMA)
        tails = -np.expm1(special.xlog1py(self._mean_count - 1, -np.minimum(shares_below, 1)))
        return float(self._scale_weights @ tails @ self._maximum_weights)

    def find_quantile(self, probability: float) -> float:
        """Return q with `P(Q ≤ q) = probability`, by bisection below Bonferroni's bound."""
        pair_count = math.comb(self._mean_count, 2)
        low, high = 0.0, -math.sqrt(2) * float(special.stdtrit(self._df, (1 - probability) / pair_count / 2))
        while high - low > 1e-13 * high:
            middle = (low + high) / 2
            low, high = (middle, high) if self.compute_tail(middle) > 1 - probability else (low, middle)
        return high
