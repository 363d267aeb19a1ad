"""The cache saves work, and nothing that happens to it changes an output."""

import os
import subprocess
from pathlib import Path

import pytest
from support.layer_model import ENVIRONMENT, OCC, assert_right, layer, save_layer
from support.tools import only_in_full_suite

import occ
from occ.backend.cache import Cache, key_of
from occ.backend.toolchain import Toolchain
from occ.driver import lowering


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OCC_CACHE_DIR", str(tmp_path / "cache"))
    return Cache().folder


def built(command, *options):
    command("compile", "layer.onnx", "-q", *options)
    files = [Path("layer.so"), Path("layer.h"), *Path("layer.steps").glob("step*")]
    return {path: path.read_bytes() for path in files}


@only_in_full_suite
def test_the_bytes_are_the_same_in_any_state_of_the_cache(command, folder):
    save_layer()
    expected = built(command, "--no-cache")
    assert not folder.exists()
    assert built(command) == expected
    assert built(command) == expected
    for number, entry in enumerate(sorted(folder.iterdir())):
        data = entry.read_bytes()
        entry.write_bytes([data[:-9], data[:-1] + bytes([data[-1] ^ 1]), b""][number % 3])
    assert built(command) == expected


def test_a_cache_that_cannot_be_written_is_done_without(command, folder):
    folder.parent.write_text("a file is in the way")
    command("compile", save_layer(), "-q")
    assert_right("layer.so")


def test_new_weights_need_no_new_code(command, folder, monkeypatch):
    save_layer(seed=2)
    expected = built(command, "--no-cache")
    command("compile", save_layer(seed=1), "-q")
    monkeypatch.setattr(lowering, "kernel_modules", None)
    save_layer(seed=2)
    assert built(command) == expected
    assert_right("layer.so", seed=2)


def test_the_jit_compiles_a_kernel_once(folder, monkeypatch):
    assert_right(occ.compile(layer(1)))
    monkeypatch.setattr(lowering, "kernel_modules", None)
    monkeypatch.setattr(Toolchain, "clang", None)
    assert_right(occ.compile(layer(2)), seed=2)


@only_in_full_suite
def test_compiles_share_a_cache_that_is_too_small_for_them(command, folder):
    environment = ENVIRONMENT | {"OCC_CACHE_DIR": str(folder.parent), "OCC_CACHE_SIZE": "150K"}
    sources = [save_layer(f"{seed}.onnx", seed) for seed in range(3)]
    compiles = [subprocess.Popen([*OCC, "compile", x, "-q"], env=environment) for x in sources]
    assert [each.wait() for each in compiles] == [0, 0, 0]
    for seed in range(3):
        assert_right(f"{seed}.so", seed)


def test_what_was_used_longest_ago_goes_first(folder, monkeypatch):
    monkeypatch.setenv("OCC_CACHE_SIZE", "100K")
    cache, favourite = Cache(), key_of("favourite")
    cache.put(favourite, b"kept")
    (abandoned := folder / "tmp_of_a_killed_compile").write_bytes(bytes(5000))
    os.utime(abandoned, (0, 0))
    for number in range(1, 40):
        cache.put(key := key_of(str(number)), bytes(10_000))
        os.utime(folder / key, (number, number))
        assert cache.get(favourite) == b"kept"
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 100_000
    assert cache.get(key_of("1")) is None and cache.get(key) and not abandoned.exists()


def test_a_size_that_cannot_be_read_is_bad_usage(command, monkeypatch):
    monkeypatch.setenv("OCC_CACHE_SIZE", "lots")
    assert "OCC_CACHE_SIZE 'lots'" in command("compile", save_layer(), status=2).err
