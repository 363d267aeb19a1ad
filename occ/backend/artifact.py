"""What the compiler hands to the back end."""

from collections.abc import Sequence
from dataclasses import dataclass

from occ.abi.signature import MemoryPlan, Signature
from occ.errors import UsageError
from occ.ir.weights import Weight
from occ.targets import TargetArch


@dataclass(frozen=True)
class Artifact:
    llvm_ir: str  # as MLIR translates it; defines `void @occ_main(ptr)`
    target: TargetArch
    signature: Signature
    plan: MemoryPlan
    weights: Sequence[Weight]  # in the order of `plan.weights`
    name: str  # the prefix of the C symbols
    alternatives: Sequence["Artifact"] = ()  # the same model, compiled for other CPUs
    external_weights: bool = False  # in `<output's name>.weights` rather than inside the output
    calls_outside: bool = False  # may call functions that only the loading program defines

    def __post_init__(self) -> None:
        if not (self.name.isascii() and self.name.isidentifier()):
            raise UsageError(f"the name '{self.name}' is not a C identifier")
        for other in self.alternatives:
            if (other.target.arch, other.target.os) != (self.target.arch, self.target.os):
                raise UsageError(
                    f"one library cannot hold code for both {self.target.spelling} and "
                    f"{other.target.spelling}: their architectures or systems differ"
                )

    @property
    def variants(self) -> list["Artifact"]:
        """This artifact and its alternatives, in the order that a library tries them."""
        return sorted(
            [self, *self.alternatives],
            key=lambda variant: (-variant.target.vector_bytes, -len(variant.target.features)),
        )
