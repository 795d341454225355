"""A finished function as a plain record: all that the unit needs, and none of either IR."""

from wavesmith.abi.arguments import system_of
from wavesmith.abi.launch import NO_HIDDEN, describe_launch, describe_shader, use_old_layout
from wavesmith.abi.needs import CallGraph
from wavesmith.abi.resources import Usage
from wavesmith.codeobject.identity import HSA
from wavesmith.codeobject.link_checks import missing_library
from wavesmith.codeobject.unit import Encoded, Launch, Line
from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir.values import Function
from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction
from wavesmith.mc.encoder import encode
from wavesmith.mc.inst import Inst
from wavesmith.options import Options
from wavesmith.passes.emit.body import Body
from wavesmith.passes.emit.locate import find_changes
from wavesmith.target.processors import Target
from wavesmith.typed import final, mypyc_attr


@final
@mypyc_attr(serializable=True)
class Finished:
    """`number` is its place among the module's definitions."""

    def __init__(
        self,
        function: Function,
        machine: MachineFunction,
        number: int,
        graph: CallGraph,
        options: Options,
    ) -> None:
        self.name = function.name
        self.number = number
        self.usage = Usage(function, machine, graph)
        self.lines = Body(machine, number).lines()
        self.launch: Launch | None = None
        self.missing: dict[str, Error] = {}  # by what it calls that a library should have defined
        self.changes: dict[int, int] = {}  # see `find_changes`
        table = graph.module.locations
        if not table.is_empty:
            operations = [each for each in machine.operations() if each.kind != code.COMMENT]
            self.changes = find_changes(self.lines, operations, table, function.line)
        if function.linkage == "available_externally":
            return
        system = system_of(graph.module, options)
        if function.is_kernel:
            self.launch = describe_launch(function, machine, graph)
            if system != HSA:
                self.launch.uses_hidden_arguments |= NO_HIDDEN not in function.attributes.words
            elif options.code_object_version < 5:
                use_old_layout(function, graph, self.launch)
        elif machine.is_graphics and system != HSA:
            self.launch = describe_shader(function, options.target, system)
        if any(missing_library(name) for name in self.usage.callees):
            for call in function.operations():
                if call.op == op.CALL and (problem := missing_library(call.symbol)):
                    self.missing.setdefault(call.symbol, function.error(problem, call))

    def encode(self, target: Target) -> None:
        """Each run of instructions that name no symbol, and have one location, becomes bytes."""
        lines: list[Line] = []
        changes: dict[int, int] = {}
        run: list[bytes] = []
        for index, line in enumerate(self.lines):
            is_plain = isinstance(line, Inst) and line.expression is None
            if run and (not is_plain or index in self.changes):
                lines.append(Encoded(b"".join(run)))
                run = []
            if index in self.changes:
                changes[len(lines)] = self.changes[index]
            if isinstance(line, Inst) and is_plain:
                run.append(encode(line, target))
            else:
                lines.append(line)
        self.lines = [*lines, Encoded(b"".join(run))] if run else lines
        self.changes = changes
