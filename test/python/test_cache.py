"""The disk cache. Each process is fresh, so it has only the disk to remember by."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.compiled

COMPILE = """
import sys, torch, ssm_kernels
for t in map(int, sys.argv[1:]):
    x = torch.empty(2, t, 8, device="meta")
    ssm_kernels.load("linear_scan", schedule="serial").compile("sm_90a", a=x, x=x)
"""


def compile_in_processes(cache, *lengths_of_each):
    settings = {"SSM_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", COMPILE, *map(str, lengths)],
            env=os.environ | settings,
            stderr=subprocess.PIPE,
            text=True,
        )
        for lengths in lengths_of_each
    ]
    messages = "".join(process.communicate()[1] for process in processes)
    assert not any(process.returncode for process in processes), messages
    return messages


def test_entry_is_shared_reused_and_repaired(tmp_path):
    compile_in_processes(tmp_path, [1], [17])
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    bundle, written = entry.read_bytes(), entry.stat().st_mtime_ns

    compile_in_processes(tmp_path, [128, 2049])
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [entry]
    assert entry.stat().st_mtime_ns == written

    middle = len(bundle) // 2
    entry.write_bytes(bundle[:middle] + bytes([bundle[middle] ^ 1]) + bundle[middle + 1 :])
    compile_in_processes(tmp_path, [5])
    assert entry.read_bytes() == bundle


def test_unwritable_cache_only_warns(tmp_path):
    (tmp_path / "file").touch()
    assert "SSM_CACHE_DIR" in compile_in_processes(tmp_path / "file", [5])
