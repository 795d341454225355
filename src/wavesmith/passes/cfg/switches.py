"""Lower each switch to a search tree of compares, with a short chain at each leaf."""

from wavesmith.ir import cfg
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I1, Type, integer
from wavesmith.ir.values import Block, Function, Value, constant
from wavesmith.typed import Final, final

_LONGEST_CHAIN: Final = 3


@final
class _Run:
    """Consecutive case values that share a target."""

    def __init__(self, low: int, target: Block) -> None:
        self.low = low
        self.high = low
        self.target = target


def lower_switches(function: Function) -> None:
    for block in list(function.blocks):
        if block.body[-1].op == op.SWITCH:
            _Search(function, block).build()


@final
class _Search:
    def __init__(self, function: Function, block: Block) -> None:
        self.function = function
        self.block = block
        self.switch = block.body.pop()
        self.key = self.switch.args[0]
        self.type: Type = integer(32 * self.key.type.dwords)
        self.default = block.succs[0]
        self.incoming: dict[Block, list[Value]] = {}  # what each target's phis took from the switch

    def build(self) -> None:
        runs = self._runs()
        for target in self.block.succs:
            if target not in self.incoming:
                position = target.preds.index(self.block)
                self.incoming[target] = [phi.args[position] for phi in target.phis]
                others = [n for n, pred in enumerate(target.preds) if pred is not self.block]
                cfg.keep_preds(target, others)
        work = [(self.block, runs)]
        while work:
            block, runs = work.pop()
            if not runs:
                self._branch(block, [], [self.default])
            elif len(runs) > _LONGEST_CHAIN:
                middle = len(runs) // 2
                below, above = self._new_block(), self._new_block()
                test = self._compare(block, op.ULT, self.key, runs[middle].low)
                self._branch(block, [test], [below, above])
                work += [(below, runs[:middle]), (above, runs[middle:])]
            else:
                rest = self._new_block() if len(runs) > 1 else self.default
                self._branch(block, [self._is_in(block, runs[0])], [runs[0].target, rest])
                if len(runs) > 1:
                    work.append((rest, runs[1:]))

    def _runs(self) -> list[_Run]:
        targets = {
            case.imm: target
            for case, target in zip(self.switch.args[1:], self.block.succs[1:], strict=True)
            if target is not self.default
        }
        runs: list[_Run] = []
        for number in sorted(targets):
            if runs and runs[-1].high == number - 1 and runs[-1].target is targets[number]:
                runs[-1].high = number
            else:
                runs.append(_Run(number, targets[number]))
        return runs

    def _is_in(self, block: Block, run: _Run) -> Value:
        if run.low == run.high:
            return self._compare(block, op.EQ, self.key, run.low)
        offset = self.key
        if run.low:
            offset = block.append(Value(op.ADD, self.type, [offset, constant(self.type, -run.low)]))
        return self._compare(block, op.ULE, offset, run.high - run.low)

    def _compare(self, block: Block, predicate: int, value: Value, bound: int) -> Value:
        test = block.append(Value(op.ICMP, I1, [value, constant(self.type, bound)], predicate))
        test.aux = self.type
        test.line = self.switch.line
        return test

    def _new_block(self) -> Block:
        self.function.blocks.append(Block("case"))
        return self.function.blocks[-1]

    def _branch(self, block: Block, args: list[Value], targets: list[Block]) -> None:
        cfg.terminate(block, op.CONDBR if args else op.BR, args, targets)
        for target in targets:
            for phi, arg in zip(target.phis, self.incoming.get(target, []), strict=True):
                phi.args.append(arg)
