"""What a function and all that it may call need from the kernel's start.

Needs come from uses. Front ends leave stale `amdgpu-no-*` attributes on definitions, so those are
believed only of a declaration, where there is nothing else to go by.
"""

from wavesmith.abi.arguments import READS_HIDDEN, hidden_offset
from wavesmith.abi.convention import SCALAR_INPUTS, WORKITEM_INPUTS
from wavesmith.analysis.call_graph import Totals, closure
from wavesmith.codeobject.identity import HSA
from wavesmith.codeobject.metadata import HIDDEN_SIZE
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import REPLACEABLE, Function, Module, Value
from wavesmith.machine.places import span
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

APERTURES: Final = ("shared.base", "private.base")
FLAT_SCRATCH: Final = "flat.scratch"  # private memory may be reached through flat addresses
UNKNOWN_READS: Final = -1  # of the hidden arguments: every byte

_OPT_OUTS: Final = {  # the attribute by which a declaration says that it has no such need
    **{name: opt_out for name, _, _, opt_out in SCALAR_INPUTS},
    **{name: f"amdgpu-no-workitem-id-{name[-1]}" for name in WORKITEM_INPUTS},
    FLAT_SCRATCH: "amdgpu-no-flat-scratch-init",
}


@final
class Uses:
    """What one function does itself."""

    def __init__(self, function: Function, target: Target) -> None:
        self.inputs: list[Value] = []
        self.needs = {"implicitarg.ptr"} if READS_HIDDEN in function.attributes.words else set()
        self.callees: list[str] = []  # "" stands for that of an indirect call
        self.frame_align = 0  # of its fixed allocas; 0 if there are none
        self.dynamic_frame = False
        for value in function.operations():
            if value.op == op.INPUT:
                self.inputs.append(value)
                self._need(value.symbol, target)
            elif value.op == op.CALL:
                self._call(value.symbol, target)
            elif value.op == op.ALLOCA:
                self._alloca(value)
        self.callees = list(dict.fromkeys(self.callees))

    def _need(self, name: str, target: Target) -> None:
        if name == "private.base":
            self.needs.add(FLAT_SCRATCH)
        if name not in APERTURES:
            self.needs.add(name)
        elif not target.has(Feature.APERTURE_REGISTERS):
            self.needs.update((name, "implicitarg.ptr"))

    def _call(self, symbol: str, target: Target) -> None:
        if symbol == "llvm.trap" and target.has(Feature.TRAP_NEEDS_QUEUE):
            self.needs.update(("trap.queue", "implicitarg.ptr"))
        elif symbol == "llvm.stacksave" or symbol == "llvm.stackrestore":
            self.dynamic_frame = True
        elif not symbol.startswith("llvm."):
            self.callees.append(symbol)

    def _alloca(self, value: Value) -> None:
        assert value.access is not None
        if value.args:
            self.dynamic_frame = True
        else:
            self.frame_align = max(self.frame_align, value.access.align)


@final
class CallGraph:
    """Of a module in legal form. It looks at each function when it is first asked about."""

    def __init__(self, module: Module, target: Target) -> None:
        self.module = module
        self.target = target
        self._uses: dict[str, Uses] = {}
        self._bits: dict[str, int] = {}  # by need
        self._needs = Totals(self._callees, self._own_needs)
        # A bit for each byte of the hidden arguments that may be loaded.
        self.hidden_reads = Totals(self._callees, self._own_reads)

    def definition(self, name: str) -> Function | None:
        """The function's body, if this module has it and the linker cannot take another."""
        function = self.module.functions.get(name)
        if function is None or not function.blocks or not function.legal:
            return None
        return function if function.is_entry or not is_replaceable(function.linkage) else None

    def uses(self, function: Function) -> Uses:
        if function.name not in self._uses:
            self._uses[function.name] = Uses(function, self.target)
        return self._uses[function.name]

    def reachable(self, names: list[str]) -> list[str]:
        """These functions and all that they may call."""
        return closure(names, self._callees)

    def _callees(self, name: str) -> list[str]:
        function = self.definition(name)
        return [] if function is None else self.uses(function).callees

    def needs_of_call(self, callee: str) -> set[str]:
        return self._named(self._needs.of([callee]))

    def needs_of(self, function: Function) -> set[str]:
        uses = self.uses(function)
        return uses.needs | self._named(self._needs.of(uses.callees))

    def _named(self, bits: int) -> set[str]:
        return {need for need, bit in self._bits.items() if bits & bit}

    def _own_needs(self, name: str) -> int:
        function = self.definition(name)
        needs = self._unseen_needs(name) if function is None else self.uses(function).needs
        return sum([self._bits.setdefault(need, 1 << len(self._bits)) for need in needs])

    def _own_reads(self, name: str) -> int:
        function = self.definition(name)
        return UNKNOWN_READS if function is None else _hidden_reads(function)

    def _unseen_needs(self, name: str) -> set[str]:
        function = self.module.functions.get(name)
        return undenied_needs(
            {} if function is None or function.blocks else function.attributes.words
        )


def undenied_needs(attributes: dict[str, str]) -> set[str]:
    return {need for need, opt_out in _OPT_OUTS.items() if opt_out not in attributes}


def is_replaceable(linkage: str) -> bool:
    """Whether the linker may take a definition that does something else."""
    return linkage in REPLACEABLE or linkage in ("extern_weak", "common")


def _hidden_reads(function: Function) -> int:
    """A bit for each byte of the hidden arguments that the function loads."""
    source, start = "implicitarg.ptr", 0
    if READS_HIDDEN in function.attributes.words:
        source, start = "kernarg.ptr", hidden_offset(function, HSA)
    offsets: dict[Value, int] = {}
    reads = 0
    for value in function.operations():
        if value.op == op.INPUT and value.symbol == source:
            offsets[value] = 0
        elif not offsets or not any(arg in offsets for arg in value.args):
            continue
        elif value.op == op.ADD and value.args[1].op == op.CONST:
            offsets[value] = offsets[value.args[0]] + value.args[1].imm
        elif value.op == op.LOAD and value.access and offsets[value.args[0]] < start + HIDDEN_SIZE:
            reads |= span(offsets[value.args[0]], value.access.bits // 8)
        else:
            return UNKNOWN_READS
    return reads >> start
