import pytest
from hypothesis import HealthCheck, settings

from slopewise.design import rows
from slopewise.readers import decoding, source

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Reduce the chunk sizes, so that a few thousand rows use the code path of millions."""
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 8_000)
    monkeypatch.setattr(source, "BLOCK_CELLS", 1_500)
    monkeypatch.setattr(rows, "MAX_BATCH_CELLS", 2_000)
