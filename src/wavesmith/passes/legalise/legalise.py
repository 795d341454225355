"""Turns a function from source form into legal form, which opcodes.py defines.

One walk visits the blocks with dominators first. It empties each block and refills it through the
folding builder, so expansions are simplified as they are made and can be written plainly. Whatever
they leave unused is swept at the end.

A phi becomes one phi for each boolean and dword, so that a half which is never needed, or is the
same on every edge, goes away.
"""

from wavesmith.analysis import known_bits
from wavesmith.analysis.induction import induction_variables
from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.type_rules import MAX_VALUE_BYTES, looks_into_quads, value_type_fault
from wavesmith.ir.types import CONSTANT_32, I1, I16, I32, I64, OPAQUE, VOID
from wavesmith.ir.values import Block, Function, Module, Value, resolve
from wavesmith.lazy import IMPORTING
from wavesmith.options import Options
from wavesmith.passes.legalise import arguments, calls, demand, operations, parts, short_vectors
from wavesmith.passes.legalise.context import Context
from wavesmith.passes.legalise.float import quads
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.intrinsics import cross_lane
from wavesmith.rewrite.edit import fold_branch
from wavesmith.ticks import tick
from wavesmith.typed import final


def legalise(function: Function, module: Module, options: Options) -> None:
    """LDS must have been laid out, and `expand_loops` must have run."""
    context = Context(function, module, options)
    _Walk(context).run()
    function.legal = True
    if [block for block in function.blocks if fold_branch(block)]:
        cfg.analyse(function)
    _drop_trivial_phis(function)
    function.sweep()
    if context.image_loads:
        with IMPORTING:
            from wavesmith.passes.legalise.intrinsics.images import drop_unused_channels

        drop_unused_channels(context)


