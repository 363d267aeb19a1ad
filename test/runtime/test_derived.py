"""What a model derives from its weights is computed once, for all its contexts."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
from support.kernel_cases import Case, given, weight
from support.tools import context_on

import occ

CASE = Case("t = Tanh (w) y = MatMul (x, t)", x=given(3, 512), w=weight(512, 512))


def place_of(context):
    signature = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    return signature(llvm.address_of_symbol("occ_derived"))(context._handle.address)


def test_contexts_share_it_and_it_outlives_the_first():
    model, inputs = occ.compile(CASE.model()), list(CASE.feeds(0).values())
    for _ in range(2):  # the second time, it has been freed
        contexts = [context_on(model, 1) for _ in range(6)]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda context: context.run(inputs), contexts[:4]))
        while contexts:
            assert CASE.fault(0, results[0]) is None
            for context in contexts:
                np.testing.assert_array_equal(context.run(inputs), results[0])
            assert len(set(map(place_of, contexts))) == 1
            del contexts[0], context


def test_it_is_not_in_the_arena(tmp_path):
    report = occ.CPUCompiler().compile(CASE.model(), tmp_path / "net.so")
    assert (report.derived_bytes, report.arena_bytes) == (512 * 512 * 4, 0)
