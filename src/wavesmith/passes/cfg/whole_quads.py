"""Whole-quad mode (WQM), kill and demote, as control flow.

A derivative is a difference between the lanes of a quad, so a pixel shader that takes one needs
all four, whether or not they are pixels. The others are *helpers*, and must leave no trace.

Such a shader starts with whole quads, and drops the helpers at the first point after its last
need of them that every lane passes once. Before that, each store and export is under `if (live)`.

A kill is a branch to a last block, where lanes wait for good. The wave comes there only if it has
no lane left: otherwise it ends at a `LEAVE`, which takes the place of the shader's own return.
Demoting makes a lane a helper, and kills it once helpers are of no use.

A geometry shader must still send its messages when all of its lanes are killed. So they become
helpers too, until the next point that every lane passes, and the wave then runs on with none.
"""

from wavesmith.abi.shaders import KILLED, LEAVE, LIVE_LANES, NARROW, NARROW_ON_LEAVING, PIXEL
from wavesmith.analysis.dpp import interpolates_in_quad
from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, I32, LOCAL, PRIVATE, VOID, Type, integer
from wavesmith.ir.values import Block, CallSite, Function, Value, constant, undefined
from wavesmith.passes.cfg.shape import shape_cfg
from wavesmith.rewrite.edit import take_over_edges
from wavesmith.rewrite.ssa import promote_variables
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_GEOMETRY: Final = "amdgpu_gs"
_KILL: Final = "llvm.amdgcn.kill"
_DEMOTE: Final = "llvm.amdgcn.wqm.demote"
_WAS_LIVE: Final = "llvm.amdgcn.ps.live"
_IS_LIVE: Final = "llvm.amdgcn.live.mask"
_MARKS: Final = ("llvm.amdgcn.wqm", "llvm.amdgcn.softwqm")
_REWRITTEN: Final = (_KILL, _DEMOTE, _WAS_LIVE, _IS_LIVE, *_MARKS)
_NEEDS: Final = ("llvm.amdgcn.wqm", "llvm.amdgcn.strict.wqm", "lds_param_load")
_SOFT_NEEDS: Final = ("llvm.amdgcn.softwqm", "llvm.amdgcn.set.inactive")  # only beside others


def form_whole_quads(function: Function, target: Target) -> bool:
    if not function.is_shader:
        return False
    operations = function.operations()
    needs = [each for each in operations if _needs_helpers(each, function, target)]
    if function.convention == _GEOMETRY:
        needs = [each for each in operations if each.symbol in (_KILL, _DEMOTE)]
    last = None
    if needs:
        last = [each for each in operations if each is needs[-1] or each.symbol in _SOFT_NEEDS][-1]
    elif all(each.symbol not in _REWRITTEN for each in operations):
        return False
    _Rewriter(function, target, last).run()
    return True


def _needs_helpers(value: Value, function: Function, target: Target) -> bool:
    if function.convention != PIXEL:
        return False
    if value.op == op.RET:
        return "amdgpu-ps-wqm-outputs" in function.attributes.words and bool(value.args)
    instruction = target.instruction(value.symbol) if value.op == op.MACHINE else None
    if instruction is not None and instruction.image is not None:
        return instruction.image.takes_derivatives
    return value.symbol in _NEEDS or interpolates_in_quad(value)


def _leaves_trace(value: Value, target: Target, is_pixel: bool) -> bool:
    """Helpers have their own stack. A pixel's may need LDS, and what a function returns."""
    if value.op == op.CALL:
        return not value.symbol.startswith("llvm.") and not value.uses
    if value.op == op.MACHINE:
        instruction = target.instruction(value.symbol)
        flags = 0 if instruction is None else instruction.flags
        return flags & Flag.EXPORT != 0 or (flags & Flag.VMEM != 0 and flags & Flag.STORES != 0)
    is_store = value.op in (op.STORE, op.ATOMICRMW, op.CMPXCHG)
    space = PRIVATE if value.access is None else value.access.space
    return is_store and space != PRIVATE and not (is_pixel and space == LOCAL)


def _end_of_quads(function: Function, last: Value) -> Value:
    """The operation before which helpers can go."""
    assert last.block is not None
    furthest = 0
    for block in function.blocks:
        if block.index >= max(furthest, last.block.index) and block.loop is None:
            if block is not last.block or last.op == op.RET:
                return last if last.op == op.RET else block.body[0]
            return block.body[block.body.index(last) + 1]
        furthest = max([furthest] + [succ.index for succ in block.succs])
    return function.blocks[-1].body[0]


