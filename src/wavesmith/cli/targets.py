"""`wavesmith targets`: the processors, and what one of them has."""

import argparse
from collections.abc import Callable
from fnmatch import fnmatchcase

from wavesmith.cli.table import show_table
from wavesmith.errors import Error
from wavesmith.target.catalog import PROCESSORS
from wavesmith.target.description import Description, OperandTypeInfo, describe

Rows = list[list[str]]


def _summary(description: Description) -> Rows:
    limits = [[name, str(value)] for name, value in description.limits.items()]
    return [*limits, ["features", " ".join(description.features)]]


def _registers(description: Description) -> Rows:
    return [[name, str(bits), base_class] for name, bits, base_class in description.registers]


def _classes(description: Description) -> Rows:
    return [
        [name, str(bits), str(order or ""), str(len(registers)), _outline(registers)]
        for name, bits, order, registers in description.register_classes
    ]


def _outline(registers: tuple[str, ...]) -> str:
    return " ".join([*registers[:2], "...", registers[-1]] if len(registers) > 4 else registers)


def _operand_types(description: Description) -> Rows:
    return [list(operand_type) for operand_type in description.operand_types]


def _instructions(description: Description) -> Rows:
    return [
        [each.mnemonic, each.name if each.name != each.mnemonic else "", " ".join(each.flags)]
        for each in description.instructions
    ]


def _forms(description: Description) -> Rows:
    rows = []
    for instruction in description.instructions:
        for form in instruction.forms:
            operands = [f"{operand.name}:{_type_text(operand.type)}" for operand in form.operands]
            row = [form.mnemonic, str(form.size), " ".join(operands), " ".join(form.modifiers)]
            rows.append(row)
    return rows


def _type_text(operand: OperandTypeInfo) -> str:
    immediates = "" if operand.immediates == "none" else operand.immediates
    return "|".join(filter(None, (operand.register_class, immediates))) or operand.kind


TOPICS: dict[str, tuple[list[str], Callable[[Description], Rows]]] = {
    "summary": (["property", "value"], _summary),
    "registers": (["register", "bits", "base class"], _registers),
    "classes": (["class", "bits", "order", "size", "registers"], _classes),
    "operand-types": (["kind", "value", "register class", "immediates"], _operand_types),
    "instructions": (["mnemonic", "shared name", "flags"], _instructions),
    "forms": (["form", "bytes", "operands", "modifiers"], _forms),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("processor", nargs="?", help="without one, the processors are listed")
    parser.add_argument("topic", nargs="?", choices=TOPICS, default="summary")
    parser.add_argument("pattern", nargs="?", default="*", help="only these rows, as in 'v_add_*'")
    parser.add_argument("--mattr", default="", help="modes, such as +wavefrontsize64")


def main(options: argparse.Namespace) -> int:
    if options.processor is None:
        rows = [[each.name, each.group, " ".join(each.aliases)] for each in PROCESSORS]
        show_table(["processor", "group", "also called"], rows)
        return 0
    description = describe(options.processor, options.mattr)
    headings, make_rows = TOPICS[options.topic]
    pattern = options.pattern.replace("[", "[[]")  # brackets belong to register names
    rows = [row for row in make_rows(description) if fnmatchcase(row[0], pattern)]
    if not rows:
        raise Error(f"none of {description.name}'s {options.topic} matches '{options.pattern}'")
    show_table(headings, rows)
    return 0
