"""Random programs that each need a rule of their own; their first lines say which."""

from pathlib import Path

import pytest

from cases import Call
from compare import compare

pytestmark = pytest.mark.compiled

SAVED = sorted(Path(__file__).with_name("Inputs").glob("*.mlir"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_saved_program(harness, tmp_path, path):
    device = "gpu" if harness.on_gpu else "emulator"
    outcome = compare(Call.loads(path.read_text()), tmp_path / "random.mlir", device)
    if path.stem.startswith("refused"):
        assert outcome.kind == "refused"
        assert "must be read and written in order" in outcome.detail
    else:
        assert outcome.kind == "agrees", outcome.detail
