"""Parses MLIR, and finds its entry function."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from occ.errors import OccError
from occ.frontends.common import dialects
from occ.frontends.common.protocol import Text
from occ.ir.linalg import marks
from occ.ir.linalg.locations import line_and_column
from occ.ir.mlir import Module, Operation, PassManager, ir

DIALECTS = (
    "affine arith bufferization builtin cf complex func index linalg math memref ml_program scf"  # noqa: SIM905
    " tensor ub vector".split()
)
MAX_NESTING = 200  # the parser recurses, and would overflow the stack

_BRACKET = re.compile(r'"(?:[^"\\\n]+|\\.)*+"|//.*|([(\[{])|([)\]}])')
_UNKNOWN_DIALECT = re.compile(r"[Dd]ialect [`'\"](\w+)['\"] not found|unregistered dialect")
DIALECT_HINT = "lower it to linalg, tensor, arith, math, scf, affine, memref or vector first"
_PORTABLE_PRODUCER = b"StableHLO_v"
_MAX_SHOWN = 16  # elements of a constant
_NOT_LOWERED = re.compile(r"failed to legalize operation '([^']+)'")
NO_PASS = "is not supported here: upstream's passes do not lower it"


@dataclass(frozen=True)
class Parsed:
    """An MLIR file, as the frontend for its dialect takes it. `path` is for messages."""

    module: Module
    function: Operation  # the entry
    family: str | None  # see `dialects.family_of`
    path: Path


def parse_file(source: Text, entry: str | None) -> Parsed:
    """The entry is `main` by default, or the only public function."""
    module = parse(source.text, source.path)
    function = find_entry(module, source.path, entry)
    return Parsed(module, function, dialects.family_of(module), source.path)


def parse(source: str | bytes, path: Path) -> Module:
    """`source` is text, or bytecode."""
    if isinstance(source, str):
        _check_nesting(source, path)
    source, context = dialects.prepared(source)
    if isinstance(source, bytes) and _PORTABLE_PRODUCER in source[:32]:
        return _deserialize(source, context, path)
    with diagnosing(path):
        return Module.parse(source, context)


def without_weights(module: Module) -> str:
    return module.operation.get_asm(
        large_elements_limit=_MAX_SHOWN, large_resource_limit=0, assume_verified=True
    )


def run_passes(module: Module, passes: str, path: Path) -> None:
    with diagnosing(path):
        PassManager.parse(f"builtin.module({passes})", module.context).run(module.operation)


@contextmanager
def diagnosing(path: Path) -> Iterator[None]:
    try:
        yield
    except ir.MLIRError as error:
        raise diagnosed(error, path) from None


def diagnosed(error: ir.MLIRError, path: Path) -> OccError:
    if not error.error_diagnostics:
        return OccError(f"{path}: {error.message}")
    first = error.error_diagnostics[0]
    place, message = f"{path}{line_and_column(first.location)}", first.message.splitlines()[0]
    if unknown := _UNKNOWN_DIALECT.search(message):
        name = f"the dialect '{unknown[1]}'" if unknown[1] else "this dialect"
        return OccError(f"{place}: occ does not read {name}", DIALECT_HINT)
    if left := _NOT_LOWERED.match(message):
        return OccError(f"{place}: {left[1]} {NO_PASS}")
    return OccError(f"{place}: {message}")


def defined_functions(module: Module) -> dict[str, Operation]:
    return {
        op.attributes["sym_name"].value: op.operation
        for op in module.body.operations
        if op.operation.name == "func.func" and len(op.regions[0].blocks)
    }


def find_entry(module: Module, path: Path, wanted: str | None) -> Operation:
    defined = defined_functions(module)
    public = [n for n, op in defined.items() if marks.text(op.attributes, "sym_visibility") is None]
    if wanted is None and "main" not in defined and len(public) == 1:
        return defined[public[0]]
    if (name := wanted or "main") in defined:
        return defined[name]
    if not defined:
        raise OccError(f"{path}: there is no func.func to compile")
    listed = ", ".join(f"@{other}" for other in public or defined)
    raise OccError(
        f"{path}: there is no @{name}, and the functions are {listed}",
        None if wanted else "--entry NAME",
    )


def _deserialize(artifact: bytes, context: ir.Context, path: Path) -> Module:
    from occ.ir.stablehlo import deserialize

    causes: list[str] = []

    def note(diagnostic: ir.Diagnostic) -> bool:
        causes.append(diagnostic.message)
        return True

    with context.attach_diagnostic_handler(note):
        try:
            return deserialize(artifact, context)
        except ValueError:
            cause = next(iter(causes), "it is damaged").splitlines()[0]
    raise OccError(
        f"{path}: the StableHLO artifact cannot be read: {cause.partition('. If')[0]}",
        "save the module as text, with `mlir_module()`",
    )


def _check_nesting(text: str, path: Path) -> None:
    depth = 0
    for token in _BRACKET.finditer(text):
        depth += bool(token[1]) - bool(token[2])
        if depth > MAX_NESTING:
            line = text.count("\n", 0, token.start()) + 1
            raise OccError(f"{path}:{line}: brackets are nested more than {MAX_NESTING} deep")
