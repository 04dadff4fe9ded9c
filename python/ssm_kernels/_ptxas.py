"""Which assembler a compile uses."""

import functools
import hashlib
import importlib.metadata
import os
import shutil
import sys
from pathlib import Path


@functools.cache
def _packaged() -> str | None:
    """The one that this package depends on."""
    for package in importlib.metadata.distributions(name="nvidia-cuda-nvcc-cu12"):
        return str(package.locate_file("nvidia/cuda_nvcc/bin/ptxas"))
    return None


def find() -> str | None:
    """Its path. The compiler would look in these folders too, but the cache must know the file."""
    beside = os.path.dirname(os.path.realpath(sys.executable))
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    folders = os.pathsep.join([beside, *filter(None, os.get_exec_path()), toolkit])
    return os.environ.get("SSM_PTXAS") or _packaged() or shutil.which("ptxas", path=folders)


def fingerprint(path: str | None) -> str | None:
    """A digest of that file, or None if there is none, which the compiler then reports."""
    if path is None or not os.path.isfile(path):
        return None
    status = os.stat(path)
    return _digest(os.path.realpath(path), status.st_size, status.st_ctime_ns)


@functools.cache
def _digest(path: str, *stamp: int) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
