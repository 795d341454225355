"""Shares a large module's functions out among forked processes. The bytes are those of one.

A function's code depends only on the module as the last pass over all of it leaves it, and on the
functions that it names. So each process compiles its share together with all that those name, and
nothing passes between processes until the finished records come back.
"""

import _pickle as pickle  # the wrapper imports `re`, which takes longer than a fork
import io
import os
import warnings
from contextlib import ExitStack, suppress
from functools import partial

from wavesmith.analysis.call_graph import callees, callees_first, closure, symbols_named
from wavesmith.errors import Error
from wavesmith.interrupts import Immediate, forget_handlers, signal
from wavesmith.ir.values import Function, Module
from wavesmith.passes.emit.function import Finished
from wavesmith.target.instructions import Form
from wavesmith.target.processors import Target
from wavesmith.typed import Callable

_OVERHEAD = 20  # operations that cost as much as a function that has none
_TURNS = 16  # shares for each process, where no work is repeated
_MOST_SHARES = 256  # each is claimed by reading a byte
_WORTHWHILE = 0.8  # of the whole, at most, in the largest share


def share_out(module: Module, count: int) -> list[set[Function]]:
    """Each function, callers first, goes to the lightest share, unless one has it already."""
    shares: list[set[Function]] = [set() for _ in range(min(count, _MOST_SHARES))]
    loads = [0] * len(shares)
    taken: set[Function] = set()
    functions = callees_first(module)[::-1]
    defined = {function.name: function for function in functions}
    # Only a pointer to a function that is no kernel may be folded into a call.
    may_point = not all(function.is_entry for function in functions)

    def named_by(function: Function) -> list[Function]:
        names = symbols_named(function.operations()) & defined.keys() if may_point else set()
        named = [defined[name] for name in names] or callees(module, function)
        return [each for each in named if each not in share]

    for function in functions:
        if function not in taken:
            lightest = loads.index(min(loads))
            share = shares[lightest]
            added = closure([function], named_by)
            loads[lightest] += sum(map(_cost, added))
            share.update(added)
            taken.update(added)
    is_worthwhile = max(loads) <= _WORTHWHILE * sum(map(_cost, functions))
    return [share for share in shares if share] if is_worthwhile else []


def share_unrelated(module: Module, count: int) -> list[set[Function]]:
    """Many shares, the heaviest first, so that all processes end together whatever each costs."""
    shares = share_out(module, count * _TURNS)
    return sorted(shares, key=lambda share: -sum(map(_cost, share)))


def _cost(function: Function) -> int:
    return function.value_count + _OVERHEAD


def finish_shares(
    shares: list[set[Function]],
    count: int,
    finish: Callable[[set[Function]], list[Finished]],
    target: Target,
) -> list[Finished] | None:
    """`count` processes, of which this is one, each take a share and then any that is left.

    None if any fails, for whatever reason.
    """
    count = min(count, len(shares))

    def work(first: int) -> list[Finished]:
        finished = finish(shares[first])
        while claimed := os.read(queue, 1):
            finished += finish(shares[claimed[0]])
        return finished

    with ExitStack() as stack:
        try:
            queue, end = os.pipe()
            stack.callback(os.close, queue)
            with open(end, "wb") as numbers:
                numbers.write(bytes(range(count, len(shares))))
            answers = [_start(stack, partial(work, first)) for first in range(1, count)]
            finished = work(0)
            for answer in answers:
                with Immediate():
                    data = answer.read()
                finished += _Unpickler(data, target).load()
        except (Error, OSError, EOFError, pickle.UnpicklingError):
            return None
    return list({each.number: each for each in finished}.values())


def _start(stack: ExitStack, work: Callable[[], list[Finished]]) -> io.BufferedReader:
    ours, theirs = os.pipe()
    answer = stack.enter_context(open(ours, "rb"))  # noqa: SIM115
    # Python warns of a library's own threads, such as NumPy's, which the child has no use for.
    with open(theirs, "wb") as out, warnings.catch_warnings(action="ignore"):
        process = os.fork()
        if not process:
            try:
                forget_handlers()
                answer.close()
                pickler = pickle.Pickler(out)
                pickler.dispatch_table = {Form: lambda form: (_form, _key(form))}
                pickler.dump(work())
                out.flush()
            finally:
                os._exit(0)
    stack.callback(_stop, process)
    return answer


def _stop(process: int) -> None:
    with suppress(ChildProcessError):  # the program may have its children reaped for it
        if not os.waitpid(process, os.WNOHANG)[0]:
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)


def _key(form: Form) -> tuple[object, ...]:
    if form.halves:
        return ([half.instruction.name for half in form.halves], 0)
    return ([form.instruction.name], form.instruction.forms.index(form))


def _form(target: Target, names: list[str], index: int) -> Form | None:
    first, *others = filter(None, map(target.instruction, names))
    return target.dual(first, others[0]) if others else first.forms[index]


class _Unpickler(pickle.Unpickler):
    """A form travels as its name, since each is one object that many instructions share."""

    def __init__(self, data: bytes, target: Target) -> None:
        super().__init__(io.BytesIO(data))
        self.target = target

    def find_class(self, module: str, name: str) -> object:
        if (module, name) == (__name__, _form.__name__):
            return lambda names, index: _form(self.target, names, index)
        return super().find_class(module, name)
