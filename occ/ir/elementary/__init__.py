"""The elementary functions of float32, as payloads without branches or tables.

None needs its FMAs to be fused. Those of `VECTORISED` are within 4 ULP, and the others within 8.
"""

from collections.abc import Callable

from occ.ir.elementary import exponentials, hyperbolic, powers, trigonometry
from occ.ir.scalar import Scalar

FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    name: getattr(module, name)
    for module, names in (
        (exponentials, ("exp", "expm1", "log", "log1p", "log2", "tanh", "erf")),
        (hyperbolic, ("sinh", "cosh", "asinh", "acosh", "atanh")),
        (powers, ("powf", "log10")),
        (trigonometry, ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")),
    )
    for name in names
}
# What a CPU takes from here. For the others it calls the C library, which a GPU does not have.
VECTORISED = ("exp", "log", "log2", "tanh", "erf")
