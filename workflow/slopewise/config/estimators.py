"""The config of each estimator. Attribute docstrings become the descriptions in the JSON Schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, WrapSerializer, model_validator

from slopewise.config.base import SCIENTIFIC_INTEGER, Auto, BaseConfig, NonNegative, Positive
from slopewise.utils import limits

Cost = Literal["mse", "half_mse", "sse", "half_sse"]
Scaling = Literal["standard", "standard_sample", "minmax", "none"]
OptimiserName = Literal["plain", "nesterov", "adagrad", "rmsprop", "adam"]
StepCount = Annotated[int, Field(ge=0, le=limits.MAX_STEPS), SCIENTIFIC_INTEGER]
PositiveCount = Annotated[int, Field(ge=1), SCIENTIFIC_INTEGER]
Penalty = NonNegative | Auto | Annotated[list[NonNegative], Field(min_length=1, max_length=limits.MAX_PENALTIES)]

DEFAULT_MOMENTUM: dict[OptimiserName, float] = {"nesterov": 0.9, "adam": 0.9}
"""Replaces a `momentum` of 0, for the optimisers that need one."""
_BOOLEAN = TypeAdapter(bool, config=ConfigDict(defer_build=True))


class StopConfig(BaseConfig):
    gradient_norm: Positive | None = None
    weight_change: Positive | None = None
    loss_change: Positive | None = None
    patience: PositiveCount | None = None
    """Stop after this many steps, or epochs, without a lower validation loss, and keep the best weights."""


class ScheduleConfig(BaseConfig):
    inverse_time: NonNegative | None = None
    """d in α / (1 + d·t), after t steps."""
    power: NonNegative | None = None
    """p in α / (t + 1)^p."""
    exponential: Annotated[float, Field(gt=0, le=1)] | None = None
    """g in α·g^t."""

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("set exactly one of inverse_time, power and exponential")
        return self

    @property
    def kind_and_value(self) -> tuple[str, float]:
        [(kind, value)] = self.model_dump(exclude_none=True).items()
        return kind, value


class DescentConfig(BaseConfig):
    cost: Cost = "mse"
    learning_rate: Positive | Auto = "auto"
    steps: StepCount | Auto = "auto"
    """Without `stop`, a number means exactly that many steps."""
    epochs: StepCount | None = None
    """The number of passes over the rows, in place of steps."""
    stop: StopConfig | None = None
    start: Literal["zeros", "random"] | list[float] = "zeros"
    """A list gives the weights of the scaled terms, intercept first."""
    penalty: NonNegative = 0.0
    """λ in the cost's Σe² + λ‖slopes‖², on the scaled terms."""
    optimiser: OptimiserName = "plain"
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    schedule: ScheduleConfig | None = None
    batch_size: PositiveCount | None = None
    shuffle: bool = True

    @property
    def effective_momentum(self) -> float:
        """The momentum that the optimiser uses. Adagrad has none."""
        return 0.0 if self.optimiser == "adagrad" else self.momentum or DEFAULT_MOMENTUM.get(self.optimiser, 0.0)

    @property
    def keeps_aliased(self) -> bool:
        """Whether descent also fits aliased terms, as a textbook loop does and as a penalty requires."""
        return self.learning_rate != "auto" or self.penalty > 0 or isinstance(self.start, list)

    def get_batch_size(self, row_count: int) -> int | None:
        """Return `batch_size`, or None if one batch holds all `row_count` rows."""
        return self.batch_size if self.batch_size and self.batch_size < row_count else None

    @model_validator(mode="after")
    def _validate_length(self) -> Self:
        if self.epochs is not None and self.steps != "auto":
            raise ValueError(f"steps ({self.steps}) and epochs ({self.epochs}) both set the run's length; remove one")
        return self


class SweepConfig(BaseConfig):
    learning_rates: Annotated[list[Positive], Field(min_length=1, max_length=limits.MAX_SWEEP_RATES)] | Auto = "auto"


class RidgeConfig(BaseConfig):
    penalty: Penalty = "auto"
    """λ in ‖y − Xw‖² + λ‖w‖², or a list to choose from."""
    scaling: Scaling = "standard"


class LassoConfig(BaseConfig):
    penalty: Penalty = "auto"
    """α of scikit-learn's ElasticNet, or a list to choose from."""
    l1_ratio: Annotated[float, Field(gt=0, le=1)] = 1.0
    scaling: Scaling = "standard"


def expand_penalty_shorthand(value: Any) -> Any:
    """Expand `ridge: 0.1` to `ridge: {penalty: 0.1}`."""
    if isinstance(value, bool):  # it would be validated as a penalty of 1 or 0
        raise ValueError("expected auto, a penalty, a list of penalties, or null to disable the fit")
    return value if value is None or isinstance(value, dict | BaseConfig) else {"penalty": value}


def _expand_descent_shorthand(value: Any) -> Any:
    """Expand `descent: true` to the defaults, and `descent: false` to None."""
    try:
        return {} if _BOOLEAN.validate_python(value) else None  # a config file gives the text "false"
    except ValidationError:
        return value


DescentSetting = Annotated[
    DescentConfig | None,
    BeforeValidator(_expand_descent_shorthand, json_schema_input_type=DescentConfig | bool | None),
    WrapSerializer(lambda config, serialize: serialize(config) if config else False),
]
RidgeSetting = Annotated[
    RidgeConfig | None, BeforeValidator(expand_penalty_shorthand, json_schema_input_type=RidgeConfig | Penalty | None)
]
LassoSetting = Annotated[
    LassoConfig | None, BeforeValidator(expand_penalty_shorthand, json_schema_input_type=LassoConfig | Penalty | None)
]


class MethodSettings(BaseConfig):
    """The subset of a model's settings that determines one estimator's result."""

    @property
    def is_enabled(self) -> bool:
        """A method is fitted unless its key is null or false."""
        return all(getattr(self, name) for name in type(self).model_fields)


class DescentSettings(MethodSettings):
    scaling: Scaling = "standard"
    """The scaling of the terms for gradient descent."""
    descent: DescentSetting = DescentConfig()
    """false omits gradient descent, the sweep and the laboratory."""


class SweepSettings(DescentSettings):
    sweep: SweepConfig = SweepConfig()


class RidgeSettings(MethodSettings):
    ridge: RidgeSetting = None


class LassoSettings(MethodSettings):
    lasso: LassoSetting = None


class HuberSettings(MethodSettings):
    huber: bool = False
