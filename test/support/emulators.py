"""Runs ARM64 libraries on any machine: Linux ones under qemu, and macOS ones in unicorn."""

import io
import math
import mmap
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import unicorn

from occ.abi import binary
from occ.abi.element_types import numpy_dtype
from occ.abi.metadata import read_signature
from support.handmade import run
from support.tools import OVERSUBSCRIBED, tool

ARM_LIBC = "/usr/aarch64-linux-gnu"
# Where qemu models the very CPU, an instruction that it lacks faults.
QEMU_CPUS = {
    "cortex-a72": "cortex-a72",
    "neoverse-n1": "neoverse-n1",
    "neoverse-v1": "max,sve256=on",
}


def run_under_qemu(library, inputs):
    """`library` has the prefix `model`, and its header is beside it."""
    qemu, program = tool("qemu-aarch64"), library.with_name("run_library")
    source, folder = Path(__file__).with_name("run_library.c"), library.parent
    flags = f"-I{folder}", f"-Wl,-rpath,{folder}"
    if not program.exists():
        run("aarch64-linux-gnu-gcc", *flags, source, library, "-o", program)

    signature, request = read_signature(library), b""
    for spec in signature["inputs"]:
        array = inputs[spec["name"]]
        request += np.int64([spec["dtype"], array.ndim, array.nbytes, *array.shape]).tobytes()
        request += array.tobytes()
    dtypes = [numpy_dtype(spec["dtype"]) for spec in signature["outputs"]]
    request += np.int64([dtype.itemsize for dtype in dtypes]).tobytes()
    cpu = QEMU_CPUS.get(signature["target"], "max,sve128=on")
    command = [qemu, "-L", ARM_LIBC, "-cpu", cpu, program]
    reply = io.BytesIO(
        subprocess.check_output(command, input=request, env=os.environ | OVERSUBSCRIBED)
    )

    outputs = {}
    for spec, dtype in zip(signature["outputs"], dtypes):
        shape = np.frombuffer(reply.read(8 * len(spec["shape"])), np.int64).tolist()
        data = reply.read(math.prod(shape) * dtype.itemsize)
        outputs[spec["name"]] = np.frombuffer(data, dtype).reshape(shape)
    return outputs


def run_dylib(library, inputs):
    return run_model(EmulatedDylib(library), read_signature(library), inputs)


def run_model(process, signature, inputs, function="run"):
    tensor, name = struct.Struct("<QiiQ"), signature["name"]
    given = b""
    for spec in signature["inputs"]:
        array = inputs[spec["name"]]
        data, shape = process.put(array.tobytes()), process.put(np.int64(array.shape).tobytes())
        given += tensor.pack(data, spec["dtype"], array.ndim, shape)
    results = process.allocate(tensor.size * len(signature["outputs"]))
    context = process.call(f"{name}_create", 1)
    assert context
    assert process.call(f"{name}_{function}", context, process.put(given), results) % 2**32 == 0

    outputs = {}
    for index, spec in enumerate(signature["outputs"]):
        data, dtype, rank, dims = tensor.unpack(
            process.get(results + index * tensor.size, tensor.size)
        )
        shape, dtype = (
            np.frombuffer(process.get(dims, 8 * rank), np.int64).tolist(),
            numpy_dtype(dtype),
        )
        content = process.get(data, math.prod(shape) * dtype.itemsize)
        outputs[spec["name"]] = np.frombuffer(content, dtype).reshape(shape)
    process.call(f"{name}_destroy", context)
    return outputs


