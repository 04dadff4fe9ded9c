"""The disk cache."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ssm_kernels

pytestmark = pytest.mark.compiled

KERNEL = Path(__file__).parents[2] / "kernels" / "linear_scan.mlir"
COMPILE = """
import torch, ssm_kernels
x = torch.empty(2, 1, 8, device="meta")
ssm_kernels.load("linear_scan", schedule="serial").compile("sm_90a", a=x, x=x)
"""


@pytest.fixture
def compile_afresh(tmp_path):
    """A file of another name shares nothing in memory, so it has only the disk to go by."""
    names = itertools.count()

    def compile_for(t):
        copy = shutil.copy(KERNEL, tmp_path / f"{next(names)}.mlir")
        x = torch.empty(2, t, 8, device="meta")
        ssm_kernels.load(copy, schedule="serial").compile("sm_90a", a=x, x=x)

    return compile_for


def test_entry_is_shared_reused_and_repaired(tmp_path, monkeypatch, compile_afresh):
    cache = tmp_path / "cache"
    monkeypatch.setenv("SSM_CACHE_DIR", str(cache))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    processes = [subprocess.Popen([sys.executable, "-c", COMPILE]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    (entry,) = (path for path in cache.rglob("*") if path.is_file())
    bundle, written = entry.read_bytes(), entry.stat().st_mtime_ns

    for t in (17, 128, 2049):
        compile_afresh(t)
    assert [path for path in cache.rglob("*") if path.is_file()] == [entry]
    assert entry.stat().st_mtime_ns == written

    middle = len(bundle) // 2
    damaged = bundle[:middle] + bytes([bundle[middle] ^ 1]) + bundle[middle + 1 :]
    entry.write_bytes(damaged)
    compile_afresh(5)
    repaired = entry.read_bytes()
    assert repaired != damaged
    compile_afresh(5)  # A bundle names its file, so compiling again would change it.
    assert entry.read_bytes() == repaired


def test_unwritable_cache_only_warns(tmp_path, monkeypatch, compile_afresh):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SSM_CACHE_DIR", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="SSM_CACHE_DIR"):
        compile_afresh(5)
