import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from user_kernels import SAXPY, reverse

import wavesmith
from wavesmith.batch import run_each
from wavesmith.cli.main import run

SOURCES = [SAXPY, "define void @f() {\n  nonsense\n}", reverse(3)]


def assert_as_one_by_one(results):
    first, failure, last = results
    alone = wavesmith.compile(SAXPY, "gfx1100", opt_level=1)
    assert (first.elf, first.assembly) == (alone.elf, alone.assembly)
    assert (failure.file, failure.line) == ("<source 1>", 2)
    assert last.elf == wavesmith.compile(SOURCES[2], "gfx1100", opt_level=1).elf


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_failure_does_not_lose_the_others(jobs):
    results = wavesmith.compile_many(SOURCES, "gfx1100", jobs=jobs, opt_level=1, progress=True)
    assert_as_one_by_one(results)


def test_a_code_object_can_be_sent_to_another_process():
    code = wavesmith.compile(SAXPY, "gfx942")
    vgprs = code.kernels["saxpy"].vgprs
    sent = pickle.loads(pickle.dumps(code))
    assert (sent.elf, sent.assembly, sent.kernels["saxpy"].vgprs) == (
        code.elf,
        code.assembly,
        vgprs,
    )


def test_on_threads():
    with ThreadPoolExecutor(3) as pool:
        assert_as_one_by_one(wavesmith.compile_many(SOURCES, "gfx1100", executor=pool, opt_level=1))


def test_many_threads_give_the_same_bytes():
    sources = [reverse(count) for count in range(20, 32)] + [SAXPY] * 4
    with ThreadPoolExecutor(8) as pool:
        results = wavesmith.compile_many(sources, "gfx1030", executor=pool)
    assert [code.elf for code in results] == [wavesmith.compile(s, "gfx1030").elf for s in sources]


@pytest.mark.extras
def test_on_a_dask_cluster():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        executor = client.get_executor()
        results = wavesmith.compile_many(SOURCES, "gfx1100", executor=executor, opt_level=1)
        with pytest.raises(wavesmith.Error, match="get_executor"):
            wavesmith.compile_many(SOURCES, "gfx1100", executor=client)
    assert_as_one_by_one(results)


def tenth_or_die(number):
    if number < 0:
        os._exit(1)
    return 10 // number


def test_a_dying_worker_and_a_bug_cost_only_their_own_items():
    died, five, bug, two = run_each(tenth_or_die, [-1, 2, 0, 5], jobs=2)
    assert (five, two) == (5, 2)
    assert "the worker was lost" in died.message
    assert "internal error: ZeroDivisionError" in bug.message


def test_mistakes_in_the_call():
    assert wavesmith.compile_many([], "gfx942") == []
    with pytest.raises(wavesmith.Error, match="a list of texts"):
        wavesmith.compile_many(SAXPY, "gfx942")
    with pytest.raises(TypeError, match="max_vgpr"):
        wavesmith.compile_many([SAXPY], "gfx942", max_vgpr=3)


def test_the_command(tmp_path, capsys):
    paths = [str(tmp_path / f"{name}.ll") for name in "abc"]
    for name, text in zip("abc", SOURCES, strict=True):
        (tmp_path / f"{name}.ll").write_text(text)
    out = tmp_path / "out"
    out.mkdir()
    assert run(["compile", *paths, "--mcpu=gfx942", "-j2", "-o", str(out)]) == 1
    errors = capsys.readouterr().err
    assert f"{paths[1]}:2:" in errors
    assert "1 of 3 files failed" in errors
    kernels = {path.name: list(wavesmith.load(path.read_bytes()).kernels) for path in out.iterdir()}
    assert kernels == {"a.hsaco": ["saxpy"], "c.hsaco": ["reverse"]}

    assert run(["compile", paths[0], paths[0], "--mcpu=gfx942"]) == 1
    assert "a.hsaco', which" in capsys.readouterr().err
