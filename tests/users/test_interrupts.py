"""Ctrl-C raises KeyboardInterrupt and leaves the library usable; a command just ends."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from user_kernels import SAXPY, reverse

import wavesmith
from wavesmith.interrupts import Immediate, Postponed, poll

PATIENCE = 60  # seconds; the work that is interrupted would never end, or take far longer
ENDLESS = """define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  br label %again
again:
  %old = atomicrmw add ptr addrspace(1) %p, i64 1 monotonic
  br label %again
}"""


def test_a_handler_waits_for_a_poll_and_is_then_put_back():
    reached = []
    with pytest.raises(KeyboardInterrupt), Postponed(), Postponed():
        signal.raise_signal(signal.SIGINT)
        reached.append(1)
        poll()
        reached.append(2)
    with pytest.raises(KeyboardInterrupt), Postponed():
        signal.raise_signal(signal.SIGINT)
        reached.append(3)
    with pytest.raises(KeyboardInterrupt), Postponed(), Immediate():
        signal.raise_signal(signal.SIGINT)
        reached.append(4)
    assert reached == [1, 3]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_hosts_own_handlers_run_during_a_call():
    def give_up(number, frame):
        raise TimeoutError

    code = wavesmith.compile(ENDLESS, "gfx942")
    before = signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(TimeoutError):
            wavesmith.run(code, "k", [np.zeros(1, np.int64)], (1,), (1,))
        assert signal.getsignal(signal.SIGVTALRM) is give_up
    finally:
        signal.signal(signal.SIGVTALRM, before)


def use_everything(mcpu):
    """It is in a new process, where imports and lazy tables are interrupted too."""
    ir = reverse(40)

    def run():
        x, y = np.arange(64, dtype=np.float32), np.ones(64, np.float32)
        arguments = [y, x, np.float32(2), np.uint32(64)]
        wavesmith.run(wavesmith.compile(SAXPY, mcpu), "saxpy", arguments, (64,), (64,))
        return y.tolist()

    return [
        lambda: wavesmith.compile(ir, mcpu).elf,
        lambda: wavesmith.assemble(wavesmith.compile(SAXPY, mcpu).assembly).elf,
        lambda: wavesmith.load(wavesmith.compile(SAXPY, mcpu).elf).assembly,
        run,
        lambda: str(wavesmith.check(SAXPY, mcpu, quick=True)),
        lambda: wavesmith.explain(SAXPY, mcpu).text(),
        lambda: wavesmith.describe(mcpu).instruction("s_endpgm").name,
    ]


def survive_interrupts():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    results = []
    for work in use_everything("gfx1100"):
        for attempt in range(40):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001 + attempt / 1500)
                while True:
                    work()
            except KeyboardInterrupt:
                pass
        results.append(work())
    print(results)


def test_every_call_survives_interrupts_from_a_cold_start():
    code = "import test_interrupts; test_interrupts.survive_interrupts()"
    here = Path(__file__).parent
    done = subprocess.run([sys.executable, "-c", code], cwd=here, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == f"{[work() for work in use_everything('gfx1100')]}\n"


@pytest.mark.parametrize("module", ["main", "llc", "mc"])
def test_a_command_imports_nothing_slow_before_it_can_be_interrupted(module):
    code = f"import sys, wavesmith.cli.{module}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "wavesmith.cli.tool" in done.stdout.split()
    assert "wavesmith.target" not in done.stdout.split()


def start(module, folder, *arguments):
    code = f"import sys; from wavesmith.cli.{module} import main; sys.exit(main())"
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )


def assert_ends_cleanly(process, send):
    """The pipes close only when its workers have gone too."""
    send(process.pid, signal.SIGINT)
    try:
        assert process.communicate(timeout=PATIENCE) == (b"", b"")
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize(
    "command",
    [
        "llc -mcpu=gfx942 in",
        "mc in",
        "main lint in",
        "main link in",
        "main explain in --mcpu=gfx942",
    ],
)
def test_a_command_that_waits_for_input(tmp_path, command):
    os.mkfifo(tmp_path / "in")
    module, *arguments = command.split()
    process = start(module, tmp_path, *arguments)
    with open(tmp_path / "in", "w"):  # which returns once the command has opened it
        assert_ends_cleanly(process, os.kill)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["the parent", "every process"])
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_many_compiles(tmp_path, send, jobs):
    (tmp_path / "a.ll").write_text(SAXPY)
    (tmp_path / "b.ll").write_text(reverse(3000))
    os.mkfifo(tmp_path / "c.ll")
    sources = ["a.ll", "b.ll", "c.ll"]
    process = start("main", tmp_path, "compile", *sources, "--mcpu=gfx1100", "-j", jobs)
    while not (tmp_path / "a.hsaco").exists():
        assert process.poll() is None
        time.sleep(0.01)
    assert_ends_cleanly(process, send)
    for path in set(tmp_path.iterdir()) - {tmp_path / name for name in sources}:
        assert path.suffix == ".hsaco" and wavesmith.load(path.read_bytes()).kernels
