"""A model's C API, through ctypes."""

import weakref
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_int, c_int64, c_void_p
from functools import partial
from typing import Any

from occ.abi.metadata import Metadata
from occ.errors import OccError, UsageError

_DEVICES = ("cpu", "metal", "ane")


class Api:
    """The functions of one model. `owner` keeps their code in memory."""

    def __init__(
        self,
        address_of: Callable[[str], int],
        metadata: Metadata,
        owner: object,
        device: str | None = None,
    ) -> None:
        def function(name: str, *types: Any) -> Any:
            return CFUNCTYPE(*types)(address_of(f"{metadata.name}_{name}"))

        self.device = _chosen(metadata, device, lambda x: function(f"lacks_{x}", c_char_p)())
        self.metadata = metadata = metadata.on(self.device)
        suffix = f"_{self.device}" * (self.device in metadata.devices)
        self.create = function("create", c_void_p, c_int)
        self._destroy = function("destroy", None, c_void_p)
        self._error = function("error", c_char_p, c_void_p)
        self._owner = owner
        self.generation = function("generation", c_char_p) if metadata.generates else None
        if metadata.driver:
            self.time_launches = function("time_launches", c_int64, c_void_p, c_void_p)
            self.launch_sites = function("launch_sites", c_char_p)
        if metadata.has_entries:
            self._run = function(f"call{suffix}", c_int, c_void_p, c_int, c_void_p, c_void_p)
            self.reset = function("reset", None, c_void_p)
            self.rewind = function("rewind", c_int, c_void_p, c_int64)
        else:
            self._run = function(f"run{suffix}", c_int, c_void_p, c_void_p, c_void_p)

    def runner(self, context: int, entry: int, inputs: int, outputs: int) -> Callable[[], int]:
        """A call with these addresses, which ctypes need not convert each time."""
        number = [c_int(entry)] if self.metadata.has_entries else []
        return partial(self._run, c_void_p(context), *number, c_void_p(inputs), c_void_p(outputs))

    def destroy(self, context: int) -> None:
        self._destroy(context)

    def error(self, context: int | None) -> str:
        return self._error(context).decode(errors="replace")


def _chosen(metadata: Metadata, device: str | None, lack: Callable[[str], bytes | None]) -> str:
    """By default Metal, if it is there. The Neural Engine rounds, and so must be asked for."""
    own = "gpu" if metadata.driver else "cpu"
    present = [own] * metadata.has_cpu + list(metadata.devices)
    if device is None:
        device = "metal" if "metal" in present and not lack("metal") else present[0]
    if device not in _DEVICES and device not in present:
        raise UsageError(f"unknown device '{device}'", ", ".join(_DEVICES))
    if device not in present:
        raise OccError(
            f"the library has no code for the device '{device}', only for {', '.join(present)}",
            f"compile it with --target apple-m1{f':{device}' * (device != 'cpu')}",
        )
    if device in metadata.devices and (reason := lack(device)):
        raise OccError(reason.decode(errors="replace"))
    return device


class Handle:
    """A context of the C runtime, which lives as long as this object."""

    def __init__(self, api: Api, threads: int) -> None:
        self.api, self.address = api, api.create(threads)
        if not self.address:
            raise OccError(api.error(None))
        # Unlike __del__, this holds on to the code even if both are garbage in the same cycle.
        weakref.finalize(self, api.destroy, self.address).atexit = False

    def check(self, status: int) -> None:
        if status:
            raise OccError(self.api.error(self.address))
