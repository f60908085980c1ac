"""Caption fragments that several figures share. Each is empty where it does not apply."""

from slopewise.narrative.answer import MODEL_NAMES
from slopewise.narrative.formatting import describe_standard_errors
from slopewise.schemas.results import Results


def describe_drawn_fit(results: Results) -> str:
    if results.has_diverged:
        return "This is least squares, and not the headline fit: gradient descent diverged."
    return "" if results.headline == "ols" else f"Fit: {MODEL_NAMES[results.headline]}."


def describe_interval_errors(results: Results) -> str:
    errors = (results.models.ols.stated or results.models.ols).errors
    return f", by {describe_standard_errors(errors)} standard errors" if errors and errors.kind != "classical" else ""


def describe_sample(sample_size: int, results: Results) -> str:
    row_count = results.models.ols.metrics["train"].rows
    if sample_size >= row_count:
        return ""
    return f"Drawn from {sample_size:,} of {row_count:,} rows: a seeded sample, and the extremes."
