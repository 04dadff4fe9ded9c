"""What a kernel takes and gives."""

import enum
from dataclasses import dataclass

from ._library import library


class Role(enum.Enum):
    INPUT = 0
    OUTPUT = 1
    IN_PLACE = 2
    OPTION = 3
    SCALAR = 4


class Element(enum.Enum):
    FLOAT = 0
    INTEGER = 1
    FLAG = 2


@dataclass(frozen=True)
class Parameter:
    index: int
    role: Role
    element: Element
    axes: tuple[str, ...]

    @property
    def is_buffer(self) -> bool:
        return self.role not in (Role.OPTION, Role.SCALAR)


class Signature:
    """A copy of the signature of an `ssm_kernel`."""

    def __init__(self, kernel: int) -> None:
        self.name: str = library.ssm_kernel_name(kernel).decode()
        self.parameters: dict[str, Parameter] = {}
        for index in range(library.ssm_kernel_parameter_count(kernel)):
            found = library.ssm_kernel_parameter(kernel, index).contents
            axes = tuple(axis.decode() for axis in found.axes[: found.rank])
            parameter = Parameter(index, Role(found.role), Element(found.element), axes)
            self.parameters[found.name.decode()] = parameter
        self.outputs = self._names(Role.OUTPUT)
        self.in_place = self._names(Role.IN_PLACE)
        self.written = self.in_place + self.outputs

    def _names(self, role: Role) -> tuple[str, ...]:
        return tuple(name for name, each in self.parameters.items() if each.role is role)
