"""All sections, by id, in their default order. Each is the `SECTION` of the module that is named after its id."""

from importlib import import_module
from typing import Any

from slopewise.config.report import SECTION_IDS
from slopewise.report.sections.section import Section

SECTIONS: dict[str, Section[Any]] = {name: import_module(f"{__package__}.{name}").SECTION for name in SECTION_IDS}
