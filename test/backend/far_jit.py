"""Plays an ARM64 host, on which the JIT links a model with the C library gigabytes away.

Usage: far_jit.py TARGET TRIPLE MODEL.onnx INPUTS.npz OUTPUTS.npz

The JIT's linker does the same work on any machine. What it leaves in memory is run in unicorn. This
is a program of its own because the linker aborts the process if it fails.
"""

import ctypes
import json
import os
import re
import sys

import llvmlite.binding as llvm
import numpy as np
import unicorn
from support.emulators import EmulatedProcess, run_model

import occ
from occ.backend import jit
from occ.backend.toolchain import Toolchain
from occ.targets import TargetArch

JIT_NAME = "occ_model"
PAGE = 4096
ADDED_BY_LLVM = "__chkstk_darwin bzero fmodf memcpy memmove memset memset_pattern16"


class Linked(EmulatedProcess):
    """Sees this process's memory, at the same addresses."""

    def __init__(self, engine, imports):
        super().__init__(imports)
        self.address_of = engine.get_function_address
        self.cpu.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._copy_page)

    def _copy_page(self, cpu, access, address, size, value, _):
        for page in {address // PAGE * PAGE, (address + size - 1) // PAGE * PAGE}:
            if not any(start <= page <= end for start, end, _ in cpu.mem_regions()):
                cpu.mem_map(page, PAGE)
                cpu.mem_write(page, ctypes.string_at(page, PAGE))
        return True


def play(target, triple):
    """Returns the names of the C library's functions, in the order of their addresses."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    TargetArch.detect_host = staticmethod(lambda: target)
    llvm.get_process_triple = lambda: triple

    # Mach-O's names begin with an underscore, which LLVM strips only when it runs on a Mac.
    add_symbol = llvm.add_symbol

    def add_either_spelling(name, address):
        add_symbol(name, address)
        if target.os == "macos" and sys.platform != "darwin":
            add_symbol(f"_{name}", address)

    llvm.add_symbol = add_either_spelling
    declared = re.findall(
        r'^declare [^@]*@"?(?:\\01_)?([\w$]+)', Toolchain(target).runtime_ir(), re.M
    )
    imports = sorted({*declared, *ADDED_BY_LLVM.split()})
    for number, name in enumerate(imports):
        llvm.add_symbol(name, Linked.IMPORTS + 4 * number)
    return imports


def main(target, triple, source, inputs, outputs):
    imports = play(TargetArch.named(target), triple)

    def link(model, name, code, threads):
        model._code = code

    jit.JITModel.__init__ = link  # and does not go on to call the code
    model = occ.compile(source)
    process = Linked(model._code.engine, imports)
    assert abs(process.address_of(f"{JIT_NAME}_run") - process.IMPORTS) > 1 << 28
    signature = json.loads(ctypes.string_at(process.call(f"{JIT_NAME}_signature")))
    np.savez(outputs, **run_model(process, signature, np.load(inputs)))
    os._exit(0)  # the engines' destructors would hand the unwinder another machine's tables


if __name__ == "__main__":
    main(*sys.argv[1:])
