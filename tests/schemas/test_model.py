"""The change of basis of a `ModelSpec`, and the JSON of a `StoredModel`."""

import io

import numpy as np
import pandas as pd
import pytest

import slopewise
from slopewise.schemas.model import StoredModel

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(5, 1, (60, 3)), columns=["a", "b", "y"]).assign(g=list("pqr") * 20)


def test_basis_changes_convert_between_centred_and_raw_columns():
    spec = slopewise.fit(TABLE, "y ~ poly(a, 3) * b + g * a", descent=False).model.basis
    raw_spec = spec.replace_fields(variables=[variable.replace_fields(centre=0) for variable in spec.variables])
    values = np.array([TABLE.a, TABLE.b, np.arange(60) % 3])
    centred, raw = spec.build_matrix(values)[:, :-1], raw_spec.build_matrix(values)[:, :-1]
    assert not np.allclose(centred, raw)
    np.testing.assert_allclose(centred @ spec.to_centred, raw, atol=1e-9)
    np.testing.assert_allclose(raw @ (spec.to_user @ np.eye(spec.width)), centred, atol=1e-9)
    np.testing.assert_allclose(raw @ spec.to_user.select_rows(range(spec.width)), centred, atol=1e-9)
    np.testing.assert_allclose(spec.to_user_slope_columns(centred), raw - spec.to_centred.constants, atol=1e-9)


@pytest.mark.parametrize("errors", ["classical", {"cluster": "g"}])
def test_streamed_json_equals_that_of_pydantic_and_loads_again(errors):
    model = slopewise.fit(TABLE, "y ~ a + g + I(2 * a)", errors=errors, descent=False).model
    model.write_json(file := io.BytesIO())
    assert file.getvalue().decode() == model.model_dump_json() + "\n"
    assert StoredModel.model_validate_json(file.getvalue()).model_dump_json() == model.model_dump_json()
    with pytest.raises(ValueError, match="list of rows"):
        StoredModel.model_validate(model.model_dump() | {"whitener": [1.0]})
