"""What every command shares: reading input, writing output whole or not at all, and errors."""

import gc
import io
import os
import sys

import wavesmith
from wavesmith.cli.terminal import Filtered, unfiltered
from wavesmith.errors import Error, escape_controls
from wavesmith.interrupts import Immediate, Postponed, signal
from wavesmith.typed import Callable

STANDARD_STREAM = "-"
_FILE_WIDTH = 120
INTERRUPTED = 130


def run_tool(program: str, body: Callable[[], int]) -> int:
    """The exit status of `body`, with a message in place of a traceback."""
    try:
        with Filtered(), Postponed():
            return _reporting_errors(program, body)
    except KeyboardInterrupt:
        return INTERRUPTED


def _reporting_errors(program: str, body: Callable[[], int]) -> int:
    try:
        status = body()
        sys.stdout.flush()
        return status
    except Error as error:
        print(error.diagnostic(program), file=sys.stderr)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # a reader may leave when it has enough
            print(f"{program}: error: {error}", file=sys.stderr)
        _abandon_output()
    except MemoryError:
        print(f"{program}: error: out of memory", file=sys.stderr)
    return 1


def _abandon_output() -> None:
    """Python would complain at exit of what it still cannot write."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), unfiltered(sys.stdout).fileno())


def run_once(program: str, body: Callable[[list[str]], int]) -> int:
    """For a process that does one job: collecting cycles, then or at exit, would be wasted."""
    gc.disable()
    status = run_process(program, body)
    gc.freeze()
    return status


def run_script(main: Callable[[], int]) -> None:
    """Never returns: Python would spend a twentieth of a small job on freeing its modules."""
    try:
        from wavesmith.cli.heap import use_huge_pages
    except ImportError:  # the plain build
        pass
    else:
        use_huge_pages()
    status = main()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def run_process(program: str, body: Callable[[list[str]], int]) -> int:
    """For an entry point. Its module imports little, so that this is reached at once."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _leave)
    status = run_tool(program, lambda: body(sys.argv[1:]))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # all is done
    return status


def _leave(number: int, frame: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second one must not cut the tidying short
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or exit would wait for a pager to read the rest
    raise KeyboardInterrupt


def version() -> str:
    from wavesmith.target import processors

    is_plain = processors.__file__.endswith(".py")
    build = "plain Python" if is_plain else "compiled with mypyc"
    return f"wavesmith {wavesmith.__version__} ({build})"


def shown_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def read_bytes(path: str) -> bytes:
    try:
        with Immediate():
            if path == STANDARD_STREAM:
                return sys.stdin.buffer.read()
            with open(path, "rb") as stream:
                return stream.read()
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from None


def decode(data: bytes, path: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8").read().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error("this is not UTF-8 text", shown_name(path), line) from None


def read_text(path: str) -> str:
    return decode(read_bytes(path), path)


def output_of(command: list[str], subject: str, folder: str | None = None) -> bytes:
    """Another program's. Its messages may quote the source, so they too go through the filter."""
    import subprocess

    with Immediate():
        done = subprocess.run(command, input=b"", cwd=folder, capture_output=True, check=False)
    sys.stderr.write(done.stderr.decode("utf-8", "surrogateescape"))
    if done.returncode:
        raise Error(f"{os.path.basename(command[0])} could not read this", shown_name(subject))
    return done.stdout


def default_output(path: str, suffix: str) -> str:
    return path if path == STANDARD_STREAM else os.path.splitext(path)[0] + suffix


def protect_inputs(output: str, *inputs: str) -> None:
    """Refuse an output that would take the place of one of the inputs."""
    for path in inputs:
        is_file = STANDARD_STREAM not in (output, path) and os.path.isfile(path)
        if is_file and os.path.realpath(path) == os.path.realpath(output):
            raise Error(f"the output would replace the input '{path}'; give it another name")


def text_width(path: str) -> int:
    """The columns for a report that goes there."""
    import shutil

    on_screen = path == STANDARD_STREAM and sys.stdout.isatty()
    return shutil.get_terminal_size().columns if on_screen else _FILE_WIDTH


def write_output(path: str, content: bytes | str) -> None:
    """A file gets the content as it is; a pipe or a device gets text without control characters."""
    if path == STANDARD_STREAM:
        sys.stdout.flush()
        with Immediate():
            unfiltered(sys.stdout).buffer.write(_for_stream(content, sys.stdout.isatty()))
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null, or a pipe
            with Immediate(), open(path, "wb", buffering=0) as stream:
                left = memoryview(_for_stream(content, stream.isatty()))
                while left:
                    left = left[stream.write(left) :]
        elif isinstance(content, str):
            _replace(os.path.realpath(path), content.encode("utf-8", "surrogateescape"))
        else:
            _replace(os.path.realpath(path), content)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from None


def _for_stream(content: bytes | str, is_terminal: bool) -> bytes:
    if isinstance(content, str):
        return escape_controls(content).encode("utf-8", "backslashreplace")
    if is_terminal:
        raise Error("the output is binary; name a file for it with -o")
    return content


def _replace(path: str, data: bytes) -> None:
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(draft, "wb") as stream:
            stream.write(data)
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.remove(draft)
