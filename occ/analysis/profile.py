"""Builds a model with counters around its kernels, and sets what they count against a roofline."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from occ.analysis.roofline import Roofline, measure_roofline
from occ.backend.cache import Cache
from occ.codegen.common.work import with_sizes
from occ.codegen.cpu.counters import ARITHMETIC, COUNTERS
from occ.driver.build import emit
from occ.driver.isolation import run_isolated
from occ.driver.loading import load_source
from occ.driver.lowering import lower
from occ.driver.pipelines.pipeline import Pipeline
from occ.driver.progress import Listener, reported
from occ.driver.staging import temporary_folder
from occ.errors import UsageError
from occ.frontends.common.protocol import Choices
from occ.ir.program import MODEL
from occ.runtime.library import CPURuntimeExecutor
from occ.runtime.model import Model
from occ.targets import TargetArch

VERSION = 1
FEWEST_RUNS = 5
_LATENCY_SHARE = 0.25  # of the roofline: under it, neither arithmetic nor traffic explains the time


@dataclass(frozen=True)
class Site:
    """A place where a kernel is called."""

    kernel: str
    sources: tuple[str, ...]
    shape: str


@dataclass(frozen=True)
class KernelProfile:
    """The totals of one run."""

    kernel: str
    shape: str
    sources: tuple[str, ...]
    calls: int
    time_ms: float
    share: float
    flops: int
    bytes: int
    intensity: float
    gflops: float
    arithmetic: str
    bound: str
    roofline_share: float
    # On a GPU, and the last two only if its driver tells.
    threads: int | None = None
    workgroup_bytes: int | None = None
    registers: int | None = None
    occupancy: float | None = None


@dataclass(frozen=True)
class Profile:
    version: int
    model: str
    target: str
    inputs: Mapping[str, tuple[int, ...]]
    runs: int
    run_ms: float
    kernel_ms: float
    flops: int
    roofline: Roofline
    kernels: Sequence[KernelProfile]
    driver: str | None = None  # of the GPU


@dataclass(frozen=True)
class CountingModel:
    """Its last output has a row of `COUNTERS` for each site."""

    name: str
    model: Model
    target: TargetArch
    threads: int | None
    sites: Sequence[Site]


def build_counting(
    source: Path,
    host: TargetArch,
    pipeline: Pipeline | None,
    choices: Choices,
    threads: int | None,
    listener: Listener,
) -> CountingModel:
    """Makes a library, as `occ compile` does, so that its code and weights lie as a user's do."""

    def work(listener: Listener) -> list[Site]:
        with reported(listener, "import"):
            loaded = load_source(source, host, pipeline, choices)
        if loaded.program.kind != MODEL:
            raise UsageError(f"{source}: a GPU program has no kernels to count", "occ bench")
        if loaded.program.plan:
            raise UsageError(
                f"{source}: is lowered already, so its kernels cannot be given counters",
                "profile the model, or its step1_linalg.mlir",
            )
        if len(loaded.program.signature.by_entry()) > 1:
            raise UsageError(f"{source}: has several entries, and a profile is of one", "occ bench")
        loaded.program.sites = []
        artifact = lower(loaded, cache := Cache(), listener)
        with reported(listener, "codegen"):
            emit.write_code([artifact], library, None, False, cache)
        return [Site(*site) for site in loaded.program.sites]

    with temporary_folder() as folder:
        library = Path(folder, f"model{host.library_suffix}")
        sites = run_isolated(work, listener, str(source))
        model = CPURuntimeExecutor(library, threads)
    return CountingModel(source.name, model, host, threads, sites)


def profile_model(
    counting: CountingModel,
    inputs: Mapping[str, np.ndarray],
    seconds: float,
    runs: int | None,
    each_call: bool,
) -> Profile:
    times, counters = _count(counting, inputs, seconds, runs)
    counting.model.close()  # or its threads would compete with those that measure the machine
    typical = np.median(counters, axis=0)
    kinds = [kind for kind in ARITHMETIC if typical[:, COUNTERS.index(kind)].any()]
    roofline = measure_roofline(counting.target, counting.threads, kinds)
    sites = sized(counting.sites, counting.model, inputs)
    kernels = judge(sites, typical, roofline, each_call)
    return Profile(
        version=VERSION,
        model=counting.name,
        target=counting.model.target,
        inputs={name: array.shape for name, array in inputs.items()},
        runs=len(times),
        run_ms=float(np.median(times)) * 1e3,
        kernel_ms=sum(kernel.time_ms for kernel in kernels),
        flops=sum(kernel.flops for kernel in kernels),
        roofline=roofline,
        kernels=kernels,
    )


