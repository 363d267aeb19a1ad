"""GPU programs against NumPy: emulated on the CPU and on lavapipe, or on a real GPU."""

import ctypes
from functools import cache

import numpy as np
import pytest
from support import air_kernels as cases
from support.air_programs import TARGETS, on_each_target, run_program

import occ

# Vulkan needs a constant workgroup size, and all of a workgroup wherever a wavefront's lanes meet.
NOT_ON_VULKAN = {"mirror", "mixed"}


def names_for(target):
    return [name for name in cases.CASES if target != "vulkan" or name not in NOT_ON_VULKAN]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    @cache
    def on(target):
        text, inputs = cases.program(names := names_for(target)), cases.inputs(names)
        return run_program(text, target, tmp_path_factory.mktemp("all"), lambda f: f.run(inputs))

    return on


@pytest.mark.parametrize(("target", "name"), [(t, name) for t in TARGETS for name in names_for(t)])
def test_kernel(outputs, target, name):
    cases.check(name, outputs(target))


@pytest.mark.parametrize(
    ("name", "message"), [("mirror", "size must be a constant"), ("mixed", "the whole workgroup")]
)
def test_what_vulkan_refuses(name, message, tmp_path):
    with pytest.raises(occ.OccError, match=message):
        run_program(cases.program([name]), "vulkan", tmp_path, None)


@on_each_target
@pytest.mark.parametrize("style", ["threads", "wavefronts"])
def test_matmul(style, target, tmp_path):
    # Small integers, whose sums are exact in any order.
    a, b, c = np.random.default_rng(0).integers(-8, 9, (3, 256, 256)).astype(np.float32)
    text = cases.matmul(style, 256)
    found, after = run_program(text, target, tmp_path, lambda f: (f(a, b, c), c))
    np.testing.assert_array_equal(found, a @ b)
    assert not np.array_equal(after, found)


def test_a_failed_assertion_on_vulkan_is_an_error(tmp_path):
    text = """func.func @f(%y: memref<8xi32>, %n: index) {
      air.launch args(%y=%y, %n=%n) : memref<8xi32>, index {
        air.dma_memcpy_nd (%y[0] [%n] [1], %y[4] [2] [1]) : (memref<8xi32>, memref<8xi32>)
      } return }"""

    def use(model):
        with pytest.raises(occ.OccError, match="an assertion in a kernel has failed"):
            model(np.arange(8, dtype=np.int32), 3)
        return model(np.arange(8, dtype=np.int32), 2).tolist()

    assert run_program(text, "vulkan", tmp_path, use) == [4, 5, 2, 3, 4, 5, 6, 7]


def random_window(rng, count, length):
    """Sizes with `count` elements, and a start and strides that reach each element at most once."""
    sizes = []
    while count > 1 and len(sizes) < 3:
        sizes.append(int(rng.choice([n for n in range(1, count + 1) if count % n == 0])))
        count //= sizes[-1]
    sizes.append(count)
    strides, reach = [0] * len(sizes), 0
    for axis in rng.permutation(len(sizes)):
        strides[axis] = int((reach + rng.integers(1, 3)) * rng.choice([1, -1]))
        reach += abs(strides[axis]) * (sizes[axis] - 1)
    places = np.tensordot(strides, np.indices(sizes), 1).ravel()
    start = int(rng.integers(length - reach)) - places.min()
    return f"[{start}] {sizes} {strides}", start + places


def test_random_copies(tmp_path):
    rng, length, copies = np.random.default_rng(0), 8192, []
    x = np.arange(length, dtype=np.int32)
    expected, type_ = -x, f"memref<{length}xi32>"
    for count in rng.integers(1, 400, 24):
        (to, written), (from_, read) = (random_window(rng, int(count), length) for _ in range(2))
        copies.append(f"air.dma_memcpy_nd (%y{to}, %x{from_}) : ({type_}, {type_})")
        expected[written] = x[read]
    launch = f"air.launch args(%x=%x, %y=%y) : {type_}, {type_} {{ {' '.join(copies)} }}"
    text = f"func.func @f(%x: {type_}, %y: {type_}) {{ {launch} return }}"
    np.testing.assert_array_equal(run_program(text, "host", tmp_path, lambda f: f(x, -x)), expected)


FAULTS = """\
func.func @faults(%x: memref<8xf32>, %which: index) {
  %c4 = arith.constant 4 : index
  air.launch (%b) in (%n=%c4) args(%x=%x, %which=%which) : memref<8xf32>, index {
    %c8 = arith.constant 8 : index
    air.herd tile (%i) in (%n=%c8) args(%x=%x, %b=%b, %which=%which) : memref<8xf32>, index, index {
      %shared = memref.alloc() : memref<8xf32, 1>
      scf.index_switch %which
      case 0 {
        %value = affine.load %x[%i + %b] : memref<8xf32>
        memref.store %value, %shared[%i] : memref<8xf32, 1>
        scf.yield
      }
      case 1 {
        affine.if affine_set<(i) : (i - 5 >= 0)>(%i) {
          gpu.barrier
          gpu.printf "high\\n"
        }
        scf.yield
      }
      default {
        affine.if affine_set<(i, b) : (i - 3 == 0, b - 1 == 0)>(%i, %b) {
          %half = arith.constant 0.5 : f32
          gpu.printf "thread %ld has %.1f\\n", %i, %half : index, f32
        }
        scf.yield
      }
      gpu.barrier
      %unwritten = memref.load %shared[%i] : memref<8xf32, 1>
      memref.store %unwritten, %x[%i] : memref<8xf32>
    }
  }
  return
}
"""


def test_the_cpu_finds_a_kernels_faults(tmp_path, capfd):
    (tmp_path / "faults.mlir").write_text(FAULTS)
    model, x = occ.compile(tmp_path / "faults.mlir"), np.ones(8, np.float32)
    where = r"in thread \(7, 0, 0\) of workgroup \(1, 0, 0\)"
    with pytest.raises(occ.OccError, match=f"faults.mlir:9:18: out-of-bounds access, {where}"):
        model(x, np.int64(0))
    with pytest.raises(occ.OccError, match=r"wait at different barriers, in thread \(5, 0, 0\)"):
        model(x, np.int64(1))
    assert np.isnan(model(x, np.int64(2))).all()
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "thread 3 has 0.5\n"
