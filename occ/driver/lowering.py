"""Takes a program to LLVM modules, or finds those in the cache.

From the lowering to buffers or launches on, no pass reads a weight's values. So when only those
have changed, the rest of the pipeline need not run again.
"""

from dataclasses import astuple, replace
from functools import cache
from pathlib import Path

from occ.abi.signature import MemoryPlan
from occ.backend.artifact import Artifact
from occ.backend.cache import Cache, key_of
from occ.backend.modules import KernelModule, kernel_modules
from occ.backend.toolchain import Toolchain
from occ.driver.dumps.folder import DumpWriter
from occ.driver.loading import Loaded
from occ.driver.pipelines.passes import is_users
from occ.driver.pipelines.pipeline import Position
from occ.driver.progress import Listener, ignore, reported
from occ.driver.stages import run_stages
from occ.errors import OccError
from occ.ir.graph import Graph
from occ.ir.mlir import ir
from occ.ir.program import GPU_PROGRAM, MODEL

_LOWERINGS = ("lower-to-buffers", "lower-to-launches")


def lower(
    loaded: Loaded,
    cache: Cache,
    listener: Listener = ignore,
    dumps: DumpWriter | None = None,
    separately: bool = False,
) -> Artifact:
    """Runs the rest of the pipeline. Passes that are wanted `separately` always run."""
    program, stages = loaded.program, loaded.pipeline.stages
    firsts = [stage.steps[0].name if stage.steps else "" for stage in stages]
    start = Position(next((k for k, name in enumerate(firsts) if name in _LOWERINGS), 0))
    if (
        not (start.stage and cache.limit)
        or start < loaded.position
        or separately
        or any(is_users(step.name) for stage in stages[start.stage :] for step in stage.steps)
        or program.sites == []
    ):
        run_stages(loaded, None, listener, dumps, separately)
        return _artifact(loaded, _modules(loaded, cache, listener))

    run_stages(loaded, stages[start.stage - 1].name, listener, dumps)
    if not isinstance(program.code, Graph):
        program.code = program.graph  # which gives each of the text's own constants a name
    module, weights = program.snapshot()
    settings = stages[start.stage :], program.signature, program.target.spelling
    key = key_of(
        _compiler_identity(), repr(settings), module.operation.get_asm(assume_verified=True)
    )
    later = range(start.stage, len(stages))
    found = cache.get(key)
    has_dumps = not dumps or dumps.remember(cache, key, later, may_recall=bool(found))
    if found and has_dumps:
        plan, program.kernels, origins, modules = found
        program.plan = MemoryPlan(*plan)
        pairs = zip(program.plan.weights, origins)
        program.weights = {name: replace(weights[origin], name=name) for name, origin in pairs}
        return _artifact(loaded, [KernelModule(*each) for each in modules])

    run_stages(replace(loaded, position=start), None, listener, dumps)
    artifact = _artifact(loaded, _modules(loaded, cache, listener))
    names = {weight.origin: name for name, weight in weights.items()}
    origins = [names[weight.origin] for weight in artifact.weights]
    modules = list(map(tuple, artifact.modules))
    cache.put(key, (astuple(artifact.plan), program.kernels, origins, modules))
    return artifact


def _is_emulated(loaded: Loaded) -> bool:
    return any(x.name == "emulate-kernels" for stage in loaded.pipeline.stages for x in stage.steps)


def _modules(loaded: Loaded, cache: Cache, listener: Listener) -> list[KernelModule]:
    program = loaded.program
    if program.plan is None:
        raise OccError("the pipeline never lowered the model to buffers", "--pipeline default")
    with reported(listener, "codegen", "(to LLVM IR)"):
        if program.kind == MODEL and not (program.target.gpu or program.target.uses_ane):
            return kernel_modules(program.module, program.target)
        from occ.backend import gpu_program

        tools = Toolchain(program.target, cache)
        if program.kind == GPU_PROGRAM:
            return [gpu_program.link_program(program, tools)]
        if _is_emulated(loaded):
            return [gpu_program.link_emulated_model(program, tools)]
        return [*kernel_modules(program.module, program.target), gpu_program.device_runtime(tools)]


def _artifact(loaded: Loaded, modules: list[KernelModule]) -> Artifact:
    program = loaded.program
    assert program.plan
    weights = [program.weights[name] for name in program.plan.weights]
    plan = replace(program.plan, on_cpu=(*program.plan.on_cpu, *program.on_cpu))
    parts = modules, program.target, program.signature, plan, weights
    generation = program.generation.load().tobytes() if program.generation else b""
    is_open = program.kind == GPU_PROGRAM
    has_device = (
        not is_open
        and bool(program.target.gpu or program.target.uses_ane)
        and not _is_emulated(loaded)
    )
    return Artifact(
        *parts,
        "occ_model",
        calls_outside=is_open,
        has_device=has_device,
        generation=generation,
        precision=program.precision,
        quantize=program.quantize,
    )


@cache
def _compiler_identity() -> str:
    """Changes with any file of occ or of MLIR's bindings, as ccache's does with the compiler's."""
    files = [Path(ir.__file__), *sorted(Path(__file__).parents[1].rglob("*"))]
    stats = ((path, path.stat()) for path in files if path.suffix in (".py", ".toml", ".c", ".h"))
    return repr([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats])
