"""Works out a 64-bit address from the one before it, where that is one addition. On legal form.

Each address is written as a polynomial in the values that it comes from. An extension is looked
through only if nothing under it wraps, so the difference between two addresses is exact. A flag may
promise that: had the earlier address been poison, its access would have been undefined.
"""

from typing import Final, final

from wavesmith.analysis.known_bits import is_non_negative, is_sum
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import signed
from wavesmith.ir.types import CONSTANT, GLOBAL, I32, I64
from wavesmith.ir.values import Block, Function, Value
from wavesmith.passes.combine.induction import extension_of, never_wraps
from wavesmith.passes.legalise.integer import integers
from wavesmith.passes.legalise.memory.addresses import split_constant
from wavesmith.rewrite.builder import Builder

# The factor of each monomial. A monomial is 0, an atom's number, or two of those side by side.
Polynomial = dict[int, int]

_ATOM_BITS: Final = 28
_MOST_TERMS: Final = 12
_DEEPEST: Final = 10
_FEWEST_STEPS: Final = 2  # that pay for widening a stride


def chain_addresses(function: Function) -> bool:
    """Says whether anything changed. The function must then be swept."""
    chains = _Chains(function)
    changed = False
    for block in function.blocks:
        accesses = [value for value in block.body if _is_candidate(value)]
        if len(accesses) > _FEWEST_STEPS:
            changed = chains.rewrite(block, accesses) or changed
    return changed


def _is_candidate(value: Value) -> bool:
    """A pointer plus an unsigned dword is left alone, as the instruction may add those itself."""
    if (value.op != op.LOAD and value.op != op.STORE) or value.access is None:
        return False
    base = split_constant(value.args[0])[0]
    if value.access.space not in (GLOBAL, CONSTANT) or base.op != op.ADD:
        return False
    return not any(arg.op == op.CONCAT and arg.args[1].op == op.CONST for arg in base.args)


def _sum(left: Polynomial, right: Polynomial, sign: int) -> Polynomial:
    total = left.copy()
    for monomial, factor in right.items():
        total[monomial] = total.get(monomial, 0) + sign * factor
        if total[monomial] == 0:
            del total[monomial]
    return total


def _product(left: Polynomial, right: Polynomial) -> Polynomial | None:
    """None if it would have a product of three atoms."""
    total: Polynomial = {}
    for first, factor in left.items():
        for second, other in right.items():
            low, high = min(first, second), max(first, second)
            if low and high >> _ATOM_BITS:
                return None
            monomial = low << _ATOM_BITS | high
            total[monomial] = total.get(monomial, 0) + factor * other
    return total


def _only_accessed(accesses: list[Value]) -> set[Value]:
    """The bases that nothing but these accesses needs."""
    counts: dict[Value, int] = {}
    for access in accesses:
        address = access.args[0]
        counts[address] = counts.get(address, 0) + 1
        base = split_constant(address)[0]
        if base is not address and counts[address] == address.uses:
            counts[base] = counts.get(base, 0) + 1
    return {value for value, count in counts.items() if count == value.uses}


@final
class _Link:
    """A base is `previous + factor * atom + constant`."""

    def __init__(self, previous: Value, atom: int, factor: int, constant: int) -> None:
        self.previous = previous
        self.atom = atom
        self.factor = factor
        self.constant = constant