@final
class _Rewriter:
    def __init__(self, function: Function, target: Target, last: Value | None) -> None:
        self.function = function
        self.target = target
        self.mask = integer(target.wave_size)
        self.end = None if last is None else _end_of_quads(function, last)
        self.is_pixel = function.convention == PIXEL
        self.has_late_end = last is not None and last.op == op.RET
        self.has_helpers = last is not None
        self.may_be_empty = False  # whether none of the lanes that are left may be live
        self.killed = Block(KILLED)
        self.block = function.blocks[0]
        self.line = function.line
        self.started_live = constant(I1, 1)
        self.live = Value(op.ALLOCA, I32, [])
        self.live.aux = I1

    def run(self) -> None:
        function, edges = self.function, Block("")
        for block in function.blocks.copy():
            body, block.body = block.body, []
            take_over_edges(block, edges)
            self.block = block
            if block.index == 0:
                self._start()
            for value in body:
                self.line = value.line
                if value is self.end:
                    self._drop_helpers(value)
                self._rewrite(value)
            if edges.succs:
                take_over_edges(edges, self.block)
        cfg.analyse(function)
        promote_variables(function, [self.live])
        shape_cfg(function)

    def _start(self) -> None:
        if self.has_helpers and self.is_pixel:
            given = self._add(op.INPUT, self.mask, [])
            given.symbol = LIVE_LANES
            self.started_live = self._lanes_of(given)
        self._add(op.STORE, VOID, [self.live, self.started_live])

    def _rewrite(self, value: Value) -> None:
        symbol = value.symbol if value.op == op.CALL else ""
        if symbol in (_KILL, _DEMOTE) and self.function.convention == _GEOMETRY:
            self._make_helper(value.args[0])
        elif symbol == _KILL or (symbol == _DEMOTE and not self.has_helpers):
            self._kill(value.args[0])
        elif symbol == _DEMOTE:
            self._demote(value.args[0])
        elif symbol == _WAS_LIVE:
            value.replacement = self.started_live
        elif symbol == _IS_LIVE:
            value.replacement = self._is_live() if self.has_helpers else constant(I1, 1)
        elif symbol in _MARKS and self.is_pixel:
            value.replacement = value.args[0]
        elif self.has_helpers and _leaves_trace(value, self.target, self.is_pixel):
            self._if_live(value)
        elif value.op == op.RET and self.killed.preds:
            self._call(LEAVE, VOID, value.args, op.EFFECTS)
            cfg.terminate(self.block, op.BR, [], [self.killed])
            cfg.terminate(self.killed, op.RET, [], [])
            self.killed.body[0].symbol = KILLED
            self.function.blocks.append(self.killed)
        else:
            self.block.append(value)

    def _drop_helpers(self, following: Value) -> None:
        self.has_helpers = False
        if following.op == op.RET and not following.args:
            return
        if self.has_late_end:
            self._call(NARROW_ON_LEAVING, VOID, [self._is_live()], op.EFFECTS)
        elif self.may_be_empty:
            self._kill(self._is_live())
        else:
            self._call(NARROW, VOID, [self._is_live()], op.EFFECTS)
            self._go_on(op.BR, [], [self._new_block("exact")])

    def _kill(self, survives: Value) -> None:
        if survives.op != op.CONST or not survives.imm:
            self.may_be_empty = True
            self._go_on(op.CONDBR, [survives], [self._new_block("alive"), self.killed])

    def _make_helper(self, stays: Value) -> Value:
        live = self._add(op.AND, I1, [self._is_live(), stays])
        self._add(op.STORE, VOID, [self.live, live])
        return live

    def _demote(self, stays: Value) -> None:
        """A lane that is off may be live, so a quad goes only if all of it is here."""
        is_dead = self._add(op.XOR, I1, [self._make_helper(stays), constant(I1, 1)])
        dead = self._call("llvm.amdgcn.ballot", self.mask, [is_dead], op.CONVERGENT | op.UNIFORM)
        for name in ("s_not", "s_wqm"):
            dead = self._add(op.MACHINE, self.mask, [dead])
            dead.symbol, dead.flags = f"{name}_b{self.target.wave_size}", op.UNIFORM
        self._kill(self._lanes_of(dead))

    def _if_live(self, value: Value) -> None:
        inside, after = self._new_block("live"), self._new_block("quads")
        self._go_on(op.CONDBR, [self._is_live()], [inside, after])
        made = inside.append(Value(value.op, value.type, value.args, value.imm))
        made.flags, made.symbol, made.line = value.flags, value.symbol, value.line
        made.access, made.site, made.modifiers = value.access, value.site, value.modifiers
        made.aux = value.aux
        self._go_on(op.BR, [], [after])
        if value.uses:
            value.replacement = self._add(op.PHI, value.type, [undefined(value.type), made])

    def _is_live(self) -> Value:
        return self._add(op.LOAD, I1, [self.live])

    def _lanes_of(self, mask: Value) -> Value:
        return self._call("llvm.amdgcn.inverse.ballot", I1, [mask], op.DIVERGENT)

    def _new_block(self, name: str) -> Block:
        self.function.blocks.append(Block(name))
        return self.function.blocks[-1]

    def _go_on(self, opcode: int, args: list[Value], targets: list[Block]) -> None:
        cfg.terminate(self.block, opcode, args, targets)
        self.block = targets[0]

    def _add(self, opcode: int, type: Type, args: list[Value]) -> Value:
        made = self.block.append(Value(opcode, type, args))
        made.line = self.line
        return made

    def _call(self, symbol: str, type: Type, args: list[Value], flags: int) -> Value:
        made = self._add(op.CALL, type, args)
        made.symbol, made.flags, made.site = symbol, flags, CallSite()
        return made
