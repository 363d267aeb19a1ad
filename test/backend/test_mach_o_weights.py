import hashlib
import struct
from dataclasses import replace

import numpy as np
import pytest
from support.handmade import artifact, build

from occ.abi import binary
from occ.backend import mach_o_weights, output
from occ.errors import OccError
from occ.ir.weights import Weight

LC_UUID, LC_CODE_SIGNATURE = 0x1B, 0x1D


def assert_signed(path):
    """Returns the file less its page hashes."""
    image, command = bytearray(path.read_bytes()), commands_of(path)
    directory = struct.unpack_from("<I", image, command[LC_CODE_SIGNATURE] + 8)[0] + 20
    offset, _, _, pages, end, _, _, _, shift = struct.unpack_from(">5I4B", image, directory + 16)
    assert end == directory - 20 and pages == -(-end >> shift)
    for page in range(pages):
        at, content = directory + offset + 32 * page, image[:end][page << shift :][: 1 << shift]
        assert image[at : at + 32] == hashlib.sha256(content).digest()
        image[at : at + 32] = bytes(32)
    return image


def commands_of(path):
    with path.open("rb") as file:
        return {kind: at for at, kind in binary.MachO(file).commands.items()}


def comparable(path):
    """The file less its UUID, the weights' protections and its page hashes."""
    image, command = assert_signed(path), commands_of(path)
    segment = image.index(b"__OCC\0")
    for field in segment + 24, segment + 40:  # zig does not round its sizes up to a page
        size = struct.unpack_from("<Q", image, field)[0]
        struct.pack_into("<Q", image, field, size + -size % 16384)
    for start, size in (command[LC_UUID] + 8, 16), (segment + 48, 8):
        image[start : start + size] = bytes(size)
    return image


@pytest.mark.parametrize("size", [1, 1_000_003])
def test_the_result_is_what_the_linker_would_have_made(tmp_path, monkeypatch, size):
    extra = Weight.of("extra", np.random.default_rng(0).integers(0, 256, size, np.uint8))
    weights, path = [*artifact().weights, extra], tmp_path / "m.dylib"
    appended = comparable(build(path, "apple-m1", weights=weights))

    def through_the_linker(self, path):
        with (self.scratch / "all").open("wb") as file:
            layout = output.write_weights(self.artifact, file)
        self._define_weights(f'.incbin "{self.scratch / "all"}"')
        return replace(layout, header=b"")

    monkeypatch.setattr(output._Build, "_place_weights", through_the_linker)
    assert appended == comparable(build(path, "apple-m1", weights=weights))


def test_weights_past_the_formats_limit_are_refused_unread(tmp_path):
    huge = Weight("huge", np.dtype(np.uint8), (mach_o_weights.MAX_BYTES + 1,), pytest.fail)
    with pytest.raises(OccError, match="--weights external"):
        build(tmp_path / "m.dylib", "apple-m1", weights=[huge])
