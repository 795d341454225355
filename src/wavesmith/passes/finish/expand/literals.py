"""Before GFX10 a compare takes a literal only in its short form, whose result is vcc.

Asking for vcc in advance would make masks fight over it. So the constant is selected into an SGPR,
and goes back into the compare here if that has vcc anyway and is the constant's only use.
"""

from wavesmith.machine import code
from wavesmith.machine.code import MachineFunction, Operand, Operation
from wavesmith.passes.finish.build import change_form
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.target.processors import Target
from wavesmith.target.registers import LITERAL, VCC, VGPR0


def fold_compare_literals(function: MachineFunction) -> None:
    if function.target.has(Feature.VOP3_LITERAL):
        return
    for block in function.blocks:
        unread: dict[int, Operation] = {}  # by register: the copy that gave it a constant
        for operation in block.operations:
            if unread and operation.flags & Flag.COMPARE:
                _fold(function.target, operation, unread)
            for source in operation.sources if unread else []:
                for register in source.registers:
                    unread.pop(register, None)
            if operation.kind == code.COPY and len(operation.sources) == 1:
                if operation.sources[0].place == LITERAL and operation.results[0].registers:
                    unread[operation.results[0].registers[0]] = operation


def _fold(target: Target, compare: Operation, unread: dict[int, Operation]) -> None:
    form = compare.form
    if form is None or form.variant != Variant.GENERAL or compare.modifiers or compare.verbatim:
        return
    if compare.results[0].place != VCC:
        return
    for position, name in enumerate((form.instruction.name, form.instruction.twin)):
        scalar, vector = compare.sources[position], compare.sources[1 - position]
        if form.instruction.flags & Flag.COMMUTATIVE:
            name = form.instruction.name
        instruction = target.instruction(name) if name else None
        short = None if instruction is None else instruction.form(Variant.E32)
        if short is not None and _is_last_use(scalar, unread) and vector.place >= VGPR0:
            copy = unread[scalar.registers[0]]
            bits = copy.sources[0].literal & (1 << form.slots[1 + position].type.bits) - 1
            if target.inline_code(bits, short.slots[1].type) < 0:
                change_form(compare, short)
                compare.sources = [code.literal(bits), vector]
                copy.results, copy.sources = [], []
            return


def _is_last_use(source: Operand, unread: dict[int, Operation]) -> bool:
    is_single = source.bank == code.SCALAR and source.size == 1
    return is_single and source.dead != 0 and source.registers[0] in unread
