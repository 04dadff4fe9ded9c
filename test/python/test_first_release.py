"""What was written against version 0.1 still works: its kernel files, calls and example."""

import inspect
import math
import pkgutil
import re
import runpy
import zipfile
from pathlib import Path

import pytest
import torch

import problems
import reference
import ssm_kernels
from harness import BF16, F32, SIZES, typical

STORED = Path(__file__).parents[1] / "Stored" / "Inputs" / "release-0.1"
ARCHIVE = zipfile.Path(Path(ssm_kernels.__file__).with_name("_first_release.zip"))
KERNELS = sorted(each.name.removesuffix(".mlir") for each in ARCHIVE.iterdir())


def old_kernel(name, folder):
    if name not in KERNELS:
        return ssm_kernels.load(STORED / f"{name}.mlir")
    (folder / "old.mlir").write_bytes((ARCHIVE / f"{name}.mlir").read_bytes())
    return ssm_kernels.load(folder / "old.mlir")


@pytest.mark.parametrize("name", [*KERNELS, *sorted(each.stem for each in STORED.glob("*.mlir"))])
def test_kernel_files_give_right_values(harness, tmp_path, name):
    if name in SIZES:
        arguments = typical(name, BF16, b=1, t=3 if name == "state_update" else 20)
    else:
        arguments = problems.make(name, dict(b=1, t=20, c=8, h=1, n=16, p=16), F32, ["h0"])
    actual = harness.run(old_kernel(name, tmp_path), arguments)
    for output, expected in reference.forward(name, arguments).items():
        expected = reference.unwrapped(output, actual[output], expected)
        assert reference.error(actual[output], expected) <= reference.bound(name, arguments), output


@pytest.mark.parametrize("name", KERNELS)
def test_built_in_kernels_keep_their_arguments(tmp_path, name):
    """A generated C function takes them in order, so none may be added either."""
    old, new = old_kernel(name, tmp_path), ssm_kernels.load(name)
    assert new._program.signature.parameters == old._program.signature.parameters
    if not old._program.signature.in_place:
        assert new.backward.parameters == old.backward.parameters


@pytest.mark.parametrize(
    "line", (STORED / "functions.txt").read_text().splitlines()[1:], ids=lambda x: x.split("(")[0]
)
def test_functions_take_every_old_call(line):
    name, parameters = re.fullmatch(r"([\w.]+)\((.*)\)", line).groups()
    old = inspect.signature(eval(f"lambda {parameters}: None", dict(math=math, torch=torch)))
    new = inspect.signature(pkgutil.resolve_name(name))
    kept = [each.replace(annotation=each.empty) for each in new.parameters.values()]
    by_position = [each for each in old.parameters.values() if each.kind < each.KEYWORD_ONLY]
    if name.endswith("mamba_mimo_forward"):
        # It tells the old `threads, num_stages` by their values, which test_compat.py tries.
        del by_position[-2:]
    assert kept[: len(by_position)] == by_position
    assert all(each in kept for each in old.parameters.values())
    new.bind(**dict.fromkeys(old.parameters))  # No new parameter is required.


@pytest.mark.gradient
def test_the_example_trains(capsys):
    runpy.run_path(str(STORED / "gated_rnn.py"), run_name="__main__")
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", capsys.readouterr().out))
    assert last < first / 4
