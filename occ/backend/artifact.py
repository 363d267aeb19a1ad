"""What the compiler hands to the back end."""

from collections.abc import Sequence
from dataclasses import dataclass

from occ.abi.metadata import Placement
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
    alternatives: Sequence["Artifact"] = ()  # the same model, for other CPUs or a Mac's devices
    external_weights: bool = False  # in `<output's name>.weights` rather than inside the output
    calls_outside: bool = False  # may call functions that only the loading program defines
    has_device: bool = False  # `modules` can drive the target's GPU or Neural Engine
    generation: bytes = b""  # a language model's tokenizer and settings, as JSON
    precision: str | None = None
    quantize: str | None = None

    @property
    def variants(self) -> list["Artifact"]:
        """This artifact and its alternatives, in the order that a library tries them."""
        return sorted(
            [self, *self.alternatives],
            key=lambda x: (
                x.target.device != "cpu",
                -x.target.vector_bytes,
                -len(x.target.features),
            ),
        )

    @property
    def devices(self) -> list[str]:
        """Those of a Mac's that the library has a `run` for."""
        return [x.target.device for x in self.variants if x.target.device != "cpu"]

    @property
    def placement(self) -> Placement:
        nodes = dict.fromkeys(node for _, sources, _ in self.plan.launches for node in sources)
        return Placement(len(self.plan.launches), list(nodes), self.plan.on_cpu)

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
