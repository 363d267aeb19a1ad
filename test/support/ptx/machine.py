"""Runs all the threads of a launch side by side, and checks their accesses to memory.

Threads move in step wherever they can, so a missing barrier goes unseen: the emulator finds those.
"""

import re
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from support.ptx import warps
from support.ptx.arithmetic import TYPES, compute

_STATEMENT = re.compile(r"(\$\w+):|(?:@(!?)(%\w+)\s+)?([a-z][\w.]*)\s*([^;]*);")
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_DECLARED = re.compile(r"\.(shared|local)\s+\.align (\d+) \.b8\s+(\w+)\[(\d+)\];")
_MEETINGS = {"bar": None, "shfl": 32, "mma": 32}  # how many must be there; None for the workgroup
_DONE = 1 << 30
_U64 = TYPES["u64"]


@dataclass
class Traffic:
    launches: int = 0
    matrix_instructions: int = 0
    bank_conflicts: int = 0  # the worst
    bytes_asked: int = 0  # of global memory
    bytes_fetched: int = 0


@dataclass(frozen=True)
class _Instruction:
    guard: str | None
    is_negated: bool
    name: str
    modifiers: list
    operands: list


@cache
def _parse(ptx):
    text = re.sub(r"//.*", "", ptx)
    places, sizes = {}, {"shared": 0, "local": 0}
    for space, alignment, name, size in _DECLARED.findall(text):
        places[name] = sizes[space] + -sizes[space] % int(alignment)
        sizes[space] = places[name] + int(size)
    body = re.sub(r"(?<=\s)\.(reg|shared|local|pragma)\s[^;]*;", "", text[text.index("\n{") :])
    code = []
    for label, negation, guard, name, operands in _STATEMENT.findall(body):
        if label:
            places[label] = len(code)
            continue
        name, *modifiers = name.split(".")
        code.append(
            _Instruction(guard, bool(negation), name, modifiers, _OPERAND.findall(operands))
        )
    return code, places, sizes


def launch(ptx, grid, block, arguments, memory, traffic):
    """`memory` has the bytes of each allocation, by its address."""
    traffic.launches += 1
    with np.errstate(all="ignore"):
        _Launch(ptx, grid, block, arguments, memory, traffic).run()


def _registers(operand):
    return re.findall(r"[^{},\s]+", operand)


