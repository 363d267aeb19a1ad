"""Runs a dylib's own ARM64 code, with the stand-ins behind its dlopen."""

import os
import re
import struct
import tempfile

import numpy as np

from occ.abi.metadata import read_signature
from support.apple.native import FUNCTIONS, LIBRARIES
from support.apple.objc import System
from support.emulators import EmulatedDylib, run_model

_PAGE = 16384


def run_on_emulated_mac(library, inputs, device):
    mac = EmulatedMac(library)
    outputs = run_model(mac, read_signature(library), inputs, f"run_{device}")
    assert not mac.system.leaks()
    return outputs, mac.system


class EmulatedMac(EmulatedDylib):
    DO_NOTHING = (
        *EmulatedDylib.DO_NOTHING,
        *("munmap", "madvise", "pthread_mutex_init", "pthread_mutex_destroy"),
        *("pthread_mutex_lock", "pthread_mutex_unlock"),
    )

    def __init__(self, path):
        super().__init__(path)
        self.cpu.mem_write(self.IMPORTS + 4 * len(self.imports), self.RETURN * len(FUNCTIONS))
        self._found = {x: self.IMPORTS + 4 * k for k, x in enumerate(FUNCTIONS, len(self.imports))}
        self.imports = [*self.imports, *FUNCTIONS]
        self.system, self._files = System(self), {}

    def serve(self, name, *words):
        if name == "objc_msgSend":
            return self._send(*words)
        if name in FUNCTIONS:
            return self.system.call(name, *words)
        own = getattr(self, f"_c_{name.strip('_')}", None)
        return own(*words) if own else super().serve(name, *words)

    def _send(self, receiver, selector, *words):
        registers = iter(words)

        def next_size():  # a large struct is passed by its address
            return self.view(next(registers), 24).view(np.int64).tolist()

        return self.system.send(receiver, selector, registers, next_size)

    def _text(self, address):
        return self.system.text_at(address)

    def _put_text(self, text, address=None):
        return self.put(text.encode() + b"\0", address)

    def _c_dlopen(self, path, *_):
        return 1 + LIBRARIES.index(self._text(path))

    def _c_dlsym(self, library, name, *_):
        prefixes = ("objc_", "sel_"), "MTL", (), "ML"
        assert self._text(name).startswith(prefixes[library - 1])
        return self._found[self._text(name)]

    def _c_mmap(self, address, size, *_):
        return self.allocate(size, _PAGE)

    def _c_getpid(self, *_):
        return os.getpid()

    def _c_geteuid(self, *_):
        return os.geteuid()

    def _c_error(self, *_):
        return self.allocate(4)

    def _c_getenv(self, name, *_):
        value = os.environ.get(self._text(name))
        return value and self._put_text(value)

    def _c_strcpy(self, target, text, *_):
        return self._put_text(self._text(text), target)

    def _c_strchr(self, text, letter, *_):
        place = self._text(text).encode().find(letter % 256)
        return place >= 0 and text + place

    def _c_snprintf(self, target, room, pattern, *_):
        """Apple passes every variadic argument on the stack."""
        stack = self.cpu.reg_read(self.arm.UC_ARM64_REG_SP)
        words = iter(struct.unpack("<8q", self.get(stack, 64)))

        def field(match):
            if match[0] == "%.*s":
                return self.get(*reversed([next(words) % 2**32, next(words)])).decode()
            return {"%s": self._text, "%c": lambda x: chr(x % 256), "%lld": str}[match[0]](
                next(words)
            )

        text = re.sub(r"%[.*l]*\w", field, self._text(pattern))
        self._put_text(text[: room - 1], target)
        return len(text)

    def _c_mkdir(self, path, mode, *_):
        os.makedirs(self._text(path), mode % 2**16, exist_ok=True)

    def _c_mkdtemp(self, pattern, *_):
        folder, name = os.path.split(self._text(pattern))
        made = tempfile.mkdtemp(dir=folder)
        os.rename(made, made := os.path.join(folder, name.replace("XXXXXX", made[-6:])))
        return self._put_text(made, pattern)

    def _c_lstat(self, path, result, *_):
        """In Darwin's layout."""
        if not os.path.lexists(self._text(path)):
            return -1
        found = os.lstat(self._text(path))
        self.put(struct.pack("<4xH10xI", found.st_mode, found.st_uid), result)
        return 0

    def _c_rename(self, old, new, *_):
        os.rename(self._text(old), self._text(new))

    def _c_fopen(self, path, mode, *_):
        self._files[handle := self.allocate(1)] = open(self._text(path), self._text(mode))  # noqa: SIM115
        return handle

    def _c_fwrite(self, data, size, count, handle, *_):
        return self._files[handle].write(self.get(data, size * count)) // size

    def _c_fclose(self, handle, *_):
        self._files.pop(handle).close()