@final
class _Chains:
    def __init__(self, function: Function) -> None:
        self.build = Builder(function.blocks[0])
        self.known: dict[tuple[Value, int], Polynomial] = {}
        self.atoms: list[tuple[Value, int]] = [(self.build.absent, 0)]  # with NSW, NUW or 0
        self.numbers: dict[tuple[Value, int], int] = {}

    def rewrite(self, block: Block, accesses: list[Value]) -> bool:
        links = self._find_links(block, accesses)
        if not links:
            return False
        build, chosen = self.build, set(accesses)
        made: dict[Value, tuple[Value, int]] = {}  # by old base: the new one, and what it lacks
        for value in build.start(block):
            if value in chosen:
                build.line = value.line
                base, offset = split_constant(value.args[0])
                if base in links:
                    if base not in made:
                        link = links[base]
                        start, lacking = made.get(link.previous, (link.previous, 0))
                        made[base] = build.add(start, self._step(link)), lacking + link.constant
                    value.args[0] = build.add(made[base][0], made[base][1] + offset)
            block.body.append(value)
        return True

    def _step(self, link: _Link) -> Value:
        if link.atom == 0:
            return self.build.const(0, 64)
        value, extension = self.atoms[link.atom]
        if extension:
            value = integers.resize(self.build, value, 32, 64, extension == op.NSW)
        return integers.binary(self.build, op.MUL, 64, value, link.factor)

    def _find_links(self, block: Block, accesses: list[Value]) -> dict[Value, _Link]:
        replaceable = _only_accessed(accesses)
        links: dict[Value, _Link] = {}
        steps: dict[tuple[int, int], int] = {}
        latest: dict[int, Value] = {}  # by the pointer that they start from
        for base in dict.fromkeys([split_constant(access.args[0])[0] for access in accesses]):
            form = self._expand(base, 0, _DEEPEST)
            pointer = min([each for each in form if self._is_pointer(each)], default=0)
            previous = latest.get(pointer)
            latest[pointer] = base
            if previous is None or base.block is not block or base not in replaceable:
                continue
            difference = _sum(form, self._expand(previous, 0, _DEEPEST), -1)
            constant = difference.pop(0, 0)
            atom = max(difference, default=0)
            if len(difference) <= 1 and atom >> _ATOM_BITS == 0:
                link = links[base] = _Link(previous, atom, difference.get(atom, 0), constant)
                steps[atom, link.factor] = steps.get((atom, link.factor), 0) + 1
        return {
            base: link
            for base, link in links.items()
            if link.atom == 0 or steps[link.atom, link.factor] >= _FEWEST_STEPS
        }

    def _is_pointer(self, monomial: int) -> bool:
        return 0 < monomial < len(self.atoms) and self.atoms[monomial][1] == 0

    def _expand(self, value: Value, extension: int, depth: int) -> Polynomial:
        """A 64-bit value; or with NSW or NUW, a dword's extension."""
        if value.op == op.CONST:
            return {0: value.imm if extension == op.NUW else signed(value.imm, value.type.bits)}
        found = self.known.get((value, extension))
        if found is None:
            is_integer = value.type is (I32 if extension else I64) and len(value.args) == 2
            found = self._from_operands(value, extension, depth) if depth and is_integer else None
            if found is None or len(found) > _MOST_TERMS:
                found = {self._atom(value, extension): 1}
            self.known[value, extension] = found
        return found

    def _atom(self, value: Value, extension: int) -> int:
        key = (value, op.NSW if extension and is_non_negative(value) else extension)
        if key not in self.numbers:
            self.numbers[key] = len(self.atoms)
            self.atoms.append(key)
        return self.numbers[key]

    def _from_operands(self, value: Value, extension: int, depth: int) -> Polynomial | None:
        opcode, (left, right) = value.op, value.args
        if opcode == op.CONCAT:
            inner = extension_of(value)
            return self._expand(left, inner & op.NSW or inner, depth - 1) if inner else None
        is_linear = opcode == op.SUB or is_sum(value)
        is_product = opcode == op.MUL or (opcode == op.SHL and right.op == op.CONST)
        if opcode == op.SMULWIDE or opcode == op.UMULWIDE:
            extension = op.NSW if opcode == op.SMULWIDE else op.NUW
        elif not (is_linear or is_product) or (extension and not never_wraps(value) & extension):
            return None
        first = self._expand(left, extension, depth - 1)
        if opcode == op.SHL:
            return _product(first, {0: 1 << right.imm})
        second = self._expand(right, extension, depth - 1)
        if is_linear:
            return _sum(first, second, -1 if opcode == op.SUB else 1)
        return _product(first, second)
