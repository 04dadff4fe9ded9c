"""Recurrences that take a matrix state one step at a time keep it in registers. It needs no GPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.compiled

KERNELS = Path(__file__).parents[2] / "benchmarks" / "kernels"


@pytest.mark.parametrize("kernel", ["gla_scan", "gdn_step"])
@pytest.mark.parametrize(
    ("arch", "types"),
    [("sm_90a", "q=bf16 k=bf16 v=bf16"), ("sm_90a", ""), ("sm_86", "q=bf16 k=bf16 v=bf16")],
    ids=["sm_90a-bf16", "sm_90a-f32", "sm_86-bf16"],
)
def test_no_launch_spills(tmp_path, kernel, arch, types):
    """Step by step. Once raised, they have the code of the built-in kernels."""
    source, text = tmp_path / f"{kernel}.mlir", (KERNELS / f"{kernel}.mlir").read_text()
    text, count = re.subn(r"(?m)(ssm\.recurrence .*|^  \})$", r"\1 {ssm.raise = false}", text)
    assert count == 1
    source.write_text(text)
    tool = Path(os.environ["SSM_LIBRARY_DIR"], "..", "bin", "ssm-compile")
    bindings = [f"-D{word}" for word in ["n=128", "p=128", *types.split()]]
    command = [tool, source, *bindings, "--arch", arch, "--report"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    launches = re.findall(r"(\w+): \d+ threads, .* (\d+) bytes spilled", finished.stdout)
    assert launches, finished.stdout
    assert [(name, spilled) for name, spilled in launches if int(spilled)] == []