class _Launch:
    def __init__(self, ptx, grid, block, arguments, memory, traffic):
        self.code, self.places, self.sizes = _parse(ptx)
        self.labels = {place for name, place in self.places.items() if name[0] == "$"}
        self.arguments, self.memory, self.traffic = arguments, memory, traffic
        self.threads, self.total = int(np.prod(block)), int(np.prod([*grid, *block]))
        self.everyone = np.arange(self.total)
        names = [f"%{name}.{axis}" for name in ("ctaid", "tid") for axis in "zyx"]
        indices = np.indices([*grid[::-1], *block[::-1]], _U64).reshape(6, -1)
        self.registers = dict(zip(names, indices))
        self.shared = np.full(self.total // self.threads * self.sizes["shared"], 255, np.uint8)
        self.local = np.full(self.total * self.sizes["local"], 255, np.uint8)

    def run(self):
        """Those furthest behind go first, which brings threads together again after a branch."""
        counters = np.zeros(self.total, np.int64)
        while (places := np.unique(counters))[0] != _DONE:
            for place in places[places != _DONE]:
                if len(active := self._ready(counters == place, self.code[place])):
                    break
            else:
                raise AssertionError("threads wait for each other at different places")
            self.active = slice(None) if len(active) == self.total else active
            counters[active] = self._run_from(place)

    def _ready(self, is_there, instruction):
        if instruction.name in _MEETINGS:
            size = _MEETINGS[instruction.name] or self.threads
            is_there = is_there.reshape(-1, size).all(axis=1).repeat(size)
        return np.flatnonzero(is_there)

    def _run_from(self, start):
        """Where the active threads stand next."""
        for place in range(start, len(self.code)):
            each = self.code[place]
            if place > start and (each.name in _MEETINGS or place in self.labels):
                return place
            if each.name in ("bra", "ret"):
                target = self.places[each.operands[0]] if each.operands else _DONE
                is_taken = self._read(each.guard or "1", TYPES["pred"]) != each.is_negated
                return np.where(is_taken, target, place + 1)
            assert not each.guard
            self._execute(each.name, each.modifiers, each.operands)
        return _DONE

    def _execute(self, name, modifiers, operands):
        if name in ("ld", "st"):
            self._access(name, modifiers, operands)
        elif name == "shfl":
            assert (modifiers[1], operands[3]) == ("idx", "31")
            values, lanes = (self._read(x, TYPES["u32"]).reshape(-1, 32) for x in operands[1:3])
            self._write(operands[0], np.take_along_axis(values, lanes % 32, 1).ravel())
        elif name == "mma":
            assert modifiers[2:5] == ["m16n8k16", "row", "col"]
            a, b, c = (
                self._joined(x, TYPES["u32"]).reshape(-1, 32, x.count("%")) for x in operands[1:]
            )
            narrow = TYPES[modifiers[6]]
            sums = warps.multiply_matrices(a.view(narrow), b.view(narrow), c.view(np.float32))
            self._split(operands[0], sums.reshape(-1, 4))
            self.traffic.matrix_instructions += len(sums)
        elif name == "mov" and "{" in "".join(operands):
            whole = TYPES[modifiers[0]]
            part = np.dtype(f"u{whole.itemsize // max(len(_registers(x)) for x in operands)}")
            if operands[0][0] == "{":
                self._split(operands[0], self._read(operands[1], whole)[:, None].view(part))
            else:
                self._write(operands[0], self._joined(operands[1], part).view(whole)[:, 0])
        elif name != "bar":
            self._write(operands[0], compute(name, modifiers, partial(self._source, operands)))

    def _access(self, name, modifiers, operands):
        values, where = operands if name == "ld" else operands[::-1]
        base, _, offset = where.strip("[]").partition("+")
        space, dtype = modifiers[0], TYPES[modifiers[-1]]
        if space == "param":
            word = np.array([self.arguments[int(base.rpartition("_")[2])]])
            return self._write(
                values, word.view(dtype)[int(offset or 0) // dtype.itemsize].repeat(self._count)
            )
        addresses = self._read(base, TYPES["s64"]) + int(offset or 0)
        width = dtype.itemsize * len(_registers(values))
        assert not (addresses % width).any(), f"a misaligned access of {width} bytes"
        self._note_traffic(name, space, addresses, width)
        data = (
            self._joined(values, dtype)
            if name == "st"
            else np.empty((self._count, width // dtype.itemsize), dtype)
        )
        for memory, starts, rows in self._locate(space, addresses, width):
            places = starts[:, None] + np.arange(width)
            if name == "st":
                memory[places] = data.view(np.uint8)[rows]
            else:
                data.view(np.uint8)[rows] = memory[places]
        if name == "ld":
            self._split(values, data)

    def _locate(self, space, addresses, width):
        if space != "global":
            size, owners = self.sizes[space], self.everyone[self.active]
            assert ((addresses >= 0) & (addresses + width <= size)).all(), f"outside {space} memory"
            owners = owners // self.threads if space == "shared" else owners
            return [(getattr(self, space), owners * size + addresses, slice(None))]
        found, lowest, highest = [], addresses.min(), addresses.max()
        for start, memory in self.memory.items():
            if start <= highest and lowest < start + len(memory):
                rows = np.flatnonzero(
                    (addresses >= start) & (addresses + width <= start + len(memory))
                )
                found.append((memory, addresses[rows] - start, rows))
        assert sum(len(rows) for _, _, rows in found) == len(addresses), "outside device memory"
        return found

    def _note_traffic(self, name, space, addresses, width):
        if self.threads % 32:
            return
        all_addresses, is_active = np.zeros(self.total, np.int64), np.zeros(self.total, bool)
        all_addresses[self.active], is_active[self.active] = addresses, True
        by_warp, traffic = (all_addresses.reshape(-1, 32), is_active.reshape(-1, 32)), self.traffic
        if space == "shared":
            traffic.bank_conflicts = max(
                traffic.bank_conflicts, warps.bank_conflicts(*by_warp, width)
            )
        elif (name, space) == ("ld", "global"):
            traffic.bytes_asked += len(addresses) * width
            traffic.bytes_fetched += 32 * warps.sectors_read(*by_warp)

    @property
    def _count(self):
        return len(self.everyone[self.active])

    def _source(self, operands, position, dtype):
        return self._read(operands[position + 1], dtype)

    def _read(self, operand, dtype):
        """A register keeps its bits in 64, extended as its last type would have them."""
        if operand in self.registers:
            bits = self.registers[operand][self.active]
        elif operand[0] == "%":
            bits = np.full(self._count, 0xDEADBEEFDEADBEEF, _U64)
        elif operand in self.places:
            bits = np.full(self._count, self.places[operand], _U64)
        else:
            number = int(re.sub("^0[fd]", "0x", operand).rstrip("U"), 0)
            bits = np.full(self._count, number % 2**64, _U64)
        return bits != 0 if dtype.kind == "b" else bits.astype(f"u{dtype.itemsize}").view(dtype)

    def _write(self, register, values):
        if register not in self.registers:
            self.registers[register] = np.zeros(self.total, _U64)
        is_integer = values.dtype.kind in "biu"
        self.registers[register][self.active] = (
            values if is_integer else values.view(f"u{values.itemsize}")
        )

    def _joined(self, operand, dtype):
        return np.stack([self._read(name, dtype) for name in _registers(operand)], axis=1)

    def _split(self, operand, values):
        for name, column in zip(_registers(operand), values.T, strict=True):
            self._write(name, column)
