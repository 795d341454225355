"""Reduces an expression to what a relocation can say: `plus - minus + constant`.

No instruction changes its size after it is read, so a label's offset is final once it is defined.
"""

from wavesmith.codeobject.descriptor import prefetch_size
from wavesmith.codeobject.elf import Home, Symbol
from wavesmith.codeobject.occupancy import extra_sgprs, stated_occupancy, total_vgprs
from wavesmith.errors import Error
from wavesmith.mc.expressions import SYMBOL, Expression, fold, wrap
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_MAX_DEPTH: Final = 200


@final
class Value:
    def __init__(
        self,
        constant: int,
        plus: Symbol | None = None,
        minus: Symbol | None = None,
        specifier: str = "",
    ) -> None:
        self.constant = constant
        self.plus = plus
        self.minus = minus
        self.specifier = specifier  # of `plus`


@final
class Evaluator:
    """It remembers what variables come to, so make a new one after any definition."""

    def __init__(
        self, symbols: dict[str, Symbol], variables: dict[str, int | Expression], target: Target
    ) -> None:
        self.symbols = symbols
        self.variables = variables
        self.target = target
        self._known: dict[str, Value] = {}

    def constant(self, expression: int | Expression, depth: int = 0) -> int:
        value = self.value(expression, depth)
        for symbol in (value.plus, value.minus):
            if symbol is not None:
                why = "is an address" if symbol.is_defined else "is not defined"
                raise Error(f"expected a constant, but `{symbol.name}` {why}")
        return value.constant

    def is_absolute(self, expression: int | Expression, seen: set[str], depth: int = 0) -> bool:
        """Whether it is made of numbers and of variables that are. `seen` are known to be."""
        if isinstance(expression, int):
            return True
        if expression.operator != SYMBOL:
            return all(self.is_absolute(each, seen, depth + 1) for each in expression.operands)
        name = expression.name
        if expression.specifier or name not in self.variables or depth > _MAX_DEPTH:
            return False
        if name not in seen and not self.is_absolute(self.variables[name], seen, depth + 1):
            return False
        seen.add(name)
        return True

    def value(self, expression: int | Expression, depth: int = 0) -> Value:
        if isinstance(expression, int):
            return Value(expression)
        operator, operands = expression.operator, expression.operands
        if operator == SYMBOL:
            return self._symbol(expression.name, expression.specifier, depth)
        if operator in ("+", "-"):
            left = self.value(operands[0] if len(operands) == 2 else 0, depth + 1)
            return _sum(left, self.value(operands[-1], depth + 1), operator == "-")
        constants = [self.constant(operand, depth + 1) for operand in operands]
        return Value(self._apply(operator, constants))

    def _apply(self, operator: str, values: list[int]) -> int:
        if operator == "occupancy":
            return stated_occupancy(values)
        count = {"extrasgprs": 3, "instprefsize": 1, "totalnumvgprs": 2}.get(operator)
        if count is None:
            return fold(operator, values)
        if len(values) != count:
            raise Error(f"{operator} takes {count} arguments")
        if operator == "instprefsize":
            return prefetch_size(self.target, values[0])
        if operator == "totalnumvgprs":
            return total_vgprs(self.target, values[1], values[0])
        return extra_sgprs(self.target, values[0] != 0, values[1] != 0, values[2] != 0)

    def _symbol(self, name: str, specifier: str, depth: int) -> Value:
        if name not in self.symbols:
            self.symbols[name] = Symbol(name)
        symbol = self.symbols[name]
        if name not in self.variables or symbol.section is not None:
            if symbol.home == Home.ABSOLUTE and not specifier:
                return Value(symbol.offset)
            return Value(0, symbol, None, specifier)
        if name not in self._known:
            if depth > _MAX_DEPTH:
                raise Error(f"`{name}` is defined by itself, or through too many other symbols")
            self._known[name] = self.value(self.variables[name], depth + 1)
        value = self._known[name]
        if not specifier:
            return value
        if value.minus is not None or value.specifier:
            raise Error(f"`{name}` is no plain address, so @{specifier} does not apply to it")
        if value.plus is None:
            return Value(0, symbol, None, specifier)
        return Value(value.constant, value.plus, None, specifier)


def _sum(left: Value, right: Value, subtract: bool) -> Value:
    if subtract and right.specifier:
        raise Error(f"a symbol with @{right.specifier} cannot be subtracted")
    constant = left.constant + (-right.constant if subtract else right.constant)
    specifier = left.specifier or right.specifier
    added = [left.plus, right.minus if subtract else right.plus]
    taken = [left.minus, right.plus if subtract else right.minus]
    for first in range(0 if specifier else 2):
        for second in range(2):
            plus, minus = added[first], taken[second]
            if plus is not None and minus is not None and _move_together(plus, minus):
                constant += plus.offset - minus.offset
                added[first] = taken[second] = None
    if all(added) or all(taken):
        raise Error("two addresses cannot be added")
    return Value(wrap(constant), added[0] or added[1], taken[0] or taken[1], specifier)


def _move_together(first: Symbol, second: Symbol) -> bool:
    return first is second or (first.section is not None and first.section is second.section)
