"""What a name in an ONNX graph stands for."""

from abc import ABC, abstractmethod

from occ.ops.builder import Value


class Container(ABC):
    """A sequence or an optional. Operators receive and return it as it is."""

    @property
    @abstractmethod
    def type_name(self) -> str: ...


AnyValue = Value | Container


def schema_type(value: AnyValue) -> str:
    """The value's type as operator schemas spell it, such as `seq(tensor(float))`."""
    return f"tensor({value.type.name})" if isinstance(value, Value) else value.type_name
