"""Gradient descent as a plain loop: the oracle of the descent tests, with their table."""

import numpy as np

from helpers import build_design_matrix, make_table

TABLE = make_table(43).assign(b=lambda table: table["b"] / 20)
X, Y = build_design_matrix(TABLE), TABLE["y"].to_numpy()


def run_textbook_loop(
    x, y, learning_rate, steps=None, batches=None, optimiser="plain", momentum=0, schedule=None, **options
):
    """Return the weights at the start and after each step. `batches` has the row indices of each step."""
    cost, penalty, schedule = options.get("cost", "mse"), options.get("penalty", 0), schedule or {}
    row_weights = options.get("row_weights", np.ones(len(y)))
    factor = (1 if "half" in cost else 2) / (row_weights.sum() if "mse" in cost else 1)
    path, velocity, squares = [np.array(options.get("start", np.zeros(x.shape[1])), float)], 0, 0
    for t, rows in enumerate([np.arange(len(y))] * steps if batches is None else batches):
        w = path[-1]
        g = len(y) / len(rows) * x[rows].T @ (row_weights[rows] * (x[rows] @ w - y[rows]))
        g = factor * (g + penalty * np.r_[0, w[1:]])
        if optimiser == "adam":
            velocity, squares = 0.9 * velocity + 0.1 * g, 0.999 * squares + 0.001 * g * g
            direction = velocity / (1 - 0.9 ** (t + 1)) / (np.sqrt(squares / (1 - 0.999 ** (t + 1))) + 1e-8)
        elif optimiser == "rmsprop":
            squares = 0.99 * squares + 0.01 * g * g
            direction = velocity = momentum * velocity + g / (np.sqrt(squares) + 1e-8)
        elif optimiser == "adagrad":
            squares = squares + g * g
            direction = g / (np.sqrt(squares) + 1e-10)
        else:
            velocity = momentum * velocity + g
            direction = g + momentum * velocity if optimiser == "nesterov" else velocity
        decay = schedule.get("exponential", 1) ** t / (1 + schedule.get("inverse_time", 0) * t)
        path.append(w - learning_rate * decay / (t + 1) ** schedule.get("power", 0) * direction)
    return np.array(path)


def list_batches(epoch_count, batch_size, row_count=Y.size):
    return np.split(np.arange(row_count), range(batch_size, row_count, batch_size)) * epoch_count


def compute_mse(path, x=X, y=Y):
    return np.mean((path @ x.T - y) ** 2, axis=1)


def get_shift_and_scale(x, scaling):
    terms = x[:, 1:]
    shift, scale = {
        "none": (0 * terms[0], 1 + 0 * terms[0]),
        "standard": (terms.mean(0), terms.std(0)),
        "standard_sample": (terms.mean(0), terms.std(0, ddof=1)),
        "minmax": (terms.min(0), np.ptp(terms, axis=0)),
    }[scaling]
    return np.r_[0, shift], np.r_[1, scale]


def unscale_weights(weights, shift, scale):
    return weights / scale - np.eye(len(scale))[0] * (shift @ (weights / scale))
