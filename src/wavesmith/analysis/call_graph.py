"""Which functions call or name which."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import ALLOCATOR, DISCARDABLE, Function, Module, Value
from wavesmith.typed import Callable, Final, Iterable, TypeVar, final

Node = TypeVar("Node")
_OFF_STACK: Final = 1 << 40


def closure(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The roots and all that they lead to, each once, breadth first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


def components(
    roots: Iterable[str], successors: Callable[[str], list[str]], done: dict[str, int]
) -> list[list[str]]:
    """Tarjan's strongly connected components, each after all that it leads to.

    What is in `done` is left out, and is not looked into.
    """
    found: list[list[str]] = []
    places: dict[str, int] = {}  # on the stack; _OFF_STACK once its component is found
    stack: list[str] = []
    path = [_Visit("", list(roots)[::-1], -1)]
    while path:
        visit = path[-1]
        if visit.waiting:
            name = visit.waiting.pop()
            if name in places:
                visit.lowest = min(visit.lowest, places[name])
            elif name not in done:
                places[name] = len(stack)
                path.append(_Visit(name, successors(name)[::-1], len(stack)))
                stack.append(name)
            continue
        path.pop()
        if path and visit.lowest == places[visit.name]:
            found.append(stack[visit.lowest :])
            del stack[visit.lowest :]
            places.update(dict.fromkeys(found[-1], _OFF_STACK))
        elif path:
            path[-1].lowest = min(path[-1].lowest, visit.lowest)
    return found


@final
class _Visit:
    def __init__(self, name: str, waiting: list[str], lowest: int) -> None:
        self.name = name
        self.waiting = waiting
        self.lowest = lowest  # the lowest place on the stack that it is known to lead to


@final
class Totals:
    """For any function, the union of a set of bits over it and all that it leads to.

    Each function is looked at once, however many ask about it.
    """

    def __init__(self, successors: Callable[[str], list[str]], own: Callable[[str], int]) -> None:
        self._successors = successors
        self._own = own
        self._totals: dict[str, int] = {}

    def of(self, names: list[str]) -> int:
        totals = self._totals
        for component in components(names, self._successors, totals):
            bits = 0
            for name in component:
                bits |= self._own(name) | self._known(self._successors(name))
            totals.update(dict.fromkeys(component, bits))
        return self._known(names)

    def _known(self, names: list[str]) -> int:
        bits = 0
        for name in names:
            bits |= self._totals.get(name, 0)
        return bits


def callees(module: Module, function: Function) -> list[Function]:
    """The definitions that it calls by name."""
    names = [
        value.symbol for block in function.blocks for value in block.body if value.op == op.CALL
    ]
    return [each for each in map(module.functions.get, names) if each is not None and each.blocks]


def calls_out(function: Function) -> bool:
    """Whether it calls anything but intrinsics."""
    for block in function.blocks:
        for value in block.body:
            if value.op == op.CALL and not value.symbol.startswith("llvm."):
                return True
    return False


def are_unrelated(module: Module) -> bool:
    """Whether what becomes of each function is sure not to depend on how the others are optimised.

    That takes no calls, no function that is kept only for its address, and only kernels' own LDS.
    """
    for function in module.definitions():
        if calls_out(function) or not (function.is_entry or _is_self_contained(function, module)):
            return False
    return True


def _is_self_contained(function: Function, module: Module) -> bool:
    names = symbols_named(function.operations())
    return function.linkage not in DISCARDABLE and names.isdisjoint(module.globals)


def reached(module: Module, root: Function, seen: set[Function] | None = None) -> list[Function]:
    """The root, and what it may call without passing through `seen`. That is added to `seen`."""
    known = set() if seen is None else seen
    found = closure([root], lambda each: [f for f in callees(module, each) if f not in known])
    known.update(found[1:])
    return found


def callees_first(module: Module, roots: list[Function] | None = None) -> list[Function]:
    """The definitions, or those that `roots` reach, each after its callees but in a recursion."""
    order: list[Function] = []
    seen: set[Function] = set()
    stack = [(function, False) for function in reversed(roots or module.definitions())]
    alone = len(stack) == 1
    while stack:
        function, done = stack.pop()
        if done:
            order.append(function)
        elif function not in seen:
            seen.add(function)
            stack.append((function, True))
            stack += [] if alone else [(callee, False) for callee in callees(module, function)]
    return order


def symbols_named(work: list[Value]) -> set[str]:
    """What these operations or constants call or point to. The list is used up."""
    names: set[str] = set()
    while work:
        value = work.pop()
        if value.op == op.CALL or value.op == op.ADDRESS:
            names.add(value.symbol)
        work += [arg for arg in value.args if arg.block is None and not op.is_literal(arg.op)]
    if "printf" in names:
        names.add(ALLOCATOR)
    return names
