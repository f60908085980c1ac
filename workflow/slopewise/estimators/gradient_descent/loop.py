"""The descent loop: it applies the stopping criteria, and records the history."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from slopewise.config.estimators import StopConfig
from slopewise.estimators.gradient_descent.objective import Gradient
from slopewise.estimators.gradient_descent.steppers import Stepper
from slopewise.linalg.products import compute_norm
from slopewise.schemas.descent import LossHistory, StopReason
from slopewise.utils.serialization import Array, BoolArray, FloatArray, IntArray

_MAX_CHUNK_CELLS = 1 << 17  # steps × rates × weights
_FIRST_CHUNK_STEPS = 256
_GRID_BITS = 8
_DIVERGENCE_RATIO = 1e12  # of the loss to the initial loss


@dataclass(frozen=True)
class StoppingCriteria:
    max_steps: int
    limit_reason: StopReason = "steps"
    """The reason that is reported for a run that takes `max_steps`."""
    stop: StopConfig | None = None
    steps_per_epoch: int = 1
    is_at_minimum: Callable[[FloatArray], BoolArray] | None = None
    """If set, a run stops when this is true of its point, or when its loss has grown by `_DIVERGENCE_RATIO`."""


@dataclass(frozen=True)
class Monitors:
    """The quantities that are evaluated at points of shape (…, weights)."""

    compute_loss: Callable[[FloatArray], FloatArray]
    compute_gradient: Gradient
    compute_validation_loss: Callable[[FloatArray], FloatArray] | None = None
    projection: FloatArray | None = None
    """(weights, 2): projects a point onto the contour plane."""


@dataclass
class Trajectory:
    """The run at one learning rate."""

    kept_point: FloatArray
    """The last point or, with `patience`, the point with the lowest validation loss."""
    kept_step: int = 0
    stopped_by: StopReason | None = None
    chunks: list[dict[str, Array]] = field(default_factory=list)
    """The columns of the history, for each chunk of steps."""

    @property
    def history(self) -> LossHistory:
        return LossHistory(**{name: np.concatenate([chunk[name] for chunk in self.chunks]) for name in self.chunks[0]})


def _get_grid_spacing(steps: IntArray) -> IntArray:
    """Return the spacing of the logarithmic grid of monitored steps: 1 up to step 256, then 128 points a doubling."""
    return np.asarray(1 << np.maximum(np.frexp(steps)[1].astype(np.int64) - _GRID_BITS, 0))


def _plan_chunk(step: int, criteria: StoppingCriteria, dense_steps: int, point_size: int) -> tuple[int, int]:
    """Return the `count` and `stride` for `Stepper.take_steps`, for the chunk that starts at `step`."""
    stride = 1 if criteria.stop or step < dense_steps else int(_get_grid_spacing(np.array(step)))
    remaining = criteria.max_steps - step
    if step % stride or 0 < remaining < stride:
        return 1, min(stride - step % stride, remaining)
    to_next_doubling = max(1 << step.bit_length(), _FIRST_CHUNK_STEPS) - step
    return min(min(remaining, to_next_doubling) // stride, max(1, _MAX_CHUNK_CELLS // max(point_size, 1))), stride


def run_descent(
    stepper: Stepper, monitors: Monitors, criteria: StoppingCriteria, dense_steps: int = 0
) -> list[Trajectory]:
    """Run until every rate has stopped. The history has each step up to `dense_steps`, then a logarithmic grid.

    Steps are taken in chunks, and the criteria are evaluated on a whole chunk afterwards, as array operations.
    """
    trajectories, first_step = [Trajectory(point) for point in stepper.points], 0
    initial_loss = monitors.compute_loss(stepper.points)
    patience = criteria.stop and criteria.stop.patience
    tracker = _BestStepTracker(len(trajectories), criteria.steps_per_epoch)
    while not all(trajectory.stopped_by for trajectory in trajectories):
        count, stride = _plan_chunk(first_step, criteria, dense_steps, stepper.points.size)
        points, steps = stepper.take_steps(count, stride), first_step + stride * np.arange(count + 1)
        is_on_grid = steps % _get_grid_spacing(steps) == 0
        losses = monitors.compute_loss(points)
        columns = {"loss": losses}
        if monitors.compute_validation_loss:
            columns["validation_loss"] = monitors.compute_validation_loss(points)
        if monitors.projection is not None:
            columns["path"] = points @ monitors.projection

        # Each mask is (steps, rates). If several are true at one step, the first gives the reason.
        masks: dict[StopReason, BoolArray] = {"divergence": ~np.isfinite(losses)}
        if criteria.is_at_minimum:
            masks["divergence"] |= (losses > _DIVERGENCE_RATIO * initial_loss) & is_on_grid[:, None]
            masks["minimum"] = criteria.is_at_minimum(points) & is_on_grid[:, None]
        if criteria.stop:
            masks |= _evaluate_tolerances(criteria.stop, monitors.compute_gradient, points, losses)
        kept_steps = np.broadcast_to(steps[:, None], losses.shape)
        if patience:
            kept_steps = tracker.update_best_steps(steps, columns["validation_loss"])
            masks["patience"] = steps[:, None] - kept_steps >= patience * criteria.steps_per_epoch
        masks[criteria.limit_reason] = np.broadcast_to(steps[:, None] == criteria.max_steps, losses.shape)

        should_stop = np.logical_or.reduce(list(masks.values()))
        recorded_rows = np.flatnonzero(is_on_grid | (steps <= dense_steps))
        for index, trajectory in enumerate(trajectories):
            if trajectory.stopped_by:
                continue
            last_row = int(should_stop[:, index].argmax()) if should_stop[:, index].any() else count
            trajectory.stopped_by = next((reason for reason, mask in masks.items() if mask[last_row, index]), None)
            rows = recorded_rows[recorded_rows < last_row]
            rows = np.append(rows, last_row) if trajectory.stopped_by else rows
            chunk = {name: column[rows, index] for name, column in columns.items()}
            trajectory.chunks.append({"step": steps[rows]} | chunk)
            if (kept_step := int(kept_steps[last_row, index])) >= first_step:
                trajectory.kept_point = points[(kept_step - first_step) // stride, index].copy()
                trajectory.kept_step = kept_step
        first_step = int(steps[-1])
    return trajectories


def _evaluate_tolerances(
    stop: StopConfig, compute_gradient: Gradient, points: FloatArray, losses: FloatArray
) -> dict[StopReason, BoolArray]:
    """Return a mask (steps, rates) for each tolerance that `stop` sets."""
    masks: dict[StopReason, BoolArray] = {}
    if stop.gradient_norm:
        masks["gradient_norm"] = compute_norm(compute_gradient(points)) < stop.gradient_norm
    if stop.weight_change:
        changes = np.diff(points, axis=0, prepend=np.nan)
        masks["weight_change"] = compute_norm(changes) < stop.weight_change
    if stop.loss_change:
        masks["loss_change"] = abs(np.diff(losses, axis=0, prepend=np.nan)) < stop.loss_change
    return masks


class _BestStepTracker:
    """Tracks each rate's lowest validation loss at the end of an epoch, for early stopping."""

    def __init__(self, rate_count: int, steps_per_epoch: int) -> None:
        self._loss, self._step = np.full(rate_count, np.inf), np.zeros(rate_count, np.int64)
        self._steps_per_epoch = steps_per_epoch

    def update_best_steps(self, steps: IntArray, losses: FloatArray) -> IntArray:
        """Take one chunk's `losses` (steps, rates), and return the best step up to each of them, in the same shape."""
        losses = np.where((steps % self._steps_per_epoch == 0)[:, None], losses, np.inf)
        running_minimum = np.fmin.accumulate(np.vstack([self._loss, losses]))
        best_steps = np.maximum.accumulate(np.where(losses < running_minimum[:-1], steps[:, None], self._step))
        self._loss, self._step = running_minimum[-1], best_steps[-1]
        return best_steps
