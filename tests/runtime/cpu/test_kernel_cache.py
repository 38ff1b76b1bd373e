"""What the cache of kernels trusts, and what its key covers. No kernel is compiled here."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from llvmlite import binding, ir
from projects import ROOT

from generated._runtime import kernel_cache
from generated._runtime.cpu.jit import cache
from generated._runtime.cpu.llvm import control
from generated._runtime.cpu.machine import describe
from generated._runtime.cpu.routines import launcher
from opgen.runtime import kernel_cache as original_cache

posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")
STRANGER = 54321


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """A stored file. A private one stands in for the package's source."""
    (tmp_path / "source.py").touch(0o644)
    monkeypatch.setattr(kernel_cache, "__file__", str(tmp_path / "source.py"))
    monkeypatch.setattr(kernel_cache, "folders", lambda: [tmp_path / "opgen", tmp_path / "second"])
    assert kernel_cache.cached("key", lambda: b"code") == kernel_cache.load("key") == b"code"
    return tmp_path / "opgen" / "key.kernel"


@posix
@pytest.mark.parametrize("mode", [0o775, 0o757, 0o1777], ids=oct)
@pytest.mark.parametrize("part", ["file", "folder"])
def test_what_others_can_write_to_is_passed_over(entry, part, mode):
    (entry if part == "file" else entry.parent).chmod(mode)
    assert kernel_cache.cached("key", lambda: b"anew") == kernel_cache.load("key") == b"anew"


@posix
def test_a_group_that_can_change_the_package_may_share_its_cache(entry):
    for path in (entry, entry.parent, Path(kernel_cache.__file__)):
        path.chmod(0o775)
    assert kernel_cache.load("key") == b"code"


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root gives files away")
@pytest.mark.parametrize("part", ["file", "folder"])
def test_only_root_and_the_packages_owner_may_supply_a_cache(entry, part, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: STRANGER + 1)
    assert kernel_cache.load("key") == b"code"
    os.chown(entry if part == "file" else entry.parent, STRANGER, -1)
    assert kernel_cache.load("key") is None
    os.chown(kernel_cache.__file__, STRANGER, -1)
    assert kernel_cache.load("key") == b"code"


@posix
@pytest.mark.parametrize("umask", [0, 0o002, 0o077], ids=oct)
def test_our_own_entries_are_trusted_under_any_umask(entry, umask):
    shutil.rmtree(entry.parent)
    before = os.umask(umask)
    try:
        kernel_cache.cached("key", lambda: b"anew")
    finally:
        os.umask(before)
    assert kernel_cache.load("key") == b"anew"
    assert list(entry.parent.iterdir()) == [entry]


def test_a_folder_that_refuses_a_file_is_tried_once(entry, monkeypatch):
    refused, create = [], os.open

    def refusing(path, *arguments):
        if Path(path).parent != entry.parent:
            return create(path, *arguments)
        refused.append(path)
        assert len(refused) == 1
        raise PermissionError(path)

    monkeypatch.setattr(os, "open", refusing)
    assert kernel_cache.writable_folder().name == "second"
    assert refused


def test_the_key_covers_sources_at_any_depth(tmp_path, monkeypatch):
    runtime = shutil.copytree(ROOT / "generated/_runtime", tmp_path / "_runtime")
    monkeypatch.setattr(cache, "_RUNTIME", runtime)
    keys = [cache._environment()]
    (runtime / "cpu/math/deeper").mkdir()
    for text in ("ONE = 1\n", "ONE = 2\n"):
        (runtime / "cpu/math/deeper/moved.py").write_text(text)
        keys.append(cache._environment())
    assert keys[0] == cache._ENVIRONMENT
    assert len(set(keys)) == 3


def test_a_package_shares_the_kernels_of_opgen_itself():
    from opgen.runtime.cpu.jit import cache as original

    assert original.key_of("kernel") == cache.key_of("kernel")


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (cache.machinery, "EXTENSION_SUFFIXES", [".cpython-314t-x86_64-linux-gnu.so"]),
        (sys, "maxsize", 2**31 - 1),
        (cache, "_get_ndarray_c_version", lambda: 0x3000000),
    ],
    ids=["free threading", "pointers", "numpy"],
)
def test_the_key_covers_the_layout_of_objects(owner, name, value, monkeypatch):
    monkeypatch.setattr(owner, name, value)
    assert cache._environment() != cache._ENVIRONMENT


def test_the_launcher_sets_the_floating_point_mode_on_arm(monkeypatch):
    triple = "aarch64-unknown-linux-gnu"
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple(triple).create_target_machine()
    except RuntimeError:
        pytest.skip("this build of LLVM has no back end for Arm")
    arm = describe("aarch64", "generic", "")
    monkeypatch.setattr(control, "Target", partial(control.Target, machine=arm))
    launcher.define(module := ir.Module())
    assert "msr\tfpcr" in machine.emit_assembly(binding.parse_assembly(str(module))).lower()


def test_the_kernels_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "MOST_BYTES", 16_000)
    for number in range(40):
        kernel_cache.store(str(number), bytes(1000))
        os.utime(tmp_path / "opgen" / f"{number}.kernel", (number, 1e9 + number))
        assert kernel_cache.load("0")
    assert 12_000 < sum(size for _, size in kernel_cache.entries(tmp_path / "opgen")) <= 16_000
    assert kernel_cache.load("39") and not kernel_cache.load("1")


def test_the_command_shows_and_clears_it(project, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(project.root / "kernels"))
    monkeypatch.setattr(original_cache, "folders", lambda *_: [project.root / "kernels" / "opgen"])
    original_cache.store("key", bytes(2**20))
    assert project.opgen("cache").out == "kernels/opgen/: 1 kernel, 1.0 MiB of at most 1024\n"
    assert "removed 1 kernel" in project.opgen("cache", "--clear").out
    assert original_cache.load("key") is None
