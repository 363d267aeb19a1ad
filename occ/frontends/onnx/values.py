"""What a name in an ONNX graph stands for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from occ.frontends.onnx.element_types import ElementType
from occ.ir.scalar import Tensor


@dataclass(frozen=True)
class Value:
    """A tensor of `type.held`, every element of which is a value of `type`."""

    tensor: Tensor
    type: ElementType

    @property
    def type_name(self) -> str:
        return f"tensor({self.type.name})"


class Container(ABC):
    """A sequence or an optional. Operators receive and return it as it is."""

    @property
    @abstractmethod
    def type_name(self) -> str:
        """As operator schemas spell it, such as `seq(tensor(float))`."""


AnyValue = Value | Container
