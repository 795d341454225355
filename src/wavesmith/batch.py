"""Many compiles at once, on this machine's cores or on any `concurrent.futures.Executor`."""

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import ExitStack, closing
from functools import partial
from inspect import signature
from typing import Any, TextIO, TypeVar

from wavesmith import api
from wavesmith.codeobject.code import CodeObject
from wavesmith.cores import available_cores
from wavesmith.errors import Error
from wavesmith.interrupts import Postponed
from wavesmith.lazy import IMPORTING
from wavesmith.workers import in_processes

Item = TypeVar("Item")
Result = TypeVar("Result")


def compile_many(
    sources: Iterable[str],
    mcpu: str,
    *,
    executor: Executor | None = None,
    jobs: int = 0,
    progress: bool = False,
    **options: Any,
) -> list[CodeObject | Error]:
    """Compile each text of IR. The results are in the same order, with an `Error` for a failure.

    Without an `executor`, `jobs` processes do the work; 0 means one for each core. `progress` shows
    a bar on standard error. The other options are those of `compile`.
    """
    if isinstance(sources, str | bytes):
        raise Error("compile_many takes a list of texts; for one text, use compile")
    signature(api.compile).bind("", mcpu, **options)  # a misspelt option is no failure of a source
    texts = list(sources)
    named = [(text, f"<source {index}>") for index, text in enumerate(texts)]
    bar = sys.stderr if progress else None
    results = run_each(partial(_elf, mcpu, options), named, executor, jobs, bar)

    def code_object(elf: bytes, text: str) -> CodeObject:
        """Only the bytes travel. The same input gives the same code, so its text is made here."""
        return CodeObject(elf, text=lambda: api.compile(text, mcpu, **options).assembly)

    return [
        result if isinstance(result, Error) else code_object(result, text)
        for result, text in zip(results, texts, strict=True)
    ]


def _elf(mcpu: str, options: dict[str, Any], source: tuple[str, str]) -> bytes:
    text, file = source
    named: dict[str, Any] = {"file": file, **options, "jobs": 1}
    return api.compile(text, mcpu, **named).elf


def run_each(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    executor: Executor | None = None,
    jobs: int = 0,
    progress: TextIO | None = None,
) -> list[Result | Error]:
    """What `work` gives for each item, or why it failed. Both must be fit for pickling."""
    if not isinstance(jobs, int) or jobs < 0:
        raise Error("jobs must be a whole number, or 0 for all cores")
    if executor is not None and not isinstance(executor, Executor):
        raise Error("executor must be a concurrent.futures.Executor; Dask has get_executor()")
    attempt = partial(_attempt, work)
    workers = min(jobs or available_cores(), len(items))
    if executor is not None:
        finished = _on_executor(executor, attempt, items)
    elif workers > 1:
        finished = in_processes(attempt, items, workers)
    else:
        finished = ((index, attempt(item)) for index, item in enumerate(items))
    results = {}
    with closing(finished), ExitStack() as stack:
        advance = _progress_bar(stack, progress, len(items)) if progress else lambda: None
        for index, result in finished:
            results[index] = result
            advance()
    return [results[index] for index in range(len(items))]


def _progress_bar(stack: ExitStack, stream: TextIO, total: int) -> Callable[[], None]:
    with Postponed():
        with IMPORTING:
            from rich.console import Console
            from rich.progress import Progress

        # With no thread and no redirection of its own, it leaves nothing for a fork to inherit.
        bar = Progress(
            console=Console(file=stream),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = bar.add_task("compiling", total=total)
        stack.enter_context(bar)
    return partial(bar.update, task, advance=1, refresh=True)


def _attempt(work: Callable[[Item], Result], item: Item) -> Result | Error:
    try:
        return work(item)
    except Error as error:
        return error
    except Exception as error:  # a bug that one input meets must not lose the other results
        return Error(f"internal error: {error!r}")


def _on_executor(
    executor: Executor, work: Callable[[Item], Result | Error], items: Sequence[Item]
) -> Generator[tuple[int, Result | Error], None, None]:
    futures: dict[Future[Result | Error], int] = {}
    try:
        for index, item in enumerate(items):
            futures[_submit(executor, work, item)] = index
        for future in as_completed(futures):
            yield futures[future], _outcome(future)
    finally:
        for future in futures:  # after an interrupt, do not go on with the queue
            future.cancel()


def _submit(executor: Executor, work: Callable[[Item], Result], item: Item) -> Future[Result]:
    try:
        return executor.submit(work, item)
    except BrokenExecutor as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        return failed


def _outcome(future: Future[Result | Error]) -> Result | Error:
    try:
        return future.result()
    except Exception as error:
        return Error(f"the worker was lost: {error!r}")
