"""What the passes share for making, copying and moving operations."""

from wavesmith.ir import bit_patterns, cfg, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import Type
from wavesmith.ir.values import Access, Block, Function, Loop, Value, constant, resolve
from wavesmith.typed import Final

MAX_LOOP_DEPTH: Final = 32  # the loop passes take time in proportion to the depth


class Emitter:
    """Rebuilds a block's body: the caller walks `old`, and keeps or replaces each operation."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.old = block.body
        self.line = 0
        block.body = []

    def keep(self, value: Value) -> None:
        self.block.body.append(value)

    def emit(self, opcode: int, type: Type, args: list[Value], imm: int = 0) -> Value:
        value = Value(opcode, type, args, imm)
        value.line = self.line
        return self.block.append(value)

    def cast(self, opcode: int, value: Value, type: Type) -> Value:
        return value if value.type is type else self.emit(opcode, type, [value])

    def advanced(self, pointer: Value, offset: Value, flags: int = 0) -> Value:
        address = self.emit(op.GEP, pointer.type, [pointer, offset])
        address.aux, address.flags = types.I8, flags
        return address

    def offset(self, pointer: Value, distance: int) -> Value:
        return self.advanced(pointer, word(distance), op.INBOUNDS) if distance else pointer

    def access(self, opcode: int, type: Type, args: list[Value], access: Access) -> Value:
        value = self.emit(opcode, type, args)
        value.access = access
        value.flags = op.READS if opcode == op.LOAD else op.WRITES
        if access.volatile or access.ordering:
            value.flags = op.READS | op.WRITES
        return value

    def load(self, type: Type, pointer: Value, align: int = 1) -> Value:
        access = Access(pointer.type.space, type.bits, align)
        access.invariant = access.space == types.CONSTANT
        return self.access(op.LOAD, type, [pointer], access)

    def store(self, pointer: Value, data: Value, align: int = 1) -> None:
        access = Access(pointer.type.space, data.type.bits, align)
        self.access(op.STORE, types.VOID, [pointer, data], access)


def word(number: int) -> Value:
    return constant(types.I32, number)


def signed(value: Value) -> int:
    """A constant as a signed number."""
    return bit_patterns.signed(value.imm, value.type.bits)


def new_alloca(type: Type, align: int) -> Value:
    alloca = Value(op.ALLOCA, types.pointer(types.PRIVATE), [])
    alloca.aux = type
    alloca.flags = op.READS
    alloca.access = Access(types.PRIVATE, 0, align)
    return alloca


def insert_before_end(block: Block, values: list[Value]) -> None:
    terminator = block.body.pop()
    for value in values:
        block.append(value)
    block.body.append(terminator)


def copy_value(value: Value) -> Value:
    copy = Value(value.op, value.type, value.args.copy(), value.imm)
    copy.flags, copy.aux, copy.symbol, copy.site = value.flags, value.aux, value.symbol, value.site
    copy.ulps, copy.range, copy.name, copy.line = value.ulps, value.range, value.name, value.line
    copy.zeros, copy.sign_bits = value.zeros, value.sign_bits
    if value.access is not None:
        copy.access = value.access.copy()
    return copy


def mapped(value: Value, copies: dict[Value, Value]) -> Value:
    value = resolve(value)
    return copies.get(value, value)


def copy_blocks(blocks: list[Block], copies: dict[Value, Value]) -> list[Block]:
    """Copy blocks, and note each value's copy. A phi that has a copy already is left out.

    Edges to and from other blocks are copied on this side only; the caller mends them.
    """
    twins = {block: Block(block.name) for block in blocks}
    for block, twin in twins.items():
        twin.preds = [twins.get(pred, pred) for pred in block.preds]
        twin.succs = [twins.get(succ, succ) for succ in block.succs]
        for value in block.phis + block.body:
            if value not in copies:
                copies[value] = twin.append(copy_value(value))
    for twin in twins.values():
        for value in twin.phis + twin.body:
            value.args = [mapped(arg, copies) for arg in value.args]
    return list(twins.values())


def take_over_edges(old: Block, new: Block) -> None:
    """The edges that left `old` now leave `new`."""
    new.succs, old.succs = old.succs, []
    for succ in new.succs:
        succ.preds[succ.preds.index(old)] = new


def keep_one_edge(block: Block, taken: int) -> None:
    """Make the block's terminator a jump to one of its succs."""
    for position, succ in enumerate(block.succs):
        if position != taken:
            cfg.remove_pred(succ, succ.preds.index(block))
    block.succs = [block.succs[taken]]
    block.body[-1].op = op.BR
    block.body[-1].args = []


def fold_branch(block: Block) -> bool:
    """Make a jump of a branch that can only go one way, in either form. Says if it was one."""
    branch = block.body[-1]
    if branch.op != op.CONDBR and branch.op != op.SWITCH:
        return False
    number, cases = branch.args[0].imm, [case.imm for case in branch.args[1:]]
    if op.is_literal(branch.args[0].op):
        default = 1 - number if branch.op == op.CONDBR else 0
        keep_one_edge(block, cases.index(number) + 1 if number in cases else default)
    elif block.succs.count(block.succs[0]) == len(block.succs):
        keep_one_edge(block, 0)
    return branch.op == op.BR


def is_speculatable(value: Value) -> bool:
    """Whether it can run where it did not before."""
    if value.flags & op.EFFECTS or value.op == op.ASM:
        return False
    if op.is_division(value.op):
        return value.args[1].op == op.CONST and value.args[1].imm != 0 and signed(value.args[1]) > 0
    if value.op == op.CALL:
        return value.symbol.startswith("llvm.") and not value.symbol.endswith(".load")
    return True


def is_plain_access(value: Value) -> bool:
    """A load or a store that is neither volatile nor atomic."""
    access = value.access
    if access is None or not op.is_load_or_store(value.op):
        return False
    return not access.volatile and not access.ordering


def reducible_loops(function: Function) -> list[Loop]:
    """Outer loops first. There are none if some cycle has two entries, or they nest too deep."""
    loops: list[Loop] = []
    for block in function.blocks:
        for succ in block.succs:
            if succ.index <= block.index and not succ.dominates(block):
                return []
        if block.loop is not None and block.loop.header is block:
            if block.loop.depth > MAX_LOOP_DEPTH:
                return []
            loops.append(block.loop)
    return loops


def loop_blocks(function: Function, loop: Loop) -> list[Block]:
    return function.blocks[loop.header.index : loop.last.index + 1]


def round_ends(function: Function, loop: Loop) -> list[Block]:
    """The source of each edge that goes round the loop again, or leaves it."""
    blocks = loop_blocks(function, loop)
    return [b for b in blocks for succ in b.succs if succ is loop.header or not loop.holds(succ)]


def give_preheaders(function: Function) -> list[Loop]:
    """Make each loop's header have one edge from outside, from a block that goes nowhere else."""
    count = len(function.blocks)
    loops = reducible_loops(function)
    for loop in loops:
        preds = loop.header.preds
        entries = [position for position, pred in enumerate(preds) if not loop.holds(pred)]
        if len(entries) > 1 or len(preds[entries[0]].succs) > 1:
            cfg.gather_preds(function, loop.header, entries, "preheader")
    if len(function.blocks) == count:
        return loops
    finish(function)
    return reducible_loops(function)


def finish(function: Function) -> None:
    """Restore what every pass expects, after a change to the CFG."""
    cfg.analyse(function)
    function.sweep()
