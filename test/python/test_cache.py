"""The disk cache."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ssm_kernels
from ssm_kernels import _ptxas

pytestmark = pytest.mark.compiled

KERNEL = Path(__file__).parents[2] / "kernels" / "linear_scan.mlir"
PTXAS = os.path.abspath(_ptxas.find() or "ptxas")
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


def test_full_cache_only_warns_and_keeps_no_part(tmp_path, monkeypatch, compile_afresh):
    def fill(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setenv("SSM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.warns(UserWarning, match="No space left"):
        compile_afresh(5)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_user_without_a_home_only_warns(monkeypatch, compile_afresh):
    for name in ("SSM_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 7)
    with pytest.warns(UserWarning, match="no home"):
        compile_afresh(5)


def wrap_ptxas(path, first):
    """An assembler that runs a shell command before the real one."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\n{first}\nexec "{PTXAS}" "$@"\n')
    path.chmod(0o755)


@pytest.mark.parametrize("found_by", ["SSM_PTXAS", "PATH"])
def test_each_assembler_has_its_own_entries(tmp_path, monkeypatch, compile_afresh, found_by):
    monkeypatch.setenv("SSM_CACHE_DIR", str(tmp_path / "cache"))
    compile_afresh(5)
    ptxas, log = tmp_path / "bin" / "ptxas", tmp_path / "log"
    if found_by == "PATH":
        monkeypatch.delenv("SSM_PTXAS", raising=False)
        monkeypatch.setattr(_ptxas, "_packaged", lambda: None)
        monkeypatch.setenv("PATH", str(ptxas.parent), prepend=os.pathsep)
    else:
        monkeypatch.setenv("SSM_PTXAS", str(ptxas))
    for version, last_run in [("one", "one"), ("two", "two"), ("one", "two")]:
        wrap_ptxas(ptxas, f'echo {version} > "{log}"')
        compile_afresh(5)
        assert log.read_text().strip() == last_run


FORK = """
import faulthandler, os, sys, threading, time, torch, ssm_kernels
kernel, x = ssm_kernels.load("linear_scan", schedule="serial"), torch.ones(1, 3, 1)
def build():
    kernel.compile("sm_80", a=x, x=x)
thread = threading.Thread(target=build)
thread.start()
while thread.is_alive() and not os.path.exists("started"):
    time.sleep(0.01)
assert thread.is_alive()
child = os.fork()
open("forked", "w").close()
if not child:
    faulthandler.dump_traceback_later(120, exit=True)
    build()
    os._exit(kernel(a=x, x=x)["h"].flatten().tolist() != [1, 2, 3])
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


def test_fork_while_another_thread_compiles(tmp_path, monkeypatch):
    wrap_ptxas(tmp_path / "ptxas", "touch started; until [ -e forked ]; do sleep 0.05; done")
    monkeypatch.setenv("SSM_PTXAS", str(tmp_path / "ptxas"))
    monkeypatch.setenv("SSM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SSM_LIBRARY_DIR", str(ssm_kernels._library.PATH.parent))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    subprocess.run([sys.executable, "-c", FORK], cwd=tmp_path, check=True)
