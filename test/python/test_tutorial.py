"""The tutorial's code is the examples', and its commands work."""

import os
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docs" / "tutorial.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TEXT, re.DOTALL)


@pytest.mark.parametrize(("language", "suffix"), [("mlir", "mlir"), ("python", "py")])
def test_code_is_from_the_examples(language, suffix):
    files = "".join(path.read_text("utf-8") for path in ROOT.glob(f"examples/*.{suffix}"))
    assert blocks(language)
    assert [block for block in blocks(language) if block not in files] == []


@pytest.mark.compiled
@pytest.mark.parametrize(
    "command",
    [pytest.param(each, marks=[pytest.mark.gpu] * ("--bench" in each)) for each in blocks("sh")],
    ids=range(len(blocks("sh"))),
)
def test_command(tmp_path, command):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    tool, *arguments = shlex.split(command)
    program = Path(os.environ["SSM_LIBRARY_DIR"], "..", "bin", tool).resolve()
    finished = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.gradient
def test_layer_learns(capsys):
    runpy.run_path(str(ROOT / "examples" / "gated_rnn.py"), run_name="__main__")
    first, *_, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < first / 5
