"""What this machine is."""

import platform
import sys

from occ.errors import OccError
from occ.targets import tables

_ARCHES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_SYSTEMS = {"linux": "linux", "darwin": "macos"}


def host_arch() -> str | None:
    return _ARCHES.get(platform.machine().lower())


def host_os() -> str | None:
    return _SYSTEMS.get(sys.platform)


def host_spelling() -> str:
    """This machine as a target name: its CPU, its OS and how its features differ from the CPU's."""
    import llvmlite.binding as llvm

    arch, os = host_arch(), host_os()
    if arch is None or os is None:
        raise OccError(
            f"occ cannot generate code for this machine ({platform.machine()}, {sys.platform})",
            "name a target to cross-compile for, such as --target x86-64-v3",
        )
    cpu = llvm.get_host_cpu_name()
    if tables.cpus().get(cpu, {}).get("arch") != arch:
        cpu = "apple-m1" if (arch, os) == ("aarch64", "macos") else tables.BASELINE_CPU[arch]
    try:
        reported = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM has no feature probe on Apple chips, whose names say it all
        reported = {}
    # A hypervisor may mask features off, or name an old CPU and pass newer features through.
    # Removals come last, so that they also remove what depends on them.
    known = [name for name in tables.features(arch) if name in reported]
    added = [f":+{name}" for name in known if reported[name]]
    removed = [f":-{name}" for name in known if not reported[name]]
    return "".join([f"{cpu}:{os}", *added, *removed])
