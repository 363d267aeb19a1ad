"""A profile's figures in words, as both the terminal and the page show them."""

from collections.abc import Sequence

from occ.analysis.profile import KernelProfile, Profile

# Each heading, and whether its cells are numbers.
_COLUMNS = (
    {"kernel": False, "shape": False}
    | dict.fromkeys(
        ("calls", "ms", "share", "FLOPs", "bytes", "FLOP/B", "GFLOP/s", "roofline"), True
    )
    | {"bound": False}
)
_GPU_COLUMNS = dict.fromkeys(("threads", "workgroup memory", "registers", "occupancy"), True)


def columns(kernels: Sequence[KernelProfile]) -> dict[str, bool]:
    return _COLUMNS | _GPU_COLUMNS if any(kernel.threads for kernel in kernels) else _COLUMNS


def cells(kernel: KernelProfile) -> list[str]:
    on_gpu = [
        str(kernel.threads),
        f"{scaled(kernel.workgroup_bytes or 0)}B",
        str(kernel.registers or "-"),
        "-" if kernel.occupancy is None else f"{kernel.occupancy:.0%}",
    ]
    return [
        kernel.kernel if kernel.arithmetic == "f32" else f"{kernel.kernel} ({kernel.arithmetic})",
        kernel.shape,
        str(kernel.calls),
        f"{kernel.time_ms:.3f}",
        f"{kernel.share:.1%}",
        scaled(kernel.flops),
        scaled(kernel.bytes),
        f"{kernel.intensity:.1f}",
        f"{kernel.gflops:.1f}",
        f"{kernel.roofline_share:.0%}",
        kernel.bound,
        *(on_gpu if kernel.threads else ()),
    ]


def overview(profile: Profile) -> dict[str, str]:
    roofline = profile.roofline
    shapes = (f"{name} {'x'.join(map(str, s)) or 'scalar'}" for name, s in profile.inputs.items())
    peaks = (f"{kind} {peak:.0f}" for kind, peak in roofline.peak_gflops.items())
    rates = (f"{b.gb_per_second:.0f} over {scaled(b.bytes)}B" for b in roofline.bandwidths)
    return {
        "target": profile.target + ("" if profile.driver else f", threads: {roofline.threads}"),
        "inputs": ", ".join(shapes) or "none",
        "peak": f"GFLOP/s: {', '.join(peaks)}",
        "bandwidth": f"GB/s: {', '.join(rates)}",
        "run": f"{profile.run_ms:.3f} ms, the median of {profile.runs:,};"
        f" {profile.kernel_ms:.3f} ms in kernels; {scaled(profile.flops)}FLOP at"
        f" {profile.flops / profile.run_ms / 1e6:.1f} GFLOP/s",
    }


def scaled(count: float) -> str:
    """Three digits and a decimal prefix."""
    for prefix in ("", "k", "M", "G"):
        if count < 999.5:
            return f"{count:.3g} {prefix}"
        count /= 1000
    return f"{count:,.1f} T"
