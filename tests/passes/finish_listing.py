"""Read assembly as a machine function, and print one, for tests of the passes that finish code."""

import re

from wavesmith.machine import code
from wavesmith.machine.concrete import inst_of
from wavesmith.mc.parser import parse_instruction
from wavesmith.mc.printer import format_instruction
from wavesmith.passes.finish.build import renumber
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import get_target
from wavesmith.target.registers import BANK_OF, LITERAL, VCC, Bank


def operation_of(text, target):
    return operation_from(parse_instruction(text, target), target)


def operation_from(inst, target):
    operation = code.instruction(inst.form, [], [])
    operation.modifiers = inst.modifiers
    implicit = []
    for index, (slot, place) in enumerate(zip(inst.form.slots, inst.operands, strict=True)):
        operand = code.immediate(place)
        if slot.type.is_register and place == LITERAL:
            operand = code.literal(inst.literal)
        elif slot.type.is_register and BANK_OF[place] & ~(Bank.OFF | Bank.NULL):
            operand = code.physical(place, inst.dwords(index))
        (operation.results if slot.is_result else operation.sources).append(operand)
        if slot.is_result and BANK_OF[place] == Bank.EXEC:
            operation.flags |= Flag.WRITES_EXEC
        if slot.tied:
            implicit.append(operand)
    if len(implicit) == 1 and inst.form.slots[0].tied:
        operation.ties = [len(operation.sources)]
    if operation.flags & Flag.READS_VCC:
        implicit.append(code.physical(VCC, target.lane_mask_dwords))
    operation.sources += implicit
    return operation


def lines_of(text):
    """Statements are separated by `;` or by lines."""
    return [line.strip() for line in re.split(r"[;\n]", text) if line.strip()]


def read(text, processor, mattr="", is_kernel=True):
    """The function as it is after layout. Each block but the first starts with `NAME:`."""
    function = code.MachineFunction("test", get_target(processor, mattr), is_kernel)
    block = function.new_block(0)
    labels, branches = {}, []
    for line in lines_of(text):
        is_label = line.endswith(":")
        last = block.operations[-1].name if block.operations else ""
        if is_label or (last.startswith("s_cbranch") and not line.startswith("s_branch")):
            previous, block = block, function.new_block(0)
            if last not in ("s_branch", "s_endpgm", "s_setpc_b64"):
                previous.succs.append(block)
        if is_label:
            labels[line[:-1]] = block
        elif line.startswith(("s_branch", "s_cbranch")):
            mnemonic, label = line.split()
            block.operations.append(operation_of(f"{mnemonic} 0", function.target))
            branches.append((block, block.operations[-1], label))
        else:
            block.operations.append(operation_of(line, function.target))
    for block, branch, label in reversed(branches):
        branch.target = labels[label]
        block.succs.insert(0, branch.target)
    renumber(function.blocks)
    return function


def text_of(operation, target):
    label = "" if operation.target is None else f"B{operation.target.index}"
    return format_instruction(inst_of(operation), target, label).strip()


def listing(function):
    return [
        text_of(operation, function.target)
        for block in function.blocks
        for operation in block.operations
    ]
