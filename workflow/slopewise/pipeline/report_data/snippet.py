"""Generates a NumPy script that reproduces least squares, the headline fit and gradient descent.

With `save_cleaned`, the script reads tables/cleaned.csv. Otherwise it embeds the rows of a small table, or the R factor
of a larger one.
"""

import csv
import io
import textwrap
from collections.abc import Iterable

import numpy as np
import polars as pl

from slopewise.design.cleaned_csv import get_part_column_name, write_cleaned_csv
from slopewise.estimators.scaling import scale_terms
from slopewise.inference.fitted_model import FittedModel
from slopewise.linalg.qr import compute_r_factor
from slopewise.pipeline.model_analysis import ModelAnalysis
from slopewise.pipeline.report_data.snippet_fits import generate_descent_code, generate_headline_code
from slopewise.report.sections.working import Snippet
from slopewise.schemas.model_spec import Factor
from slopewise.schemas.variable import Variable
from slopewise.utils.csv_output import escape_csv_formulas

_MAX_EMBEDDED_CELLS = 2_000
_MAX_R_FACTOR_TERMS = 40

_READ_CSV = """\
with open("tables/cleaned.csv", newline="", encoding="utf-8") as file:
    rows = [row for row in csv.DictReader(file) if row[{part!r}] == "train"]
table = {{name: [row[name] for row in rows] for name in rows[0]}}
"""

_BUILD_TERMS = """\
get_labels = lambda name: np.array(table[name])
get_numbers = lambda name: np.array([float(cell) if cell != "" else np.nan for cell in table[name]])

{bases}y = {target}
terms = {{
{terms}
}}
names, X = list(terms), np.column_stack(list(terms.values())).astype(float)
"""

_B_SPLINES = '''\
def evaluate_b_splines(x, knots, degree, order=0):
    """Return the derivative `order` of each B-spline, by the Cox-de Boor recursion."""
    if degree == 0:
        starts = np.flatnonzero(np.diff(knots))
        return np.eye(len(knots) - 1)[starts[np.searchsorted(knots[starts[1:]], x, "right")]]
    widths = knots[degree:] - knots[:-degree]
    lower = evaluate_b_splines(x, knots, degree - 1, max(order - 1, 0)) / np.where(widths, widths, 1)
    if order:
        return degree * (lower[:, :-1] - lower[:, 1:])
    return (x[:, None] - knots[: -degree - 1]) * lower[:, :-1] + (knots[degree + 1 :] - x[:, None]) * lower[:, 1:]

def bs(x, knots, boundary, degree, order=0):
    return evaluate_b_splines(x, np.sort(knots + boundary * (degree + 1)), degree, order)[:, 1:]

'''

_NATURAL_SPLINES = '''\
def ns(x, knots, boundary, degree):
    """Return the combinations of B-splines that are linear at and beyond the boundary knots."""
    clipped = np.clip(x, *boundary)
    basis = bs(clipped, knots, boundary, degree) + (x - clipped)[:, None] * bs(clipped, knots, boundary, degree, 1)
    return basis @ np.linalg.qr(bs(np.array(boundary), knots, boundary, degree, 2).T, "complete")[0][:, 2:]

'''

_APPLY_WEIGHTS = """\
sqrt_weights = np.sqrt(get_numbers({name}))
X, y = X * sqrt_weights[:, None], y * sqrt_weights
"""

_EMBED_R_FACTOR = """\
# The {row_count:,} training rows, reduced to the triangular factor R of [X | y] = QR.
# It has the same sums of squares, and therefore the same fit.
names = {names}
R = [
{rows}
]
R = np.array([[0] * index + row for index, row in enumerate(R)])
X, y = R[:, :-1], R[:, -1]
"""

_SOLVE_OLS = """
# The closed form. Normalising the columns keeps the solver accurate.
retained, ols = {retained}, np.full(len(names), np.nan)
norms = np.linalg.norm(X[:, retained], axis=0)
ols[retained] = np.linalg.lstsq(X[:, retained] / norms, y, rcond=0)[0] / norms

"""

_DROP_ALIASED = """\
columns = {columns}  # descent omits the aliased terms
names, X, ols = [names[index] for index in columns], X[:, columns], ols[columns]
"""

_PRINT_WITH_DESCENT = """
for name, by_descent, exact in zip(names, coefficients, ols):
    print(name, "by descent", by_descent, "and in closed form", exact)
"""

_PRINT_OLS = """\
for name, exact in zip(names, ols):
    print(name, "in closed form", exact)
"""