def sized(sites: Sequence[Site], model: Model, inputs: Mapping[str, np.ndarray]) -> list[Site]:
    sizes = model.signature.sizes_in(inputs)
    return [replace(site, shape=with_sizes(site.shape, sizes)) for site in sites]


def judge(
    sites: Sequence[Site], counters: np.ndarray, roofline: Roofline, each_call: bool
) -> list[KernelProfile]:
    """Each kernel with its calls together, slowest first; or else each call, in running order."""
    columns = dict(zip(COUNTERS, counters.T))
    columns |= _least_nanoseconds(columns, roofline)
    groups: dict[int | str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(columns["calls"]).tolist():
        groups[row if each_call else sites[row].kernel].append(row)
    kernels = [
        _summary(
            [sites[row] for row in rows],
            {name: float(column[rows].sum()) for name, column in columns.items()},
            float(columns["nanoseconds"].sum()),
        )
        for rows in groups.values()
    ]
    return kernels if each_call else sorted(kernels, key=lambda kernel: -kernel.time_ms)


def _count(
    counting: CountingModel, inputs: Mapping[str, np.ndarray], seconds: float, runs: int | None
) -> tuple[list[float], list[np.ndarray]]:
    """The time and the counters of each run."""
    arrays = [inputs[spec.name] for spec in counting.model.signature.inputs]
    times: list[float] = []
    counters, context = [], counting.model.context()
    deadline = time.perf_counter() + seconds
    while len(times) < (runs or FEWEST_RUNS) or (not runs and time.perf_counter() < deadline):
        context.reset()
        start = time.perf_counter()
        outputs = context(*arrays)
        times.append(time.perf_counter() - start)
        counters.append(outputs[-1] if isinstance(outputs, tuple) else outputs)
    return times, counters


def _least_nanoseconds(
    columns: Mapping[str, np.ndarray], roofline: Roofline
) -> dict[str, np.ndarray]:
    """What the arithmetic alone of each site would take, and what its traffic alone would.

    Between two reads of a weight come all the other weights, unless the site is in a loop. Other
    data has just been written, so it lies in the nearest cache that holds it.
    """
    calls, weights = np.maximum(columns["calls"], 1), columns["weight_bytes"]
    others = columns["bytes"] - weights
    between_reads = np.where(calls > 1, weights / calls, (weights / calls).sum())
    rate = np.vectorize(roofline.gb_per_second, otypes=[float])
    return {
        "compute": np.sum([columns[k] / peak for k, peak in roofline.peak_gflops.items()], axis=0),
        "memory": weights / rate(between_reads) + others / rate(others / calls),
    }


def _summary(sites: Sequence[Site], sums: Mapping[str, float], total: float) -> KernelProfile:
    nanoseconds, flops = max(sums["nanoseconds"], 1), sum(sums[kind] for kind in ARITHMETIC)
    limit = max(("memory", "compute"), key=lambda name: sums[name])
    roofline_share = sums[limit] / nanoseconds
    return KernelProfile(
        kernel=sites[0].kernel,
        shape=sites[0].shape,
        sources=tuple(dict.fromkeys(source for site in sites for source in site.sources)),
        calls=int(sums["calls"]),
        time_ms=sums["nanoseconds"] / 1e6,
        share=sums["nanoseconds"] / max(total, 1),
        flops=int(flops),
        bytes=int(sums["bytes"]),
        intensity=flops / max(sums["bytes"], 1),
        gflops=flops / nanoseconds,
        arithmetic=max(ARITHMETIC, key=lambda kind: sums[kind]),
        bound=limit if roofline_share >= _LATENCY_SHARE else "latency",
        roofline_share=roofline_share,
    )
