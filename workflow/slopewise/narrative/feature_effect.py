"""The sentences on one feature: its average effect, its curve, its interactions and its derived variables."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from slopewise.config.inference import format_confidence
from slopewise.diagnostics.checks import Diagnostics
from slopewise.diagnostics.partial_dependence import PartialDependence, TurningPoint
from slopewise.diagnostics.ranking import MIN_LEVEL_ROWS
from slopewise.inference.effects import Contrast
from slopewise.inference.fitted_model import FittedModel
from slopewise.inference.interactions import (
    Interaction,
    compute_conditional_effect,
    compute_interaction,
    find_interacting_features,
)
from slopewise.narrative.formatting import (
    format_estimate,
    format_number,
    format_number_to_margin,
    format_p_clause,
    join_sentences,
)
from slopewise.schemas.fits import Effect, Interval
from slopewise.schemas.model_spec import Factor
from slopewise.schemas.results import Results
from slopewise.utils.strings import format_list

_INTERACTION_ALPHA = 0.05
_MAX_LEVELS = 3
_MAX_MODERATORS = 2
_MAX_MODERATOR_LEVELS = 4
_MAX_INTERACTION_TERMS = 3
_MAX_TURNING_POINTS = 3
_MAX_SMALL_TABLE_ROWS = 200
_DAYS_BY_UNIT = {"year": 365.25, "month": 365.25 / 12, "week": 7, "day": 1, "hour": 1 / 24, "minute": 1 / 1440}


def describe_event(model: FittedModel) -> str:
    """Return the event whose probability a binary target's model predicts, such as `smoker is yes`."""
    target = model.spec.target
    return f"{target.name} is {target.levels[1] if target.levels else 'yes' if target.reading.kind == 'boolean' else 1}"


def is_dropped_by_lasso(model: FittedModel, index: int) -> bool:
    """Return whether a headline lasso sets all coefficients of the feature `index` to zero."""
    return model.headline_name == "lasso" and not model.headline.coefficients[model.features.get_columns(index)].any()


def describe_dropped(model: FittedModel, features: list[int]) -> str:
    return f"The lasso gives {format_list((model.variables[index].name for index in features), 4)} no weight."


def _list_typical_values(model: FittedModel, index: int) -> list[tuple[str, float]]:
    """Return the label and the encoded value of the most frequent levels, of no and yes, or of the two quartiles."""
    variable = model.variables[index]
    if (levels := variable.levels) and (shares := variable.shares):
        frequent_levels = sorted(range(len(levels)), key=lambda level: -shares[level])[:_MAX_MODERATOR_LEVELS]
        return [(levels[level], level) for level in sorted(frequent_levels)]
    if model.is_binary(index):
        return [("no", 0), ("yes", 1)]
    values = model.get_sampled_values(index)
    if not values.size:
        return []
    lower, upper = np.quantile(values, [0.25, 0.75], method="nearest")
    typical_values = [lower, upper] if lower < upper else [min(values), max(values)]
    return list(zip(variable.format_values(typical_values), typical_values, strict=True))