def build_numpy_snippet(analysis: ModelAnalysis) -> Snippet | None:
    """Return the script, or None if its data is too large to embed."""
    model, descent, reads_csv = analysis.model, analysis.model.descent, analysis.config.report.save_cleaned
    columns = descent.columns if descent else model.ols.retained_columns
    if model.headline_name in model.penalised:  # a penalised fit gives aliased terms a coefficient too
        columns = model.spec.fitted_columns

    code, has_rows = "import numpy as np\n\n", True
    if reads_csv:
        code = f"import csv\n{code}{_READ_CSV.format(part=get_part_column_name(analysis.design))}"
    elif model.split.row_count * (len(model.spec.variables) + 1) <= _MAX_EMBEDDED_CELLS:
        code += _generate_table_code(analysis)
    elif len(columns) <= _MAX_R_FACTOR_TERMS:
        has_rows = False
    else:
        return None
    code += _generate_terms_code(model, columns) if has_rows else _generate_r_factor_code(analysis, columns)

    retained = [columns.index(column) for column in model.ols.retained_columns]
    headline_code = generate_headline_code(analysis, has_rows)
    code += _SOLVE_OLS.format(retained="slice(None)" if len(retained) == len(columns) else retained) + headline_code
    if descent and columns != descent.columns:
        code += _DROP_ALIASED.format(columns=[columns.index(column) for column in descent.columns])
    code += generate_descent_code(analysis, descent, has_rows) + _PRINT_WITH_DESCENT if descent else _PRINT_OLS
    return Snippet(code, bool(headline_code) or model.headline_name in ("ols", "gd"), has_rows, reads_csv)


def _format_literal(text: str) -> str:
    """Return the Python literal of `text` as cleaned.csv stores it."""
    return repr(escape_csv_formulas(pl.Series([text]))[0])


def _generate_number_code(variable: Variable) -> str:
    code = f"get_numbers({_format_literal(variable.name)})"
    code = f"np.log({code})" if variable.log else code
    return code if variable.fill is None else f"np.nan_to_num({code}, nan={variable.fill!r})"


def _generate_indicator_code(variable: Variable, level: int | None) -> str:
    """Return a test for the level at index `level`, or for a missing value if that is None."""
    label = "" if variable.levels is None or level is None else variable.levels[level]
    return f"(get_labels({_format_literal(variable.name)}) == {_format_literal(label)})"


def _generate_spline_code(variables: Iterable[Variable]) -> str:
    """Return code that defines `bases`, the matrix of each spline by its label."""
    splines = [(variable, variable.spline) for variable in variables if variable.spline]
    entries = "".join(
        f"    {variable.spline_label!r}: {spline.kind}({_generate_number_code(variable)}, {list(spline.knots)}, "
        f"{list(spline.boundary_knots)}, {spline.degree}),\n"
        for variable, spline in splines
    )
    has_natural = any(spline.kind == "ns" for _, spline in splines)
    return f"{_B_SPLINES}{_NATURAL_SPLINES if has_natural else ''}bases = {{\n{entries}}}\n" if splines else ""


def _generate_terms_code(model: FittedModel, columns: list[int]) -> str:
    """Return code that computes `names`, X and y from `table`, a dictionary of columns."""
    spec, target = model.spec, model.spec.target

    def generate_factor_code(factor: Factor) -> str:
        variable = spec.variables[factor.variable]
        if factor.basis:
            return f"bases[{variable.spline_label!r}][:, {factor.basis - 1}]"
        if not factor.power:
            return _generate_indicator_code(variable, factor.level)
        return _generate_number_code(variable) + (f" ** {factor.power}" if factor.power > 1 else "")

    products = {column: " * ".join(map(generate_factor_code, spec.terms[column])) for column in columns}
    code = _BUILD_TERMS.format(
        bases=_generate_spline_code(spec.variables),
        target=f"{_generate_indicator_code(target, 1)}.astype(float)"
        if target.levels
        else _generate_number_code(target),
        terms="\n".join(f"    {spec.names[column]!r}: {products[column] or 'np.ones(len(y))'}," for column in columns),
    )
    return code + _APPLY_WEIGHTS.format(name=_format_literal(model.weight.name)) if model.weight else code


def _format_list_literal(prefix: str, items: Iterable[str]) -> str:
    """Return an indented list that wraps only between items. NUL protects the spaces within items from `textwrap`."""
    text = " ".join(f"{item.replace(' ', chr(0))}," for item in items)
    lines = textwrap.wrap(text, 96, break_long_words=False, break_on_hyphens=False)
    return f"    {prefix}[" + "\n        ".join(lines).replace(chr(0), " ").removesuffix(",") + "],"


def _generate_table_code(analysis: ModelAnalysis) -> str:
    """Return code that defines `table` as the training rows, with exactly the cells that cleaned.csv would have."""
    buffer, spec = io.BytesIO(), analysis.model.spec
    write_cleaned_csv(analysis.design, buffer)
    header, *rows = csv.reader(io.StringIO(buffer.getvalue().decode(), newline=""))
    columns = zip(*(row for row in rows if row[-1] == "train"), strict=True)
    text_columns = {_format_literal(item.name) for item in (*spec.variables, spec.target) if item.levels is not None}
    lines = [
        _format_list_literal(f"{name}: ", (cell if cell and name not in text_columns else repr(cell) for cell in cells))
        for name, cells in zip(map(repr, header[:-1]), columns, strict=False)
    ]
    return "\n".join(["table = {  # the training rows, as cleaned", *lines, "}\n"])


def _generate_r_factor_code(analysis: ModelAnalysis, columns: list[int]) -> str:
    model = analysis.model
    terms = scale_terms(analysis.training, model.problem, columns, "none")
    r_factor = compute_r_factor(np.column_stack([terms.matrix, terms.target]))
    return _EMBED_R_FACTOR.format(
        row_count=model.ols.row_count,
        names=[model.spec.names[column] for column in columns],
        rows="\n".join(_format_list_literal("", map(repr, row[index:].tolist())) for index, row in enumerate(r_factor)),
    )
