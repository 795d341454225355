"""Print machine IR as text that `reader` reads back, at any point from selection to emission."""

from wavesmith.ir.locations import Locations
from wavesmith.ir.values import Access
from wavesmith.lazy import IMPORTING
from wavesmith.machine import code, syntax
from wavesmith.machine.code import UNASSIGNED, Block, MachineFunction, Operand, Operation
from wavesmith.machine.concrete import slot_operands
from wavesmith.target.processors import Target
from wavesmith.target.registers import (
    BANK_OF,
    FILES,
    HALF,
    LITERAL,
    OPERAND_COUNT,
    ZERO,
    is_inline_constant,
    register_name,
)
from wavesmith.target.switches import spell_switches

_HEADER = f"{syntax.HEADER} {syntax.VERSION}"


def print_functions(functions: list[MachineFunction], given: Target, locations: Locations) -> str:
    """`given` is the target of the options, which the module may have added features to."""
    texts = [print_function(each, given, locations) for each in functions]
    return "\n".join(texts) or _HEADER + "\n"


def print_function(
    function: MachineFunction, given: Target | None = None, locations: Locations | None = None
) -> str:
    lines = [_HEADER]
    if given is not None and function.target.switches != given.switches:
        lines.append(f"mattr {spell_switches(dict(sorted(function.target.switches.items())))}")
    lines.append(f"{'kernel' if function.is_kernel else 'function'} {_quoted(function.name)}")
    lines += [f"  .{setting}" for setting in _settings(function)]
    lines.append(f"  .registers {len(function.banks)}")
    linear, logical = implied_preds(function, False), implied_preds(function, True)
    for block, preds, lane_preds in zip(function.blocks, linear, logical, strict=True):
        lines.append(_block_heading(block, preds, lane_preds))
        lines += [f"  {print_operation(phi)} spilled" for phi in block.memory_phis]
        for operation in block.phis + block.operations:
            words = [print_operation(operation, function.assigned)]
            for each in () if locations is None else locations.at(operation.line):
                words.append(f"at={each.line}:{each.column}:{_quoted(each.file)}")
            lines.append("  " + " ".join(words))
    return "\n".join(lines) + "\n"


def implied_preds(function: MachineFunction, logical: bool) -> list[list[Block]]:
    """For each block, the blocks that lead to it, in the order of the code."""
    preds: dict[Block, list[Block]] = {block: [] for block in function.blocks}
    for block in function.blocks:
        for successor in block.lane_succs if logical else block.succs:
            preds.setdefault(successor, []).append(block)
    return [preds[block] for block in function.blocks]


def _quoted(text: str) -> str:
    with IMPORTING:
        import json

    return json.dumps(text)


def _settings(function: MachineFunction) -> list[str]:
    blank = MachineFunction("", function.target, function.is_kernel)
    settings = []
    names = syntax.NUMBERS + syntax.SWITCHES + syntax.PLACES + syntax.PLACE_LISTS
    for name in (*names, *syntax.PLACE_SETS, "spill_slots", "inputs"):
        value = getattr(function, name)
        if value == getattr(blank, name):
            continue
        if name in syntax.PLACE_SETS:
            words = _place_set(value)
        elif name in syntax.PLACES:
            words = [register_name(value)]
        elif name in syntax.PLACE_LISTS:
            words = [register_name(place) for place in value]
        else:
            words = [str(each) for each in value] if isinstance(value, list) else [str(int(value))]
        settings.append(f"{name} {','.join(words)}")
    return settings


def _place_set(places: int) -> list[str]:
    """Runs of numbered registers are written as tuples."""
    words = []
    first = 0
    while first < OPERAND_COUNT:
        end = first + 1
        if places >> first & 1:
            while BANK_OF[first] in FILES and BANK_OF[end] == BANK_OF[first] and places >> end & 1:
                end += 1
            words.append(register_name(first, end - first))
        first = end
    return words