class EmulatedProcess:
    """Runs ARM64 code, and stands in for the C library, whose functions are `imports`."""

    IMPORTS, HEAP, STACK_TOP = 1 << 32, (1 << 32) + (1 << 16), (1 << 32) + (1 << 29)
    RETURN = 0xD65F03C0.to_bytes(4, "little")
    DO_NOTHING = (
        *("free", "_setjmp", "vsnprintf", "sched_yield"),
        *("sysctlbyname", "sched_getaffinity", "__sched_cpucount"),  # which leaves one core
    )

    def __init__(self, imports):
        self.arm = arm = unicorn.arm64_const
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        self.cpu.ctl_set_cpu_model(arm.UC_CPU_ARM64_MAX)
        self.cpu.reg_write(arm.UC_ARM64_REG_CPACR_EL1, 3 << 20)  # turns NEON on
        self.regions = {}
        self.map(self.IMPORTS, self.STACK_TOP - self.IMPORTS)
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self._serve, None, self.IMPORTS, self.HEAP - 1)
        self.free_memory = self.HEAP
        self.imports = imports
        self.cpu.mem_write(self.IMPORTS, self.RETURN * len(imports))

    def map(self, address, size, rights=unicorn.UC_PROT_ALL):
        self.regions[address] = memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
        self.cpu.mem_map_ptr(address, size, rights, memory.ctypes.data)

    def view(self, address, size):
        """The memory itself, which must all be mapped."""
        start = max(start for start in self.regions if start <= address)
        found = self.regions[start][address - start :][:size]
        assert len(found) == size, "memory that is not mapped in one piece"
        return found

    def allocate(self, size, alignment=64):
        address = self.free_memory + -self.free_memory % alignment
        self.free_memory = address + size
        return address

    def put(self, data, address=None):
        address = address or self.allocate(len(data))
        self.cpu.mem_write(address, data)
        return address

    def get(self, address, size):
        return bytes(self.cpu.mem_read(address, size))

    def call(self, name, *arguments):
        for index, value in enumerate(arguments):
            self.cpu.reg_write(self.arm.UC_ARM64_REG_X0 + index, value)
        self.cpu.reg_write(self.arm.UC_ARM64_REG_SP, self.STACK_TOP)
        self.cpu.reg_write(self.arm.UC_ARM64_REG_LR, self.HEAP - 4)
        self.cpu.emu_start(self.address_of(name), self.HEAP - 4)
        return self.cpu.reg_read(self.arm.UC_ARM64_REG_X0)

    def _serve(self, cpu, address, size, _):
        registers = [cpu.reg_read(self.arm.UC_ARM64_REG_X0 + index) for index in range(8)]
        result = self.serve(self.imports[(address - self.IMPORTS) // 4], *registers)
        cpu.reg_write(self.arm.UC_ARM64_REG_X0, (result or 0) % 2**64)

    def serve(self, name, a, b, c, *_):
        cpu, result = self.cpu, 0
        match name:
            case "calloc":
                result = self.allocate(a * b)
            case "malloc":
                result = self.allocate(a)
            case "posix_memalign":
                self.put(struct.pack("<Q", self.allocate(c, b)), a)
            case "memcpy" | "memmove":
                result = self.put(self.get(b, c), a)
            case "memset":
                result = self.put(bytes([b & 0xFF]) * c, a)
            case "memset_pattern16":
                self.put((self.get(b, 16) * (c // 16 + 1))[:c], a)
            case "bzero":
                self.put(bytes(b), a)
            case "strlen":
                result = self.get(a, 1024).index(0)
            case "fmodf":
                registers = self.arm.UC_ARM64_REG_S0, self.arm.UC_ARM64_REG_S1
                operands = np.uint32([*map(cpu.reg_read, registers)]).view(np.float32)
                cpu.reg_write(registers[0], int(np.fmod(*operands).view(np.uint32)))
            case _:
                assert name in self.DO_NOTHING, f"{name} is not emulated"
        return result


class EmulatedDylib(EmulatedProcess):
    """Maps a dylib at its own addresses."""

    def __init__(self, path):
        image = path.read_bytes()
        commands = binary.MachO(io.BytesIO(image)).commands
        command = {kind: at for at, kind in commands.items()}
        table, count, strings = struct.unpack_from("<3I", image, command[0x2] + 8)
        entries = [struct.unpack_from("<I4xQ", image, table + 16 * n) for n in range(count)]
        names = [image[strings + at :].partition(b"\0")[0].decode()[1:] for at, _ in entries]
        super().__init__(names)
        self.address_of = {name: address for name, (_, address) in zip(names, entries)}.get
        (indirect,) = struct.unpack_from("<I", image, command[0xB] + 56)

        for at in (at for at, kind in commands.items() if kind == binary.LC_SEGMENT):
            address, size, offset, stored, _, rights, sections = struct.unpack_from(
                "<4Q3I", image, at + 24
            )
            self.map(address, size + -size % 16384, rights)
            self.cpu.mem_write(address, image[offset : offset + stored])
            for section in range(at + 72, at + 72 + 80 * sections, 80):
                start, length, flags, first = struct.unpack_from("<2Q16x2I", image, section + 32)
                for slot in range(length // 8 if flags & 0xFF in (6, 7) else 0):  # symbol pointers
                    (symbol,) = struct.unpack_from("<I", image, indirect + 4 * (first + slot))
                    if symbol < count and not entries[symbol][1]:
                        stub = struct.pack("<Q", self.IMPORTS + 4 * symbol)
                        self.cpu.mem_write(start + 8 * slot, stub)
