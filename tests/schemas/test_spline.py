"""The polynomial pieces of a spline basis, against SciPy's B-splines."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from slopewise.schemas.spline import Spline


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("degree", [1, 2, 3, 10])
@pytest.mark.parametrize("knots", [(), (4,), (1.5, 4, 4, 9.75)])
def test_basis_and_derivative_equal_scipy_inside_and_outside_the_boundary(knots, degree, order):
    x = np.array([*np.linspace(0, 11, 45), *knots])
    all_knots = np.sort([*knots, *[1, 10] * (degree + 1)])
    expected = BSpline(all_knots, np.eye(len(knots) + degree + 1)[:, 1:], degree)(x, order)
    actual = Spline(kind="bs", degree=degree, knots=knots, boundary_knots=(1, 10)).basis.evaluate(x, order)
    np.testing.assert_allclose(actual.T, expected, rtol=1e-9, atol=1e-9)
