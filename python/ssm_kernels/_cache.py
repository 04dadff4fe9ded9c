"""Compiled variants on disk, shared by any number of processes."""

import contextlib
import hashlib
import os
import tempfile
import warnings
from pathlib import Path

_VERSION = "v1"


def _folder() -> Path | None:
    if folder := os.environ.get("SSM_CACHE_DIR"):
        return Path(folder)
    # A container's user may have no home, and then the tilde stays.
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return None if caches == "~/.cache" else Path(caches, "ssm")


def _warn(cause: object) -> None:
    warnings.warn(
        f"compiled kernels are not being cached ({cause}); set SSM_CACHE_DIR to a writable folder",
        stacklevel=1,
    )


def entry(*key: object) -> Path | None:
    """The file that holds, or would hold, the bundle with this key."""
    folder = _folder()
    if folder is None:
        _warn("this user has no home folder")
        return None
    # The compiler reads tuned schedules from there, so new ones need a new compile.
    with contextlib.suppress(OSError):
        key += ((folder / "tuning.json").read_bytes(),)
    return folder / _VERSION / (hashlib.sha256(repr(key).encode()).hexdigest() + ".bundle")


def store(path: Path, bundle: bytes) -> None:
    """Writes an entry. A reader sees the old file or the new one, never a part."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(bundle)
            draft.replace(path)
    except OSError as error:
        _warn(error)
