"""`models` in results.json: each fit's coefficients and scores, and the inference of least squares."""

import math
from typing import Literal

from slopewise.schemas.linear_tests import Anova, HypothesisTest, PairwiseContrast
from slopewise.utils.serialization import Number, Record, make_optional_field

ByTerm = dict[str, Number]
RobustReason = Literal["autocorrelation", "variance", "influence"]

UNSEEN_SPLITS = ("test", "validation", "cv")
"""The out-of-sample splits, from the least to the most involved in model selection."""


class Metrics(Record):
    rows: int
    mse: Number
    rmse: Number
    mae: Number
    r2: Number
    adjusted_r2: Number
    ss_res: Number
    ss_tot: Number


class Scores(Record):
    metrics: dict[str, Metrics]
    """By split: `train`, `cv`, `validation` and `test`, if it has rows."""
    metrics_in_units: dict[str, Metrics] | None = make_optional_field()
    """With a log target, the metrics of exp(prediction)."""
    fold_rmse: list[Number]

    @property
    def in_units(self) -> dict[str, Metrics]:
        return self.metrics_in_units or self.metrics

    def select_split(self, splits: tuple[str, ...] = UNSEEN_SPLITS) -> str:
        """Return the first of `splits` that was scored, or else `train`. The summary quotes the default."""
        return next((split for split in splits if split in self.metrics), "train")


class Interval(Record):
    estimate: Number
    standard_error: Number
    lower: Number
    upper: Number


class Effect(Interval):
    """The average change in the modelled target per unit of a feature, or from the reference level to `level`."""

    feature: str
    level: str | None
    standardised: Number
    """In standard deviations of the target, per standard deviation of the modelled feature or level indicator."""
    per_log: Interval | None = make_optional_field()
    """The effect per unit of a logged feature's logarithm."""


class FitResult(Scores):
    coefficients: ByTerm
    effects: dict[str, Effect] = {}


class StandardErrors(Record):
    kind: str
    standard_errors: ByTerm
    df: int
    by: str | list[str] | None = make_optional_field()
    """The cluster column, or the two columns of two-way clusters."""
    lags: int | None = make_optional_field()


class JointTest(Record):
    f: Number
    df: int
    p: Number


class Inference(Record):
    standard_errors: ByTerm
    robust_standard_errors: ByTerm
    errors: StandardErrors | None = make_optional_field()
    """The standard errors that t, p, the intervals, the joint tests and the effects use. None means classical."""
    joint_tests: dict[str, JointTest] = {}
    effects: dict[str, Effect] = {}
    t_values: ByTerm
    p_values: ByTerm
    lower: ByTerm
    upper: ByTerm
    standardised: ByTerm
    vif: ByTerm
    sigma: Number
    residual_df: int
    f_statistic: Number
    f_p_value: Number
    aic: Number
    bic: Number
    importance: ByTerm = {}
    """By feature, in descending order: the decrease in R² when all its terms are removed."""


class LinearTests(Record):
    """The results of the settings `contrasts` and `hypotheses`."""

    marginal_means: dict[str, dict[str, Interval]] | None = make_optional_field()
    contrasts: dict[str, dict[str, PairwiseContrast]] | None = make_optional_field()
    hypotheses: dict[str, HypothesisTest] | None = make_optional_field()


class StatedInference(LinearTests):
    """The robust inference that sentences and figures use if `errors` is not set and a check rejects the default."""

    errors: StandardErrors
    because: RobustReason
    p_values: ByTerm
    lower: ByTerm
    upper: ByTerm
    effects: dict[str, Effect]


class ResidualTest(Record):
    statistic: Number
    df: int | None = make_optional_field()
    """For an F test, that of the numerator."""
    p: Number | None = make_optional_field()


class OlsResult(LinearTests, Inference, FitResult):
    absorbed: dict[str, int] | None = make_optional_field()
    """The number of levels of each absorbed factor, in the training rows."""
    within_r2: Number | None = make_optional_field()
    """With absorbed factors: the R² of the demeaned target on the demeaned terms."""
    withheld: str | None
    """The reason for which there are no standard errors, if there are none."""
    leading_terms: list[str] = []
    leading_features: list[str] = []
    """Both list those under `focus`, then the strongest in the headline fit."""
    tests: dict[str, ResidualTest] = {}
    """The named tests of the residuals, except those that are undefined for this fit."""
    stated: StatedInference | None = make_optional_field()
    anova: Anova | None = make_optional_field()
    untested: dict[str, str] | None = make_optional_field()
    """By entry of `contrasts` or `hypotheses` that applies only to other compared models, the reason."""

    @property
    def chosen_errors(self) -> ByTerm:
        """The standard errors that t, p and the intervals use."""
        return self.errors.standard_errors if self.errors else self.standard_errors


class DescentResult(FitResult):
    status: str
    steps: int
    learning_rate: float
    loss: Number
    first_loss: Number = math.nan
    least_loss: Number = math.nan
    slope_error: Number = math.nan
    behaviour: str | None = None
    stopped_by: str | None = None
    kept_step: int | None = None
    scaled_weights: ByTerm = {}
    shifts: ByTerm = {}
    scales: ByTerm = {}
    """Descent ran on `(term − shift) / scale`."""
    cost: str | None = None
    scaling: str | None = None
    penalty: float = 0.0
    is_automatic: bool = True
    """Whether all of descent's settings are the defaults."""

    @property
    def matches_ols(self) -> bool:
        """Whether descent converged to least squares. A penalised run has another minimum."""
        return self.status == "converged" and not self.penalty


class PenalisedResult(FitResult):
    penalty: float
    chosen_by: str | None = None
    """`validation` or `cv`; None if the config sets one penalty."""
    scaled_weights: ByTerm = {}


class HuberResult(FitResult):
    scale: float
    iterations: int
    downweighted: float


class FitResults(Record):
    ols: OlsResult
    gd: DescentResult | None = make_optional_field()
    ridge: PenalisedResult | None = make_optional_field()
    lasso: PenalisedResult | None = make_optional_field()
    huber: HuberResult | None = make_optional_field()

    def to_dict(self) -> dict[str, FitResult]:
        return {name: fit for name, fit in self if fit}
