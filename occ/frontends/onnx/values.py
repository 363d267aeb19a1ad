"""What a name in an ONNX graph stands for."""

from abc import ABC, abstractmethod

from occ.frontends.onnx.element_types import type_name
from occ.ops.builder import Value


class Container(ABC):
    """A sequence or an optional. Operators receive and return it as it is."""

    @property
    @abstractmethod
    def type_name(self) -> str: ...


AnyValue = Value | Container


def schema_type(value: AnyValue) -> str:
    """The value's type as operator schemas spell it, such as `seq(tensor(float))`."""
    return f"tensor({type_name(value.type.code)})" if isinstance(value, Value) else value.type_name
