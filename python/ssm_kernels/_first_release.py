"""The operators of version 0.1, which the graphs that it saved still call.

Those name a program by a digest of its text and path. So `_first_release.zip` has the texts
that the built-in kernels had then. They are only hashed; today's kernels are what runs.
"""

import functools
import hashlib
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from . import _built_in, _forms, _operators
from ._program import PROGRAMS

_NUMBERS = "Scalar[] numbers"


@functools.cache
def _new_key(key: str) -> str:
    with zipfile.ZipFile(Path(__file__).with_suffix(".zip")) as archive:
        texts = {Path(name).stem: archive.read(name) for name in archive.namelist()}
    for program in PROGRAMS:
        text = texts.get(_built_in.name_of(program.path) or "", program.text)
        for backward in (False, True):
            facts = repr((text, program.path, program.arch, backward))
            if hashlib.sha256(facts.encode()).hexdigest()[:16] == key:
                return program.key.rpartition(":")[0] + (":backward" if backward else ":forward")
    raise RuntimeError(
        "this graph is from ssm_kernels 0.1, which tied it to the path of its kernel; load that"
        " kernel from the same path, or export the graph again"
    )


def _run(
    form: str, read: list[Tensor], written: list[Tensor], numbers: _forms.Numbers
) -> list[Tensor]:
    key, _, rest = form.partition("\n")
    return _operators.run_form(f"{_new_key(key)}\n{rest}", read, written, numbers)


def _define(name: str, schema: str, body: Callable[..., object]) -> None:
    torch.library.define(f"ssm_kernels::{name}", schema)
    torch.library.impl(f"ssm_kernels::{name}", "CompositeImplicitAutograd", body)


_define(
    "call",
    f"(str form, Tensor[] read, {_NUMBERS}) -> Tensor[]",
    lambda form, read, numbers: _run(form, read, [], numbers),
)


@functools.cache
def define_mutating(outputs: int) -> None:
    _define(
        f"call_in_place_{outputs}",
        _operators.mutating_schema(outputs, _NUMBERS),
        lambda *arguments: _forms.unlisted(_run(*arguments)),
    )