@final
class _Walk:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.build = context.build
        self.needs_high = demand.find_high_needs(context.function)
        self.fetched = cross_lane.read_from_other_lanes(context.function)
        self.phis = [block.phis for block in context.function.blocks]
        loops = [b.loop for b in context.function.blocks if b.loop and b.loop.header is b]
        self.counters = {each.phi: each for loop in loops for each in induction_variables(loop)}
        self.positions: dict[tuple[Block, Block], list[int]] = {}  # of an edge, among the preds
        for block in context.function.blocks:
            for position, pred in enumerate(block.preds if block.phis else []):
                self.positions.setdefault((pred, block), []).append(position)
        # By source phi and pred: the registers that come in from there.
        self.incoming: dict[tuple[int, int], list[Value]] = {}
        # Source phis whose preds were not all lowered before them, and their legal phis.
        self.open_phis: list[tuple[Value, list[Value]]] = []

    def run(self) -> None:
        context, function = self.context, self.context.function
        for block in function.blocks:
            tick()
            body = block.body
            block.phis, block.body = [], []
            self.build.block = block
            if block.index == 0:
                self._lower_arguments()
            for phi in self.phis[block.index]:
                context.parts[phi.id] = self._lower_phi(block, phi)
            for position in range(len(body) - 1):
                tick()
                source = body[position]
                self.build.line = source.line
                context.parts[source.id] = self._lower(source)
            if self.fetched:
                self._make_dwords(self.phis[block.index] + body)
                self._make_dwords([] if block.index else function.arguments)
            self._lower_terminator(block, body[-1])
        for phi, made in self.open_phis:
            edges = self._edges(phi)
            for index, register in enumerate(made):
                register.args = [edge[index] for edge in edges]
        if context.has_frozen:
            _drop_poison_flags(function)
        function.blocks[0].body[:0] = context.inputs.values()

    def _lower_arguments(self) -> None:
        for argument in self.context.function.arguments:
            self._check_size(argument)
        if self.context.function.is_kernel:
            arguments.load_kernel_arguments(self.context)
        else:
            calls.receive_arguments(self.context)

    def _make_dwords(self, sources: list[Value]) -> None:
        context = self.context
        for source in sources:
            if source in self.fetched:
                dwords = parts.to_dwords(self.build, source.type, context.parts[source.id])
                context.early_dwords[source] = dwords

    def _check_size(self, source: Value) -> None:
        if source.type.size > MAX_VALUE_BYTES:  # the reader has checked all but our own
            raise self.context.error(value_type_fault(source.type))

    def _operand(self, source: Value) -> list[Value]:
        if source.block is not None or source.op == op.ARGUMENT:
            return self.context.parts[source.id]
        self._check_size(source)
        if source.op == op.CONST and source.type.count == 1 and not source.type.members:
            return [self.build.const(source.imm, parts.part_width(source.type))]
        if source.op == op.CONST or source.op == op.UNDEF:
            return self._blank(source)
        if source.op == op.AGGREGATE:
            return [part for member in source.args for part in self._operand(member)]
        if source.op == op.BYTES:
            data = source.imm.to_bytes(source.type.count, "little")
            return [self.build.const(byte) for byte in data]
        return [self._address(source)] if source.op == op.ADDRESS else self._lower(source)

    def _blank(self, source: Value) -> list[Value]:
        if source.type.kind == OPAQUE:
            return [source]
        found: list[Value] = []
        for field, _ in parts.fields(source.type):
            width = parts.part_width(field.scalar)
            part = self.build.undef(width) if source.op == op.UNDEF else self.build.const(0, width)
            found.extend([part] * field.count)
        return found

    def _address(self, source: Value) -> Value:
        if source.type.bits != 64 and source.type.space != CONSTANT_32:
            what = f"global {source.symbol} in address space {source.type.space}"
            raise self.context.unsupported(what)
        made = self.context.symbols.get(source.symbol)
        if made is None:
            made = self.context.symbols[source.symbol] = Value(op.ADDRESS, I64, [])
            made.symbol = source.symbol
        return made if source.type.bits == 64 else self.build.extract(made, 0)

    def _lower(self, source: Value) -> list[Value]:
        self._check_size(source)
        args = [self._operand(arg) for arg in source.args]
        if source.type is I64 and source.id >= 0 and not self.needs_high[source.id]:
            low = self._low_dword(source, args)
            if low is not None:
                return [self.build.pair(low, self.build.undef())]
        if source.type.count > 1 and source.type.scalar is I16:
            paired = short_vectors.lower_in_pairs(self.context, source, args)
            if paired:
                return paired
        is_wide = source.type.bits >= 128 or (bool(args) and source.args[0].type.bits >= 128)
        if is_wide and looks_into_quads(source):
            return quads.lower_quad(self.context, source, args)
        is_intrinsic = source.op == op.CALL and source.symbol.startswith("llvm.")
        key: int | str = source.symbol if is_intrinsic else source.op
        lower = operations.ELEMENTWISE.get(key)
        if lower is None:
            whole = operations.WHOLE.get(key)
            if whole is None:
                return operations.lower_by_family(self.context, source, args)
            return whole(self.context, source, args)
        return [
            lower(self.context, source, [arg[index % len(arg)] for arg in args])
            for index in range(source.type.count)
        ]

    def _low_dword(self, source: Value, args: list[list[Value]]) -> Value | None:
        build = self.build
        if source.op == op.LSHR or source.op == op.ASHR:
            count = args[1][0]
            if count.op != op.CONST or count.imm >= 32 or args[0][0].sign_bits > 32:
                return None
            low, high = build.dwords(args[0][0])
            return build.funnel(high, low, count.imm)
        if not demand.works_upwards(source):
            return None
        lows = [build.extract(arg[0], 0) for arg in args]
        if source.op == op.SELECT:
            return build.select(lows[0], lows[1], lows[2])
        return build.binary(source.op, lows[0], lows[1])

    def _edges(self, phi: Value) -> list[list[Value]]:
        return [self.incoming[phi.id, position] for position in range(len(phi.args))]

    def _lower_phi(self, block: Block, phi: Value) -> list[Value]:
        build = self.build
        build.line = phi.line
        if all(pred.index < block.index for pred in block.preds):
            edges = self._edges(phi)
            made = [self._merge([edge[n] for edge in edges]) for n in range(len(edges[0]))]
        else:
            made = self._open_phi(block, phi)
        return parts.from_registers(build, phi.type, made)

    def _open_phi(self, block: Block, phi: Value) -> list[Value]:
        """The registers of a phi that is still waiting for some of its operands."""
        indices = [pred.index for pred in block.preds]
        entry = indices.index(min(indices))
        start = self.incoming[phi.id, entry]
        made = [self.build.append(Value(op.PHI, I1 if r.type is I1 else I32, [])) for r in start]
        self.open_phis.append((phi, made))
        bits = self._counter_bits(phi, start)
        if bits == -1:
            return made
        return [
            known_bits.declare(register, bits >> 32 * n) if bits >> 32 * n else self.build.const(0)
            for n, register in enumerate(made)
        ]

    def _counter_bits(self, phi: Value, start: list[Value]) -> int:
        """The bits that an induction variable may have, by its start, its step and its bound."""
        counter = self.counters.get(phi)
        if counter is None or (phi.type is not I32 and phi.type is not I64):
            return -1
        if counter.next.op != op.ADD or counter.step.op != op.CONST:
            return -1
        first = sum([known_bits.possible(dword) << 32 * n for n, dword in enumerate(start)])
        aligned = -((first | counter.step.imm) & -(first | counter.step.imm))
        bound = counter.bound
        legal = [] if bound is None else self._operand(bound)
        if not legal:  # as for one that is made in the loop, and so not yet lowered
            return aligned
        is_exact = all(each.op == op.CONST for each in start + legal)
        most = counter.largest(first, known_bits.possible(legal[0]), is_exact)
        return aligned if most < 0 else aligned & ones(max(most, first).bit_length())

    def _merge(self, choices: list[Value]) -> Value:
        if all(choice is choices[0] for choice in choices):
            return choices[0]
        key = (op.PHI, self.build.block, tuple(choices))
        found = self.build.find(key)
        if found is None:
            found = Value(op.PHI, I1 if choices[0].type is I1 else I32, choices)
            known_bits.infer(found)
            self.build.record(key, found)
        return found

    def _lower_terminator(self, block: Block, source: Value) -> None:
        build = self.build
        build.line = source.line
        for succ in dict.fromkeys(block.succs):
            if self.phis[succ.index]:
                self._send(block, succ)
        args = [part for arg in source.args for part in self._operand(arg)]
        if source.op == op.RET and source.args:
            args = calls.returned_dwords(self.context, args)
        elif source.op == op.SWITCH:
            args = self._switch_operands(source.args[0].type.bits, args)
        made = build.append(Value(source.op, VOID, args))
        made.flags, made.symbol = source.flags, source.symbol

    def _send(self, block: Block, succ: Block) -> None:
        """Put what the phis of `succ` take from this block into registers here."""
        for position in self.positions[block, succ]:
            for phi in self.phis[succ.index]:
                data = self._operand(phi.args[position])
                self.incoming[phi.id, position] = parts.to_registers(self.build, phi.type, data)

    def _switch_operands(self, bits: int, args: list[Value]) -> list[Value]:
        build = self.build
        if bits <= 64:
            return [integers.extend(build, arg, bits, False) for arg in args]
        chosen = build.const(0)
        for case in range(1, len(args)):
            matches = integers.compare(build, op.EQ, bits, args[0], args[case])
            chosen = build.select(matches, case, chosen)
        return [chosen] + [build.const(case) for case in range(1, len(args))]


def _drop_poison_flags(function: Function) -> None:
    """A freeze leaves no trace, so nothing may take a sum that wraps for poison any longer."""
    for value in function.operations():
        if value.type is I32 or value.type is I64:
            value.flags &= ~(op.NSW | op.NUW | op.DISJOINT)


def _drop_trivial_phis(function: Function) -> None:
    """Replace each phi that repeats another, or has only one operand besides itself."""
    for block in reversed(function.blocks):
        seen: dict[tuple[Value, ...], Value] = {}
        for phi in block.phis:
            args = tuple([resolve(arg) for arg in phi.args])
            others = [arg for arg in args if arg is not phi]
            if others and all(arg is others[0] for arg in others):
                phi.replacement = others[0]
            elif seen.setdefault(args, phi) is not phi:
                phi.replacement = seen[args]