def _block_heading(block: Block, preds: list[Block], lane_preds: list[Block]) -> str:
    words = [f"bb{block.index}:"]
    if block.depth:
        words.append(f"depth={block.depth}")
    nothing: list[Block] = []
    for name, blocks, implied in (
        ("succs", block.succs, nothing),
        ("lane_succs", block.lane_succs, block.succs),
        ("preds", block.preds, preds),
        ("lane_preds", block.lane_preds, lane_preds),
    ):
        if blocks != implied:
            words.append(f"{name}=" + ",".join([f"bb{each.index}" for each in blocks]))
    return " ".join(words)


def print_operation(operation: Operation, shows_dead: bool = False) -> str:
    """Which operands are dead can be worked out again only before assignment."""
    fields: list[Operand] = []  # the operands that hold a field's value and not an operand number
    form, name = operation.form, operation.name
    if form is not None:
        if form.halves:
            name = "::".join([half.instruction.name for half in form.halves])
        else:
            name += syntax.VARIANT_SUFFIXES[form.variant]
            name += f"{syntax.NSA_SUFFIX}{form.address_count}" if form.address_count > 1 else ""
        if len(operation.results) + len(operation.sources) >= len(form.slots):
            pairs = zip(form.slots, slot_operands(operation), strict=False)
            fields = [operand for slot, operand in pairs if not slot.type.is_register]
    results = ", ".join([_operand(each) for each in operation.results])
    sources = ", ".join(
        [f"#{each.place}" if each in fields else _operand(each) for each in operation.sources]
    )
    words = [f"{results} =" if results else "", name, sources, *_details(operation)]
    dead = [str(operand.dead) for operand in operation.results + operation.sources]
    if shows_dead and set(dead) - {"0"}:
        words.append("dead=" + ",".join(dead))
    return " ".join([word for word in words if word])


def _operand(operand: Operand) -> str:
    place = operand.place
    if operand.registers:
        names = [f"%{syntax.BANK_LETTERS[operand.bank]}{each}" for each in operand.registers]
        text = names[0] if len(names) == 1 else f"({' '.join(names)})"
        return text if place == UNASSIGNED else f"{text}@{register_name(place, operand.size)}"
    if place == LITERAL:
        return hex(operand.literal)
    if not 0 <= place < OPERAND_COUNT or not (BANK_OF[place] or is_inline_constant(place)):
        return f"#{place}"
    if BANK_OF[place]:
        is_pair = operand.size == 2 and BANK_OF[place] not in FILES
        name = register_name(place, operand.size)
        return f"{name}[0:1]" if is_pair and name == register_name(place) else name
    if place >= HALF:
        return syntax.FLOAT_CONSTANTS[place - HALF]
    return str(place - ZERO if place <= ZERO + 64 else ZERO + 64 - place)


def _details(operation: Operation) -> list[str]:
    words = [f"{name}:{value}" for name, value in operation.modifiers.items()]
    form = operation.form
    own = Operation(operation.kind, [], []).flags if form is None else form.instruction.flags
    words += [name for name, flag in syntax.FLAGS.items() if operation.flags & ~own & flag]
    if operation.verbatim:
        words.append("verbatim")
    if operation.ties:
        words.append("ties=" + ",".join([str(tie) for tie in operation.ties]))
    if operation.partner >= 0:
        words.append(f"partner={operation.partner}")
    if operation.number or operation.kind in (code.SPILL, code.RELOAD):
        words.append(f"number={operation.number}")
    if operation.sequence:
        words.append(f"sequence={operation.sequence}")
    if operation.target is not None:
        words.append(f"target=bb{operation.target.index}")
    if operation.access is not None:
        words += _access(operation.access)
    if operation.clobbers:
        words.append("clobbers=" + ",".join(_place_set(operation.clobbers)))
    if operation.symbol:
        words.append(_quoted(operation.symbol))
    return words


def _access(access: Access) -> list[str]:
    words = [str(getattr(access, name)) for name in syntax.ACCESS_NUMBERS]
    words += [name for name in syntax.ACCESS_SWITCHES if getattr(access, name)]
    return ["access=" + ",".join(words)] + [f"note={_quoted(note)}" for note in access.notes]
