"""The groups of opcodes, and that nothing else depends on how opcodes are numbered."""

import ast
from pathlib import Path

import pytest

from wavesmith.ir import opcodes as op

SOURCE = Path(__file__).parents[2] / "src" / "wavesmith"
OPCODES = {name.upper() for name in op.NAMES} | {"GEP"}
ORDERED = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)

DIVISIONS = "udiv sdiv urem srem"
INTEGER_BINARY = f"add sub mul {DIVISIONS} shl lshr ashr and or xor"
BINARY = f"{INTEGER_BINARY} fadd fsub fmul fdiv frem"
CASTS = """trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint inttoptr bitcast
    addrspacecast"""
LEGAL_ARITHMETIC = """concat extract pack smin smax umin umax umulhi smulhi umulwide smulwide
    sext_in fshr ctpop ffbh ffbl bitreverse fma fabs fmin fmax"""
GROUPS = {
    op.is_literal: "const undef",
    op.is_constant: "const undef aggregate bytes address",
    op.is_leaf: "const undef aggregate bytes address argument",
    op.is_binary: BINARY,
    op.is_integer_binary: INTEGER_BINARY,
    op.is_division: DIVISIONS,
    op.is_shift: "shl lshr ashr",
    op.is_arithmetic: f"{BINARY} fneg icmp fcmp select {LEGAL_ARITHMETIC}",
    op.is_cast: CASTS,
    op.is_integer_cast: "trunc zext sext",
    op.has_access: "alloca load store atomicrmw cmpxchg fence",
    op.is_memory_access: "load store atomicrmw cmpxchg",
    op.is_load_or_store: "load store",
    op.is_memory_write: "store atomicrmw cmpxchg",
    op.is_terminator: "br condbr switch ret unreachable",
    op.is_source_only: f"""{DIVISIONS} fdiv frem {CASTS} freeze getelementptr extractelement
        insertelement shufflevector extractvalue insertvalue""",
    op.is_legal_only: f"{LEGAL_ARITHMETIC} input machine result prefer_scalar per_lane pick place",
}


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.__name__)
def test_a_group_has_these_members(group):
    members = {name for code, name in enumerate(op.NAMES) if group(code)}
    assert members == set(GROUPS[group].split())


def lines_that_order_opcodes(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Compare) and any(isinstance(sign, ORDERED) for sign in node.ops):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Sub)):
            operands = [node.left, node.right]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "range":
            operands = node.args
        elif isinstance(node, ast.Slice):
            operands = [bound for bound in (node.lower, node.upper) if bound]
        else:
            continue
        if any(ast.unparse(operand).partition("op.")[2] in OPCODES for operand in operands):
            yield node.lineno


def test_no_other_file_depends_on_the_numbering():
    planted = "op.OR <= x <= op.XOR\nx >= op.GEP\nrange(op.OR)\nop.OR + 1\nx[: op.OR]\nx == op.OR"
    assert sorted(lines_that_order_opcodes(planted)) == [1, 2, 3, 4, 5]
    found = [
        f"{path.relative_to(SOURCE)}:{line}"
        for path in SOURCE.rglob("*.py")
        for line in lines_that_order_opcodes(path.read_text())
    ]
    assert found == []
