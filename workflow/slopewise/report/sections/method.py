"""The method, inputs, settings and versions."""

from typing import NamedTuple

from slopewise.report.sections.section import Section


class MethodData(NamedTuple):
    term_count: int
    is_refined: bool
    seed: int
    settings_yaml: str


SECTION = Section[MethodData]("method", "Method")
