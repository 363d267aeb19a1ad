"""Times each launch of a model on its GPU, and sets it against what that GPU can do."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx.parser

from occ.analysis.bench import time_model
from occ.analysis.profile import FEWEST_RUNS, VERSION, KernelProfile, Profile, Site, judge, sized
from occ.analysis.roofline import Bandwidth, Roofline
from occ.codegen.cpu.counters import COUNTERS
from occ.driver.compiler import CPUCompiler
from occ.runtime.model import Model

_PROBE = """<ir_version: 10, opset_import: ["" : 21]>
probe (float[n, n] x) => (float[n, n] y) {{ y = {} }}"""
_PROBE_SIZES = (256, 512, 1024, 2048, 4096)
_LONG_ENOUGH = 20e6  # nanoseconds


def profile_on_gpu(
    name: str,
    model: Model,
    inputs: Mapping[str, np.ndarray],
    seconds: float,
    runs: int | None,
    each_call: bool,
) -> Profile:
    whole = time_model(model, inputs, seconds / 2, runs, warmup=1)
    sites = [Site(kernel, tuple(sources), shape) for kernel, sources, shape in model.launch_sites()]
    sites = sized(sites, model, inputs)
    timed = _timed_runs(model, inputs, seconds / 2, runs)
    roofline = _measure_roofline(model)
    typical = np.median([_counters(launches, len(sites)) for launches in timed], axis=0)
    # A function may choose between kernels as it runs. Its slowest speaks for it.
    facts = {sites[x["site"]].kernel: x for x in np.sort(timed[-1], order="nanoseconds")}
    kernels = [
        _with_facts(kernel, facts[kernel.kernel])
        for kernel in judge(sites, typical, roofline, each_call)
    ]
    return Profile(
        version=VERSION,
        model=name,
        target=model.target,
        inputs={name: array.shape for name, array in inputs.items()},
        runs=whole.runs,
        run_ms=whole.p50_ms,
        kernel_ms=sum(kernel.time_ms for kernel in kernels),
        flops=sum(kernel.flops for kernel in kernels),
        roofline=roofline,
        kernels=kernels,
        driver=model.metadata.driver,
    )


def _timed_runs(
    model: Model, inputs: Mapping[str, np.ndarray], seconds: float, runs: int | None
) -> list[np.ndarray]:
    """The launches of each run."""
    found: list[np.ndarray] = []
    with model.context() as context:
        context.run(inputs)
        context.timed_launches()
        deadline = time.perf_counter() + seconds
        while len(found) < (runs or FEWEST_RUNS) or (not runs and time.perf_counter() < deadline):
            context.reset()
            context.run(inputs)
            found.append(context.timed_launches())
    return found


def _counters(launches: np.ndarray, sites: int) -> np.ndarray:
    amounts = {"calls": np.ones(len(launches)), "f32": launches["operations"]}
    amounts |= {name: launches[name] for name in ("nanoseconds", "bytes")}
    counters = np.zeros((sites, len(COUNTERS)))
    for name, amount in amounts.items():
        np.add.at(counters[:, COUNTERS.index(name)], launches["site"], amount)
    return counters


def _with_facts(kernel: KernelProfile, launch: np.void) -> KernelProfile:
    most = int(launch["most_resident_threads"])
    return replace(
        kernel,
        threads=int(launch["threads"]),
        workgroup_bytes=int(launch["workgroup_bytes"]),
        registers=int(launch["registers"]) or None,
        occupancy=int(launch["resident_threads"]) / most if most else None,
    )


def _measure_roofline(model: Model) -> Roofline:
    products = _probe(CPUCompiler(model.target, precision=model.metadata.precision), "MatMul(x, x)")
    peak = max(x["operations"] / max(x["nanoseconds"], 1) for x in products)
    copies = _probe(CPUCompiler(model.target), "Neg(x)")
    rates = [Bandwidth(int(x["bytes"]), x["bytes"] / max(x["nanoseconds"], 1)) for x in copies]
    # A small copy is over before the whole GPU has started, which says nothing of its caches.
    best = max(rates, key=lambda each: each.gb_per_second)
    return Roofline(0, {"f32": float(peak)}, [best, *rates[rates.index(best) + 1 :]])


def _probe(compiler: CPUCompiler, node: str) -> Sequence[np.void]:
    """The slowest launch of a good run, at ever larger sizes."""
    found = []
    with compiler.jit(onnx.parser.parse_model(_PROBE.format(node))) as probe:
        for size in _PROBE_SIZES:
            runs = _timed_runs(probe, {"x": np.ones((size, size), np.float32)}, 0, 2)
            slowest = [run[run["nanoseconds"].argmax()] for run in runs]
            found.append(min(slowest, key=lambda launch: launch["nanoseconds"]))
            if found[-1]["nanoseconds"] > _LONG_ENOUGH:
                break
    return found
