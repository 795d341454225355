"""What a pass declares: the form that it takes and gives, and the analyses it needs and keeps.

The printed form holds all that the next pass may count on. Whatever else a pass uses, it names in
`needs`, and the driver works that out and hands it over.
"""

from __future__ import annotations

from itertools import pairwise

from wavesmith.typed import Callable, Final, Sequence


class Form:
    """In the order in which a function has them. `verification.py` checks each."""

    SOURCE: Final = 0  # LLVM IR
    EXPANDED: Final = 1  # LLVM IR with no operation that needs control flow of its own
    LEGAL: Final = 2  # generic SSA on whole dwords; see `ir/opcodes.py`
    SHAPED: Final = 3  # legal, with the CFG that `cfg/shape.py` describes
    SELECTED: Final = 4  # machine SSA
    ASSIGNED: Final = 5  # each register has its place, and values can still be followed
    PHYSICAL: Final = 6  # only places count
    FINISHED: Final = 7  # nothing but instructions


class Pass:
    """`run` is given a function in the form `takes`, and then one of each class in `needs`.

    Those are the analyses `Uniformity` and `Liveness`, those of the whole module (`CallGraph` and
    `Footprints`), and the `Module`, `Options` and `Target`.
    Dominators, loops and use counts are part of the generic forms, so every pass keeps them.
    A pass that returns False has changed nothing. Any other result is kept for later readers.
    """

    def __init__(
        self,
        name: str,
        run: Callable[..., object],
        takes: int,
        gives: int | None = None,
        needs: Sequence[type] = (),
        keeps: Sequence[type] = (),
        *,
        optional: bool = False,
        then: Sequence[str] = (),
        rounds: int = 1,
        retry: Retry | None = None,
    ) -> None:
        self.name = name
        self.run = run
        self.takes = takes
        self.gives = takes if gives is None else gives
        self.needs = needs
        self.keeps = keeps
        self.optional = optional  # -O0 leaves it out
        self.then = then  # the passes that clean up a function which it has changed
        self.rounds = rounds  # it runs again, up to this often, while it changes the function
        self.retry = retry


class ModulePass(Pass):
    """`run` is given the module. It may yield the functions that it changes, for `then`."""


class Retry:
    """Marks a pass as a remedy, which runs only for code that turns out to need it.

    The function first goes without it as far as the pass `after`. If `when` then holds of the
    machine code's `Liveness`, that code is dropped, the remedy runs, and those passes run again.
    """

    def __init__(self, after: str, when: Callable[..., bool]) -> None:
        self.after = after
        self.when = when


class Pipeline:
    """Passes in order. Making one checks that each takes what the one before it gives."""

    def __init__(self, *passes: Pass) -> None:
        self.passes = passes
        self.positions = {each.name: position for position, each in enumerate(passes)}
        assert len(self.positions) == len(passes), "two passes have one name"
        for first, second in pairwise(passes):
            assert first.gives == second.takes, f"{second.name} cannot follow {first.name}"

    def __getitem__(self, name: str) -> Pass:
        return self.passes[self.positions[name]]

    def before(self, first: str, second: str, reason: str) -> None:
        """Check an order that the forms alone do not force."""
        is_kept = self.positions[first] < self.positions[second]
        assert is_kept, f"{first} must come before {second}: {reason}"
