"""Calls in different threads neither disturb nor wait for each other, from a cold start too."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from user_kernels import SAXPY, reverse

import wavesmith

PROCESSORS = ["gfx803", "gfx942", "gfx1100", "gfx1201"]
THREADS = 8
PATIENCE = 120  # seconds, after which a thread is taken to be stuck


def in_cold_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as cold:
        return cold.submit(work, *arguments).result()


def on_restless_threads(work, items):
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def differing(work, items):
    """The indices of the items for which threads give other results than one thread."""
    results = in_cold_process(on_restless_threads, work, items)
    return [index for index, item in enumerate(items) if results[index] != work(item)]


def compiled(job):
    return wavesmith.compile(*job).elf


def run_saxpy(code, **options):
    import numpy as np

    x, y = np.arange(64, dtype=np.float32), np.ones(64, np.float32)
    wavesmith.run(code, "saxpy", [y, x, np.float32(2), np.uint32(64)], (64,), (64,), **options)
    return y.tolist()


def use_everything(mcpu):
    code = wavesmith.compile(SAXPY, mcpu)
    text = wavesmith.load(code.elf).assembly
    report = wavesmith.explain(SAXPY, mcpu)
    return [
        *(code.elf, code.assembly, text, wavesmith.assemble(text).elf),
        *(run_saxpy(code), str(wavesmith.check(SAXPY, mcpu, quick=True))),
        *(report.json(), report.text(), report.html(), wavesmith.describe(mcpu).instructions),
    ]


def test_compiles_in_eight_threads_give_the_bytes_of_one():
    from wavesmith.checking.generator.kernels import generate

    kernels = [SAXPY, reverse(40, 64), *[generate(seed) for seed in range(10)]]
    jobs = [(kernel, mcpu) for mcpu in PROCESSORS for kernel in kernels]
    assert differing(compiled, jobs) == []


def test_every_other_call_gives_the_results_of_one_thread():
    assert differing(use_everything, sorted(PROCESSORS[:2] * 4) + PROCESSORS[2:] * 4) == []


class Gate:
    """Holds the thread that calls `hold` until `opened` is set."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def hold(self):
        self.reached.set()
        self.opened.wait(PATIENCE)

    def write(self, text):
        self.hold()


def test_no_call_waits_for_another_threads_run():
    code, gate = wavesmith.compile(SAXPY, "gfx942"), Gate()
    with ThreadPoolExecutor(2) as pool:
        held = pool.submit(run_saxpy, code, trace=gate)
        assert gate.reached.wait(PATIENCE)
        try:
            assert pool.submit(compiled, (SAXPY, "gfx942")).result(PATIENCE / 2) == code.elf
            answers = pool.submit(run_saxpy, code).result(PATIENCE / 2)
            assert not held.done()
        finally:
            gate.opened.set()
        assert held.result() == answers == [2 * n + 1 for n in range(64)]


def fork_during_the_import_of(module):
    """The exit code of a child that compiles. Its parent's first compile was importing `module`."""
    gate = Gate()

    def hold_import(event, arguments):
        if event == "exec" and Path(getattr(arguments[0], "co_filename", "")).stem == module:
            gate.hold()

    sys.addaudithook(hold_import)
    os.register_at_fork(before=gate.opened.set)  # the last to be registered is the first to run
    job = (SAXPY, "gfx942")
    child = multiprocessing.get_context("fork").Process(target=compiled, args=(job,))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(compiled, job)
        assert gate.reached.wait(PATIENCE)
        child.start()
    child.join(PATIENCE)
    child.kill()
    return child.exitcode


@pytest.mark.parametrize("module", ["api", "rules"])
def test_a_child_can_compile_if_it_was_forked_during_another_threads_compile(module):
    assert in_cold_process(fork_during_the_import_of, module) == 0


UNGUARDED_IMPORTS = """
import sys, numpy, wavesmith
from test_threads import use_everything
from wavesmith.lazy import IMPORTING

def note(event, arguments):
    if event == "import" and not IMPORTING._is_owned():
        print(arguments[0])

sys.addaudithook(note)
use_everything("gfx942")
"""


def test_each_import_that_a_call_makes_holds_a_fork_back():
    command = [sys.executable, "-c", UNGUARDED_IMPORTS]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "")


def test_link_takes_objects_that_other_threads_are_still_making():
    from wavesmith.api import checked_options
    from wavesmith.codeobject.elf_writer import write_elf
    from wavesmith.codeobject.emit import to_object
    from wavesmith.driver import compile_module

    def relocatable():
        return write_elf(to_object(compile_module(SAXPY, "k.ll", checked_options("gfx942"))))

    with ThreadPoolExecutor(1) as pool:
        code = wavesmith.link(pool.submit(make).result(PATIENCE) for make in [relocatable])
    assert list(code.kernels) == ["saxpy"]


def collector():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()


def test_the_garbage_collector_is_left_as_it_was_for_other_threads():
    def watched():
        sys.setprofile(lambda *_: seen.add(collector()))
        try:
            run_saxpy(wavesmith.compile(SAXPY, "gfx942"))
        finally:
            sys.setprofile(None)

    gc.unfreeze()  # counting what is frozen takes long
    seen = {collector()}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(watched).result()
        watched()  # the pool's thread is still there
    assert seen == {collector()}


def collecting_after_compiles():
    found = []
    for set_up, ir in [(gc.enable, SAXPY), (gc.enable, "nonsense"), (gc.disable, SAXPY)]:
        set_up()
        with suppress(wavesmith.Error):
            wavesmith.compile(ir, "gfx942")
        found.append(gc.isenabled())
    return found


def test_a_lone_thread_gets_its_collector_back_as_it_was():
    assert in_cold_process(collecting_after_compiles) == [True, True, False]


def test_collecting_what_a_compile_left_does_not_disturb_the_next():
    """The compiled build reuses lists, and some of them die while cycles are collected."""
    first = compiled((SAXPY, "gfx942"))
    for _ in range(3):
        gc.collect()
        assert compiled((SAXPY, "gfx942")) == first


def test_freeing_a_deep_nest_writes_to_no_neighbour():
    """An `Access` is hidden from the collector. `-X dev` guards the bytes around each object."""
    code = "from wavesmith.ir.values import Access\nnest = []\n"
    code += "for _ in range(200): nest = [Access(1, 32, 4), nest]\ndel nest"
    assert subprocess.run([sys.executable, "-X", "dev", "-c", code], check=False).returncode == 0
