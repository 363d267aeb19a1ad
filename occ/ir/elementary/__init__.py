"""The elementary functions, as payloads without branches or tables.

None needs its FMAs to be fused. `FUNCTIONS` has those of float32 that need no float64, for a GPU.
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
