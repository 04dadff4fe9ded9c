"""The code and the commands of the tutorials, the README and the front end's page work."""

import os
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest
import torch

import ssm_kernels
from ssm_kernels import language

ROOT = Path(__file__).parents[2]


def blocks(language, page="docs/dialect-tutorial.md"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_tool(command, folder):
    tool, *arguments = shlex.split(command)
    program = Path(os.environ["SSM_LIBRARY_DIR"], "..", "bin", tool).resolve()
    finished = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.compiled
@pytest.mark.gradient
def test_python_tutorial(harness, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: harness.on_gpu)
    exec("".join(blocks("python", "docs/tutorial.md")), {})
    for command in blocks("sh", "docs/tutorial.md")[-1].splitlines():
        run_tool(command, tmp_path)
    assert (tmp_path / "attention.h").exists()


def test_reference_page_and_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SSM_ARCH", "interpreter")
    scope = {"torch": torch, "Path": Path, "device": "cpu"}
    exec("".join(blocks("python", "docs/recurrences.md")), scope)
    assert torch.allclose(scope["y"], scope["kda"](*scope["inputs"])[:, 19], atol=0.02)
    kernels = [each for each in scope.values() if isinstance(each, language.Kernel)]
    assert len(kernels) > 5
    for kernel in kernels:
        (tmp_path / "kernel.mlir").write_text(kernel.source())
        assert ssm_kernels.load(tmp_path / "kernel.mlir").backward.parameters
    scope.update(zip(["q", "k", "v", "g", "beta"], scope["inputs"], strict=True))
    exec(blocks("python", "README.md")[0], scope)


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
    run_tool(command, tmp_path)


@pytest.mark.gradient
def test_layer_learns(capsys):
    runpy.run_path(str(ROOT / "examples" / "gated_rnn.py"), run_name="__main__")
    first, *_, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < first / 5
