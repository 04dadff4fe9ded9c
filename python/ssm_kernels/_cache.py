"""Compiled variants on disk, shared by any number of processes."""

import contextlib
import hashlib
import os
import tempfile
import warnings
from pathlib import Path

_VERSION = "v1"


def entry(*key: object) -> Path:
    """The file that holds, or would hold, the bundle with this key."""
    folder = os.environ.get("SSM_CACHE_DIR") or Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ssm"
    )
    # The compiler reads tuned schedules from there, so new ones need a new compile.
    with contextlib.suppress(OSError):
        key += (Path(folder, "tuning.json").read_bytes(),)
    return Path(folder, _VERSION, hashlib.sha256(repr(key).encode()).hexdigest() + ".bundle")


def store(path: Path, bundle: bytes) -> None:
    """Writes an entry. A reader sees the old file or the new one, never a part."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(bundle)
            draft.replace(path)
    except OSError as error:
        warnings.warn(
            f"compiled kernels are not being cached ({error}); set SSM_CACHE_DIR to a"
            " writable folder",
            stacklevel=1,
        )