class FeatureDescriber:
    def __init__(self, diagnostics: Diagnostics, results: Results, index: int) -> None:
        self.model, self.diagnostics, self.results, self.index = diagnostics.model, diagnostics, results, index
        self.variable, self.is_focused = self.model.variables[index], index in diagnostics.ranking.focus
        self._included_variables = self.model.features.get_continuous_dependents(index)

    def iter_texts(self) -> Iterator[str]:
        if is_dropped_by_lasso(self.model, self.index):
            yield describe_dropped(self.model, [self.index])
        elif self.is_focused and not self._all_effects:
            others = "the fixed effects or other features" if self.model.spec.absorption else "that of other features"
            yield f"The effect of {self.variable.name} cannot be told apart from {others}."
        else:
            yield from map(self._describe, self._effects)

    def iter_sign_reversals(self) -> Iterator[str]:
        """Yield the text of each effect whose sign is opposite to that of its main-effect coefficient."""
        for name, effect in self._effects.items():
            level = self.model.contrasts[name].level
            column = self.model.spec.find_column(
                Factor(self.index, 1) if level is None else Factor(self.index, 0, level)
            )
            is_reversed = column is not None and self.model.headline.coefficients[column] * effect.standardised < 0
            if is_reversed and self._is_varying:
                yield self._describe(name)

    @cached_property
    def linked_names(self) -> list[str]:
        """The variables that cannot be held constant while the feature changes, and that its effect excludes."""
        model, names = self.model, list(self._names_with_same_source)
        if self.variable.levels is None and model.headline_name not in model.penalised:
            columns = set(model.features.get_columns(self.index))
            for column, sources in self.diagnostics.alias_sources.items():
                [factor, *other_factors] = model.spec.terms[column]
                if factor.power and not other_factors and column not in columns and not columns.isdisjoint(sources):
                    names.append(model.variables[factor.variable].name)
        return list(dict.fromkeys(names))

    @cached_property
    def _names_with_same_source(self) -> list[str]:
        sources, included = self.variable.input_formats.keys(), {self.index, *self._included_variables}
        variables = enumerate(self.model.spec.variables)
        return [
            other.name for index, other in variables if index not in included and sources & other.input_formats.keys()
        ]

    @cached_property
    def _all_effects(self) -> dict[str, Effect]:
        effects = self.results.stated_effects.items()
        return {name: effect for name, effect in effects if effect.feature == self.variable.name}

    @cached_property
    def _effects(self) -> dict[str, Effect]:
        """The effects to describe, strongest first. Rare levels of a large table are omitted unless in focus."""
        effects, min_size = self._all_effects, 1e-12 if self.model.is_exact else 0  # below that is rounding error
        names = [name for name, effect in effects.items() if abs(effect.standardised) > min_size or self._is_varying]
        if not self.is_focused and self.model.ols.row_count > _MAX_SMALL_TABLE_ROWS:
            names = [name for name in names if not self._is_rare(name)]
        ranks = {name: rank for rank, name in enumerate(self.diagnostics.ranking.effects)}
        names.sort(key=lambda name: ranks.get(name, len(ranks)))
        return {name: effects[name] for name in (names if self.is_focused else names[:_MAX_LEVELS])}

    @cached_property
    def _turning_points(self) -> list[TurningPoint] | None:
        """None unless the fitted curve is non-linear."""
        terms = (self.model.spec.terms[column] for column in self.model.features.get_columns(self.index))
        is_curved = any(factor.variable == self.index and factor.is_curved for term in terms for factor in term)
        if self.model.is_binary(self.index) or not (is_curved or self._included_variables):
            return None
        return PartialDependence(self.model, self.index, []).find_turning_points(_MAX_TURNING_POINTS + 1)

    @cached_property
    def _moderators(self) -> list[int]:
        return find_interacting_features(self.model, self.index)

    @cached_property
    def _interactions(self) -> list[tuple[int, Interaction]]:
        """Each moderator with its interaction, by ascending p-value. Only least squares has a test."""
        if self.model.headline_name != "ols":
            return [(index, Interaction(math.nan, {})) for index in self._moderators]
        covariance = self.diagnostics.stated_covariance
        interactions = [(index, compute_interaction(covariance, self.index, index)) for index in self._moderators]
        return sorted(interactions, key=lambda pair: np.nan_to_num(pair[1].p_value, nan=_INTERACTION_ALPHA))

    @property
    def _has_other_inputs(self) -> bool:
        """Whether the effect involves another column, through an interaction or a derived variable."""
        return bool(self._moderators) or any(
            index not in self.model.features.parents for index in self._included_variables
        )

    @property
    def _is_varying(self) -> bool:
        """Whether the effect differs between rows."""
        return self._has_other_inputs or self._turning_points is not None

    @cached_property
    def _step(self) -> tuple[str, float]:
        """A round increase of the feature, of the order of its standard deviation: as text, and as modelled."""
        variable = self.variable
        if variable.levels or self.model.is_binary(self.index):
            return "", 1
        if variable.log:
            return f"10% more {variable.name}", math.log(1.1)
        if variable.reading.kind in ("date", "hours"):
            days_per_value = 1 if variable.is_date else 1 / 24
            minimum, maximum = self.model.get_range(self.index)
            units = (unit for unit, days in _DAYS_BY_UNIT.items() if 1.5 * days <= (maximum - minimum) * days_per_value)
            unit = next(units, "second")
            return f"Each {unit} later in {variable.name}", _DAYS_BY_UNIT.get(unit, 1 / 86_400) / days_per_value
        values = self.model.get_sampled_values(self.index)
        std = float(np.std(values)) if values.size else 0
        has_unit_scale = 0.3 <= std < 30 or (std < 1 and not (values % 1).any())
        step = 1 if has_unit_scale or not std else 10.0 ** math.floor(math.log10(std))
        return f"A rise of {format_number(step)} in {variable.name}", step

    def _is_rare(self, name: str) -> bool:
        """Return whether the level of the effect `name`, or the reference level, has under `MIN_LEVEL_ROWS` rows."""
        level, shares = self.model.contrasts[name].level, self.variable.shares
        if level is None or not shares:
            return False
        return round(self.model.ols.row_count * min(shares[0], shares[level])) < MIN_LEVEL_ROWS

    def _describe(self, name: str) -> str:
        contrast, interactions = self.model.contrasts[name], self._interactions[:_MAX_MODERATORS]
        return join_sentences(
            self._describe_average(name),
            self._describe_curve(),
            *(self._describe_interaction(contrast, *pair) for pair in interactions),
            self._describe_related_variables(),
        )

    def _describe_average(self, name: str) -> str:
        variable, effect = self.variable, self._effects[name]
        interval = effect.per_log or effect
        qualifier = " on average" if self._is_varying else ""
        # A sandwich estimates a level's variance from that level's rows, and underestimates it if they are few.
        is_robust = self.diagnostics.stated_covariance.kind != "classical"
        if is_robust and self._is_rare(name) and math.isfinite(effect.lower):
            interval = interval.replace_fields(lower=math.nan, upper=math.nan)
            qualifier += ", going by too few rows for an interval"
        elif math.isnan(effect.lower) and (clusters := self.diagnostics.clusters) and clusters.withheld_terms:
            qualifier += ", going by too few clusters for an interval"
        change = self._format_change(interval, qualifier)
        if variable.levels:
            return f"Rows whose {variable.name} is {effect.level}, rather than {variable.levels[0]}, go with {change}."
        if self.model.is_binary(self.index):
            return f"Rows whose {variable.name} is yes (1), rather than no (0), go with {change}."
        return f"{self._step[0]} goes with {change}."

    def _format_change(self, interval: Interval, qualifier: str = "", names_target: bool = True) -> str:
        """Return `257 more charges (95% interval 234 to 280)`, or without `names_target`, `257 more (234 to 280)`.

        The change of a log target is in percent, and that of a binary target in percentage points.
        """
        target, unit, subject = self.model.spec.target, "", self.model.spec.target.name
        changes = [self._step[1] * value for value in (interval.estimate, interval.lower, interval.upper)]
        if target.log:
            changes = [100 * math.expm1(min(change, 700)) for change in changes]
        elif self.diagnostics.has_binary_target:
            changes = [100 * change for change in changes]
            unit, subject = " percentage points", f"probability that {describe_event(self.model)}"
        estimate, lower, upper = changes
        has_interval = math.isfinite(upper - lower) and not self.model.is_exact

        def format_change(change: float) -> str:
            margin = 5 * (upper - lower) if has_interval else 0
            return format_number_to_margin(change, margin, 3) + ("%" if target.log else "")

        subject = f" {subject}" if names_target else ""
        label = f"{format_confidence(self.model.confidence)} interval " if names_target else ""
        text = f"{format_change(abs(estimate))}{unit} {'more' if estimate >= 0 else 'less'}{subject}{qualifier}"
        if not has_interval:
            return text
        if lower <= 0 <= upper:
            caveat = ", but the sign is in doubt" if names_target else ""
            return f"{text}{caveat} ({label}{format_change(-lower)} less to {format_change(upper)} more)"
        smaller, larger = sorted([abs(lower), abs(upper)])
        return f"{text} ({label}{format_change(smaller)} to {format_change(larger)})"

    def _describe_curve(self) -> str:
        if (points := self._turning_points) is None:
            return ""
        subject = f"The slope varies: the {'average ' if self._has_other_inputs else ''}fitted curve"
        if not points:
            return f"{subject} bends, but does not turn within the range of the data."
        clauses = (
            f"{'peaks' if point.is_maximum else 'bottoms out'} at about {self._format_value(point.value)}"
            for point in points[:_MAX_TURNING_POINTS]
        )
        ending = ", and turns again after that" if points[_MAX_TURNING_POINTS:] else ""
        return f"{subject} {format_list(clauses)}{ending}."

    def _format_value(self, value: float) -> str:
        """Format a value of the feature to about 1% of its range."""
        minimum, maximum = self.model.get_range(self.index)
        if self.variable.is_date:
            days = round(value) if maximum - minimum > 30 else round(value * 1440) / 1440  # to a day, or a minute
            return self.variable.format_values([days])[0]
        resolution = 10.0 ** (math.floor(math.log10(maximum - minimum)) - 4)  # that of the search for turning points
        text = format_number_to_margin(round(value / resolution) * resolution, maximum - minimum, 3)
        is_year = minimum >= 1000 and maximum < 3000
        return text.replace(",", "") if is_year else text

    def _describe_interaction(self, contrast: Contrast, moderator: int, interaction: Interaction) -> str:
        """Claim a dependence on `moderator` only if the interaction's test is significant."""
        name, p_value = self.model.variables[moderator].name, interaction.p_value
        coefficients = []
        for column, (term, bounds) in interaction.coefficients.items():
            if column in contrast.columns and math.isfinite(bounds.lower):
                estimate, bounds_text = format_estimate(
                    bounds.estimate, bounds.lower, bounds.upper, self.model.confidence
                )
                coefficients.append(f"{term} is {estimate} ({bounds_text})")
        estimates = ""
        if 0 < len(coefficients) <= _MAX_INTERACTION_TERMS and math.isfinite(p_value):
            estimates = f"The interaction term {format_list(coefficients)}."
        if p_value >= _INTERACTION_ALPHA:
            outcome = f"The data do not show that it varies with {name} ({format_p_clause(p_value)})."
            return join_sentences(outcome, "" if len(interaction.coefficients) > 1 else estimates)
        cases: list[str] = []
        for label, value in _list_typical_values(self.model, moderator):
            if interval := compute_conditional_effect(self.diagnostics.stated_covariance, contrast, moderator, value):
                change = self._format_change(interval, names_target=False)
                cases.append(f"{change} where {'it' if cases else name} is {label}")
        claim = f"The model lets it vary with {name}"
        if p_value < _INTERACTION_ALPHA:
            claim = f"The effect of {self.variable.name} depends on {name} ({format_p_clause(p_value)})"
        return join_sentences(f"{claim}: it is {format_list(cases)}." if cases[1:] else f"{claim}.", estimates)

    def _describe_related_variables(self) -> str:
        included = format_list((self.model.variables[index].spline_label for index in self._included_variables), 4)
        inclusion = f"That includes the change in {included}." if self._included_variables else ""
        if not self.linked_names:
            return inclusion
        changes = f"{format_list(self.linked_names, 4)} {'change' if self.linked_names[1:] else 'changes'} with it"
        if not self._names_with_same_source:
            return join_sentences(inclusion, f"Note that {changes}, and cannot be told apart from it.")
        opening = f"{inclusion} Not included:" if inclusion else "That is by its own terms alone:"
        return f"{opening} {changes}, being made from the same data, so read them together."
