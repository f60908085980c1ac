"""The input of every finding."""

from dataclasses import dataclass

from slopewise.config.dataset import DatasetConfig
from slopewise.config.terms import ModelTerms, diff_settings
from slopewise.design.data_summary import DataSummary
from slopewise.diagnostics.checks import Diagnostics
from slopewise.inference.fitted_model import FittedModel
from slopewise.narrative.advice import AdviceDescriber
from slopewise.narrative.formatting import format_inline_config
from slopewise.schemas.descent import SweepResult


@dataclass(frozen=True)
class FindingContext:
    model: FittedModel
    diagnostics: Diagnostics
    data: DataSummary
    config: DatasetConfig
    """The data set's settings, with this model's in `config.model`."""
    sweep: SweepResult | None
    advice: AdviceDescriber

    @property
    def has_formula(self) -> bool:
        return bool(self.config.model.terms.formula)

    def format_settings(self, terms: ModelTerms) -> str:
        """Return the settings that would give the model `terms`."""
        return format_inline_config(diff_settings(self.config.model.terms, self.model.columns.terms, terms))

    def suggest_terms(self, action: str, terms: ModelTerms) -> str:
        """Return `action` with its settings. A comparison omits them: they could belong to any of its entries."""
        return action if self.advice.to_comparison_changes else f"{action} with {self.format_settings(terms)}"
