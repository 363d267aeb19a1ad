import importlib.util

import numpy as np
import pytest

import occ

collect_ignore_glob = [] if importlib.util.find_spec("jax") else ["test_*.py"]


@pytest.fixture(scope="session")
def assert_matches():
    """Compares two trees of arrays: types and integers exactly, floats to `tolerance`."""
    import jax

    def compare(found, wanted, tolerance=2e-5):
        assert jax.tree.structure(found) == jax.tree.structure(wanted)
        for (path, a), b in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(wanted)):
            b, name = np.asarray(b), jax.tree_util.keystr(path)
            assert (a.dtype, a.shape) == (b.dtype, b.shape), name
            if a.dtype.kind in "biu":
                np.testing.assert_array_equal(a, b, name)
            else:
                a, b = (x.astype(np.complex128) for x in (a, b))
                np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=name)

    return compare


@pytest.fixture(scope="session")
def both_ways():
    """Runs a table of functions on the same arguments, compiled as one by occ and by XLA."""
    import jax

    def run(table, *arguments):
        def everything(*arguments):
            return {name: function(*arguments) for name, function in table.items()}

        found = occ.compile(everything, arguments, threads=1)(*arguments)
        quickly = {"xla_backend_optimization_level": 0}
        return found, jax.jit(everything, compiler_options=quickly)(*arguments)

    return run
