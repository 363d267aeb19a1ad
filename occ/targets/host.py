"""What this machine is."""

import ctypes
import platform
import sys

from occ.errors import OccError
from occ.targets import tables

_ARCHES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_SYSTEMS = {"linux": "linux", "darwin": "macos"}
_AT_HWCAP = {1: 16, 2: 26}
_PR_SVE_GET_VL, _PR_SVE_VL_LEN_MASK = 51, 0xFFFF
_ARCH_PRCTL, _GET_SUPPORTED_STATES, _TILE_STATE = 158, 0x1021, 18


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
    if arch == "x86_64":
        reported = dict(llvm.get_host_cpu_features())
        if reported.get("amx-tile"):
            reported["amx-tile"] = os == "linux" and _linux_offers_tiles()
    else:  # LLVM asks the system for few of ARM's features, and on a Mac for none
        reported = _linux_arm_features(cpu) if os == "linux" else _macos_arm_features()
    # A hypervisor may mask features off, or name an old CPU and pass newer features through.
    # Removals come last, so that they also remove what depends on them.
    known = [name for name in tables.features(arch) if name in reported]
    added = [f":+{name}" for name in known if reported[name]]
    removed = [f":-{name}" for name in known if not reported[name]]
    return "".join([f"{cpu}:{os}", *added, *removed])


def _linux_offers_tiles() -> bool:
    """An old kernel or a sandbox may withhold AMX's registers, although the CPU has them."""
    states = ctypes.c_uint64(0)
    ctypes.CDLL(None).syscall(_ARCH_PRCTL, _GET_SUPPORTED_STATES, ctypes.byref(states))
    return bool(states.value >> _TILE_STATE & 1)


def _linux_arm_features(cpu: str) -> dict[str, bool]:
    """As the runtime will check them. SVE counts only with vectors as long as the CPU's own."""
    libc = ctypes.CDLL(None)
    libc.getauxval.argtypes, libc.getauxval.restype = [ctypes.c_ulong], ctypes.c_ulong
    found = {}
    for name, feature in tables.features("aarch64").items():
        if "hwcap" in feature:
            word, bit = feature["hwcap"]
            found[name] = bool(libc.getauxval(_AT_HWCAP[word]) >> bit & 1)
    if found["sve"]:
        length = max(libc.prctl(_PR_SVE_GET_VL, 0, 0, 0, 0), 0) & _PR_SVE_VL_LEN_MASK
        found["sve"] = length >= tables.cpus()[cpu].get("sve_bytes", 16)
    return found


def _macos_arm_features() -> dict[str, bool]:
    """Those that an M1 lacks. macOS 11 has no keys for the ones that it has."""
    libc, given = ctypes.CDLL(None), tables.cpus()["apple-m1"]["features"]
    found = {}
    for name, feature in tables.features("aarch64").items():
        if name not in tables.with_implied("aarch64", given):
            key, value = f"hw.optional.arm.{feature['sysctl']}".encode(), ctypes.c_int(0)
            size = ctypes.c_size_t(ctypes.sizeof(value))
            libc.sysctlbyname(
                key, ctypes.pointer(value), ctypes.pointer(size), None, ctypes.c_size_t(0)
            )
            found[name] = bool(value.value)
    return found
