"""Which functions call or name which."""

from wavesmith.ir import opcodes as op
from wavesmith.ir.values import ALLOCATOR, Function, Module, Value
from wavesmith.typed import Callable, Iterable, TypeVar

Node = TypeVar("Node")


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


def callees(module: Module, function: Function) -> list[Function]:
    """The definitions that it calls by name."""
    names = [
        value.symbol for block in function.blocks for value in block.body if value.op == op.CALL
    ]
    return [each for each in map(module.functions.get, names) if each is not None and each.blocks]


def reached(module: Module, root: Function) -> list[Function]:
    return closure([root], lambda function: callees(module, function))


def callees_first(module: Module) -> list[Function]:
    """The definitions, each after those that it calls, except within a recursion."""
    order: list[Function] = []
    seen: set[Function] = set()
    stack = [(function, False) for function in reversed(module.definitions())]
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
