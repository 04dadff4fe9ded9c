"""The Python variable that holds a state, so that `S = a * S + x` updates it."""

import sys
from types import FrameType
from typing import Any

from ._graph import is_users


def _holds(value: object, state: object) -> bool:
    items = list(value.values()) if isinstance(value, dict) else value
    return isinstance(items, (list, tuple)) and any(each is state for each in items)


class Variable:
    """A local of a frame, which keeps its last value after the function has returned."""

    def __init__(self, frame: FrameType, name: str) -> None:
        self._frame, self.name = frame, name

    @staticmethod
    def find(state: object) -> "Variable | None":
        """The first variable that holds `state`, in the outermost function that has one.

        There is none if that function keeps it in a list, since any name is then only passing.
        """
        found, frame = None, sys._getframe().f_back
        while frame and frame.f_code is not call_kernel.__code__:
            if is_users(frame) and (names := Variable(frame, "").list_names(state)):
                is_listed = any(_holds(each, state) for each in frame.f_locals.values())
                found = None if is_listed else Variable(frame, names[0])
            frame = frame.f_back
        return found

    def list_names(self, state: object) -> list[str]:
        """The variables of the same function that hold `state`."""
        return [name for name, each in self._frame.f_locals.items() if each is state]

    def read(self, default: object) -> Any:
        return self._frame.f_locals.get(self.name, default)

    def is_same(self, other: "Variable") -> bool:
        return self._frame is other._frame and self.name == other.name


def call_kernel(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls the user's function, in a frame at which the search for variables ends."""
    return function(*args, **kwargs)
