"""Plain definitions of the technical terms, shown below the part of a page that uses them."""

import re

_ROBUST_DEFINITION = "standard errors that still hold if some rows scatter more than others."
_DEFINITIONS = {
    r"<dt>R² on training": (
        "R²",
        "the share of the variation accounted for. Textbooks quote it on training rows; unseen rows test prediction.",
    ),
    r">R²</th>": ("R²", "the share of the scored rows' variation about their own mean that is accounted for."),
    r">Std\. error": ("Std. error", "how much the estimate would vary from one sample of rows to another."),
    r">t</th>": ("t", "the estimate divided by its standard error."),
    r">p</th>": ("p", "the chance of so strong a result if there were no real effect."),
    r">Standardised<": ("Standardised", "the estimate with the term and the target in standard deviations."),
    r">VIF<": ("VIF", "how many times overlap with other terms inflates the estimate's variance; over 10 is a lot."),
    r"\bHC1\b": ("HC1", _ROBUST_DEFINITION),
    r"\bHC3\b": ("HC3", _ROBUST_DEFINITION),
    r"Newey–West": ("Newey–West errors", "standard errors that still hold if rows close in time err alike."),
    r"-clustered\b": ("Clustered errors", "standard errors that still hold if the rows of a group err alike."),
    r">F[< ]|\bF = ": ("F", "a test of whether several terms could all be zero."),
    r"\b[AB]IC\b": (
        "AIC and BIC",
        "misfit plus a charge for each term; between models of one target, lower is better.",
    ),
    r">Sum of squares<": ("Sum of squares", "the variation in the target that a row accounts for, or leaves."),
    r">df<": ("df", "degrees of freedom: the number of independent quantities in a row."),
    r">Marginal means of": (
        "Marginal mean",
        "the model's prediction for a level, with numbers at their means and other factors' levels weighted equally.",
    ),
    r"Tukey": ("Tukey's adjustment", "widens intervals and raises p, so that they hold for all pairs at once."),
    r"Bonferroni": ("Bonferroni's correction", "p multiplied by the number of tests tried."),
    r"Breusch–Pagan test": ("Breusch–Pagan", "a test for unequal spread."),
    r">Adjusted R²": ("Adjusted R²", "R² less a charge for each term."),
    r">RMSE</th>": ("RMSE", "the root of the average squared miss, in which large misses count for more."),
    r">MAE</th>": ("MAE", "the average miss."),
    r">MSE</th>": ("MSE", "the average squared miss."),
    r">ss_res<": ("ss_res and ss_tot", "the sums of the squared misses, and of the squared distances from the mean."),
    r"Cook(?:'|&#39;)s distance": ("Cook's distance", "how far the fit would move without that one row."),
    r">Leverage</th>": ("Leverage", "how unusual the row's features are, from 0 to 1."),
    r">Studentized": ("Studentized residual", "the residual in standard deviations, as estimated from the other rows."),
    r">DFFITS<": ("DFFITS", "how many standard errors the row moves its own fitted value."),
}
"""The name and the definition of each term, by the pattern that finds it in HTML."""


def find_definitions(html: str) -> list[tuple[str, str]]:
    """Return the terms that `html` uses outside its drawings, and outside `<details>`, which define their own."""
    visible = re.sub(r'(?s)<details.*?</details>|<div role="img".*?</div>', "", html)
    return [entry for pattern, entry in _DEFINITIONS.items() if re.search(pattern, visible)]
