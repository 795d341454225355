import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest
from user_kernels import SAXPY, reverse

import wavesmith
from wavesmith import cache as cache_module
from wavesmith import driver
from wavesmith.cli.main import run


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def compiled(cache, text=SAXPY, mcpu="gfx1100", **options):
    """The code, and whether the compiler ran."""
    with mock.patch.object(driver, "compile_module", wraps=driver.compile_module) as spy:
        return wavesmith.compile(text, mcpu, cache=cache, **options), spy.called


def test_a_hit_gives_the_same_code_without_compiling(tmp_path):
    first, first_ran = compiled(wavesmith.Cache(tmp_path))
    second, second_ran = compiled(wavesmith.Cache(tmp_path))
    assert (first_ran, second_ran) == (True, False)
    assert (second.elf, second.assembly) == (first.elf, first.assembly)


def test_the_input_each_option_and_the_compiler_are_in_the_key(tmp_path, monkeypatch):
    cache = wavesmith.Cache(tmp_path)
    changes = {
        "text": reverse(1),
        "mcpu": "gfx942",
        "mattr": "+cumode",
        "opt_level": 0,
        "fp_contract": "off",
        "max_vgprs": 64,
        "min_occupancy": 2,
        "no_spill": True,
        "verify": True,
        "code_object_version": 5,
    }
    compiled(cache)
    assert [name for name in changes if not compiled(cache, **{name: changes[name]})[1]] == []
    monkeypatch.setattr(cache_module, "compiler_identity", lambda: "another")
    assert compiled(cache)[1]


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[:-1], lambda d: d[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss_and_is_mended(tmp_path, damage):
    cache = wavesmith.Cache(tmp_path)
    cache.fetch(("key",), lambda: b"first")
    (entry,) = files(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch(("key",), lambda: b"second") == b"second"
    assert cache.fetch(("key",), lambda: b"third") == b"second"


def test_a_writer_that_is_killed_half_way(tmp_path):
    """The limit on a file's size makes the system kill the writer within its write."""
    program = f"""
import resource, signal, wavesmith
cache = wavesmith.Cache({str(tmp_path)!r})
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
cache.fetch(("key",), lambda: bytes(10000))
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], timeout=60, check=False)
    assert done.returncode == -signal.SIGXFSZ
    (draft,) = files(tmp_path)
    assert draft.stat().st_size == 5000
    os.utime(draft, (0, 0))
    assert wavesmith.Cache(tmp_path, 16 * 4000).fetch(("key",), lambda: b"whole") == b"whole"
    assert [path.suffix for path in files(tmp_path)] == [".entry"]


def fetch_many(cache):
    keys = [number % 100 for number in range(300)]
    return all(cache.fetch((n,), lambda n=n: bytes([n]) * 1000) == bytes([n]) * 1000 for n in keys)


def test_writers_at_once_in_too_little_room(tmp_path):
    cache = wavesmith.Cache(tmp_path, 40_000)
    with ProcessPoolExecutor(3) as pool:
        assert list(pool.map(fetch_many, [cache] * 3)) == [True] * 3
    assert 10_000 < sum(path.stat().st_size for path in files(tmp_path)) <= 40_000


def test_what_is_in_use_stays_and_so_do_other_files(tmp_path):
    cache = wavesmith.Cache(tmp_path, 16 * 2100)
    cache.fetch(("hot",), lambda: b"h" * 1000)
    notes = files(tmp_path)[0].with_name("notes.txt")
    notes.write_text("mine" * 1000)
    for number in range(80):
        for path in files(tmp_path):  # the clock may not tick between two writes
            os.utime(path, (0, 0))
        assert cache.fetch(("hot",), lambda: b"gone") == b"h" * 1000
        cache.fetch((number,), lambda: bytes(1000))
    assert notes.exists()


def test_the_command(tmp_path, capsys):
    source = tmp_path / "k.ll"
    source.write_text(SAXPY)
    command = ["compile", str(source), "--mcpu=gfx942", "-q", "--cache", str(tmp_path / "cache")]
    assert [run(command), run([*command, "-S"]), run(command), run([*command, "-S"])] == [0] * 4
    assert len(files(tmp_path / "cache")) == 2
    assert "saxpy" in wavesmith.load((tmp_path / "k.hsaco").read_bytes()).kernels
    assert "s_endpgm" in (tmp_path / "k.s").read_text()
    assert run([*command[:-1], str(source)]) == 1
    assert "as a cache" in capsys.readouterr().err
