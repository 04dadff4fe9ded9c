"""The switch that keeps a sequence's bits from depending on the rest of its batch."""

import os
import weakref
from typing import Any

# Any pinned word leaves one schedule for all sizes. This one also fixes where a row is cut.
_SCHEDULE = "segment=16"
_is_on = os.environ.get("SSM_BATCH_INVARIANT", "0") not in ("", "0")


class Remembered(dict[Any, Any]):
    """Prepared calls, which are dropped when the switch moves."""

    def __init__(self) -> None:
        _REMEMBERED[id(self)] = self


_REMEMBERED: weakref.WeakValueDictionary[int, Remembered] = weakref.WeakValueDictionary()


def set_batch_invariant(on: bool) -> None:
    """Whether a sequence must get the same bits alone as in any batch, at some cost in speed.

    It holds for every kernel and thread, and starts as $SSM_BATCH_INVARIANT says. CUDA graphs
    that are already captured keep their code.
    """
    global _is_on
    if not isinstance(on, bool):
        raise TypeError(f"'on' must be a bool, not {type(on).__name__}")
    _is_on = on
    for calls in list(_REMEMBERED.values()):
        calls.clear()


def is_batch_invariant() -> bool:
    """What `set_batch_invariant` last set."""
    return _is_on


def choose(schedule: str | None) -> str | None:
    """The words to compile with. Those that a caller pins have the same effect."""
    words = (schedule or "").split()
    if _is_on and set(words) <= {"exact"}:  # That word pins nothing.
        return " ".join([*words, _SCHEDULE])
    return schedule or None
