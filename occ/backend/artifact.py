"""What the compiler hands to the back end."""

from collections.abc import Sequence
from dataclasses import dataclass

from occ.abi.signature import MemoryPlan, Signature
from occ.backend.modules import KernelModule
from occ.ir.weights import Weight
from occ.targets import TargetArch


@dataclass(frozen=True)
class Artifact:
    modules: Sequence[KernelModule]  # which together define `void @occ_main(ptr)`
    target: TargetArch
    signature: Signature
    plan: MemoryPlan
    weights: Sequence[Weight]  # in the order of `plan.weights`
    name: str  # the prefix of the C symbols
    alternatives: Sequence["Artifact"] = ()  # the same model, compiled for other CPUs
    external_weights: bool = False  # in `<output's name>.weights` rather than inside the output
    calls_outside: bool = False  # may call functions that only the loading program defines
    has_device: bool = False  # its tensors lie on the target's GPU, which `modules` can drive
    generation: bytes = b""  # a language model's tokenizer and settings, as JSON
    precision: str | None = None
    quantize: str | None = None

    @property
    def variants(self) -> list["Artifact"]:
        """This artifact and its alternatives, in the order that a library tries them."""
        return sorted(
            [self, *self.alternatives],
            key=lambda variant: (-variant.target.vector_bytes, -len(variant.target.features)),
        )

    @property
    def all_modules(self) -> list[KernelModule]:
        """Those of every variant, with names that keep them apart."""
        return [
            KernelModule(text, {key: variant_symbol(name, index) for key, name in names.items()})
            for index, variant in enumerate(self.variants)
            for text, names in variant.modules
        ]


def variant_symbol(name: str, variant: int) -> str:
    return f"{name}.v{variant}" if variant else name
