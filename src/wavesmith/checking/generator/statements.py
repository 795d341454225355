"""Random statements: control flow of any shape, memory accesses, calls and wave operations.

Every loop has a counter or fuel that nothing else changes. Each work-item writes only its own
memory, except in a barrier's exchange and in atomic sums. Convergent operations appear only where
the set of active lanes is beyond doubt: outside loops, before any early return.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from wavesmith.checking.generator import expressions
from wavesmith.checking.generator.expressions import Term, Variable, literal, memory_type
from wavesmith.ir import types
from wavesmith.ir.types import I1, I32, I64, Type

SLOT_BYTES = 128  # of each kind of memory, for each work-item
SHARED_OPERATIONS = ("add", "or", "xor", "umax", "min")  # one dword for each, shared by the launch
FEATURES = (
    "loops",
    "switches",
    "tangles",
    "jumps",
    "memory",
    "atomics",
    "calls",
    "waves",
    "rarities",
)

Rarity = Callable[["Statements"], None]  # writes one statement of a rare kind

_MAX_LOOP_NEST = 3
_PRIVATE = types.pointer(types.PRIVATE)
_FLAT = types.pointer(types.FLAT)


class Helper(NamedTuple):
    name: str
    result: Type
    parameters: list[Type]


class Statements(expressions.Expressions):
    def __init__(
        self, random: Random, palette: list[Type], features: list[str], rarities: Sequence[Rarity]
    ) -> None:
        super().__init__(random, palette)
        self.rarities = rarities
        self.features = features
        self.allocas: list[str] = []
        self.assignable: list[Variable] = []
        self.slots: list[Term] = []  # pointers to the work-item's own memory
        self.sums: Term | None = None
        self.helpers: list[Helper] = []
        self.jump_targets: list[str] = []  # the ends and latches of what encloses this code
        self.has_flat = True  # whether the processor has flat addresses
        self.loop_nest = 0
        self.divergent = False
        self.convergent = False  # whether convergent operations may be used here
        self.uniformity = random.choice([0.2, 0.5, 0.8])

    def allocate(self, type: Type, align: int = 0) -> Term:
        name = self.fresh("v")
        self.allocas.append(f"  {name} = alloca {type}, align {align or type.align}, addrspace(5)")
        return Term(_PRIVATE, name)

    def declare(self, value: Term, uniform: bool, assignable: bool = True) -> Variable:
        variable = Variable(value.type, self.allocate(value.type), uniform)
        self.write(variable, value)
        if assignable:
            self.variables.append(variable)
            self.assignable.append(variable)
        return variable

    def write(self, variable: Variable, value: Term) -> None:
        self.do(f"store {value}, {variable.pointer}")

    def start(self, label: str) -> None:
        self.lines.append(label[1:] + ":")

    def branch(self, condition: Term, if_true: str, if_false: str) -> None:
        self.do(f"br {condition}, label {if_true}, label {if_false}")

    def barrier(self) -> None:
        self.do('fence syncscope("workgroup") release')
        self.do("call void @llvm.amdgcn.s.barrier()")
        self.do('fence syncscope("workgroup") acquire')

    def statements(self, size: int) -> None:
        compound: dict[str, Callable[[int], None]] = {
            "": self._if, "loops": self._loop, "switches": self._switch, "tangles": self._tangle,
        }  # fmt: skip
        simple: dict[str, Callable[[], None]] = {
            "jumps": self._jump, "memory": self._access, "atomics": self._atomic,
            "calls": self._call, "waves": self._wave_operation,
            "rarities": lambda: self.random.choice(self.rarities)(self),
        }  # fmt: skip
        while size > 0:
            feature = self.random.choice(["", *self.features])
            spent = 1
            if feature in compound and size > 1 and self.chance(0.6):
                spent = self.random.randint(2, size)
                if feature in ("loops", "tangles") and self.loop_nest == _MAX_LOOP_NEST:
                    self.statements(spent - 1)
                else:
                    divergent = self.divergent  # lanes meet again at the statement's end
                    compound[feature](spent - 1)
                    self.divergent = divergent
            elif feature in simple and self.chance(0.7):
                simple[feature]()
            else:
                self._assign()
            size -= spent

    def _target(self, uniform: bool | None = None) -> Variable:
        if uniform is None:
            uniform = self.chance(0.1 if self.divergent else self.uniformity)
        fitting = [variable for variable in self.assignable if variable.uniform == uniform]
        return self.random.choice(fitting or self.assignable)

    def mix(self, value: Term, variable: Variable | None = None) -> None:
        """Usually combined with the old value, so that earlier work stays visible."""
        variable = variable or self._target(False)
        value = self.convert(value, variable.type)
        if self.chance(0.7):
            floating = variable.type.scalar.kind == types.FLOATING
            name = "fadd" if floating else self.random.choice(["add", "xor", "sub"])
            value = self.binary(name, self.read(variable), value)
        self.write(variable, value)

    def _assign(self) -> None:
        variable = self._target()
        depth = self.random.randint(0, 3)
        self.mix(self.expression(variable.type, variable.uniform, depth), variable)

    def _condition(self) -> Term:
        uniform = self.chance(self.uniformity)
        self.divergent = self.divergent or not uniform
        return self.expression(I1, uniform, self.random.randint(0, 2))

    def _small(self, limit: int) -> Term:
        uniform = self.chance(self.uniformity)
        self.divergent = self.divergent or not uniform
        return self.binary("urem", self.expression(I32, uniform, 1), limit)

    def _nested(self, size: int, targets: list[str], convergent: bool = False) -> None:
        outer_targets, outer_convergent = self.jump_targets, self.convergent
        self.jump_targets = outer_targets + targets
        self.convergent = convergent and outer_convergent
        self.statements(size)
        self.jump_targets, self.convergent = outer_targets, outer_convergent

    def _if(self, size: int) -> None:
        then, otherwise, end = self.fresh("then"), self.fresh("else"), self.fresh("end")
        first = size if self.chance(0.5) else self.random.randint(0, size)
        self.branch(self._condition(), then, end if first == size else otherwise)
        for label, share in [(then, first)] + [(otherwise, size - first)] * (first < size):
            self.start(label)
            jumpable = self.chance(0.5)
            self._nested(share, [end] * jumpable, not jumpable)
            self.do(f"br label {end}")
        self.start(end)

    def _jump(self) -> None:
        """A break, a continue or a return, from any depth."""
        if not self.jump_targets:
            return
        stay, leave = self.fresh("stay"), self.fresh("leave")
        self.branch(self.binary("and", self._condition(), self._condition()), leave, stay)
        self.start(leave)
        if self.chance(0.5):
            self._assign()
        self.do(f"br label {self.random.choice(self.jump_targets)}")
        self.start(stay)
        self.convergent = False

    def _loop(self, size: int) -> None:
        head, body, latch, end = [self.fresh(stem) for stem in ("head", "body", "latch", "done")]
        limit = literal(I32, self.random.randint(1, 4)) if self.chance(0.3) else self._small(5)
        counter = self.declare(literal(I32, 0), True, assignable=False)
        tests_first = self.chance(0.5)
        self.do(f"br label {head}")
        self.start(head)
        if tests_first:
            self.branch(self.binary("icmp ult", self.read(counter), limit), body, end)
            self.start(body)
        self.variables.append(counter)
        self.loop_nest += 1
        self._nested(size, [latch, end, end])
        self.loop_nest -= 1
        self.variables.remove(counter)
        self.do(f"br label {latch}")
        self.start(latch)
        following = self.binary("add nuw nsw", self.read(counter), 1)
        self.write(counter, following)
        if tests_first:
            self.do(f"br label {head}")
        else:
            self.branch(self.binary("icmp ult", following, limit), head, end)
        self.start(end)
        if self.chance(0.5):
            self.mix(self.read(counter), self._target())

    def _dispatch(self, labels: list[str]) -> None:
        selector = self._small(len(labels) + 2)
        numbers = self.random.sample(range(len(labels) + 2), len(labels))
        cases = [f"i32 {n}, label {label}" for n, label in zip(numbers, labels, strict=True)]
        self.do(f"switch {selector}, label {labels[0]} [ {' '.join(cases[1:])} ]")

    def _switch(self, size: int) -> None:
        labels = [self.fresh("case") for _ in range(self.random.randint(2, 5))]
        end = self.fresh("end")
        self._dispatch(self.random.sample([*labels, end, labels[0]], len(labels) + 2))
        for label, following in zip(labels, [*labels[1:], end], strict=True):
            self.start(label)
            self._nested(max(size // len(labels), 1), [end])
            self.do(f"br label {following if self.chance(0.3) else end}")
        self.start(end)

    def _tangle(self, size: int) -> None:
        """A random graph, usually irreducible. Edges that go backwards burn fuel."""
        labels = [self.fresh("knot") for _ in range(self.random.randint(2, 5))]
        end = self.fresh("end")
        fuel = self.declare(self._small(5), True, assignable=False)
        self.branch(self._condition(), labels[0], self.random.choice(labels))
        self.loop_nest += 1
        for position, label in enumerate(labels):
            self.start(label)
            later = [*labels[position + 1 :], end]
            self._nested(max(size // len(labels), 1), later)
            condition, target = self._condition(), self.random.choice([*labels, end])
            if target not in later:
                left = self.read(fuel)
                self.write(fuel, self.binary("sub", left, 1))
                condition = self.binary("and", condition, self.binary("icmp sgt", left, 0))
            self.branch(condition, target, later[0])
        self.loop_nest -= 1
        self.start(end)

    def slot(self, flat: bool = False) -> Term:
        """Sometimes a flat pointer whose address space differs from lane to lane."""
        if not self.has_flat or (not flat and self.chance(0.8)):
            return self.random.choice(self.slots)
        first, second = [
            self.cast("addrspacecast", self.random.choice(self.slots), _FLAT) for _ in range(2)
        ]
        return self.select(self.expression(I1, self.chance(self.uniformity), 1), first, second)

    def _index(self) -> Term:
        if self.chance(0.3):
            return literal(I32, self.random.randrange(SLOT_BYTES))
        return self.expression(I32, self.chance(self.uniformity), 1)

    def _access(self) -> None:
        type = self.random.choice(self.palette)
        if memory_type(type).size >= SLOT_BYTES:
            type = I64
        if self.has_flat and self.chance(0.1):
            length = self.random.choice([literal(I32, self.random.randint(1, 40)), self._small(24)])
            target = self.cast("addrspacecast", self.slot(), _FLAT)
            source = self.offset(self.slot(True), literal(I32, self.random.randrange(40)))
            self.do(f"call void @llvm.memmove.p0.p0.i32({target}, {source}, {length}, i1 false)")
        elif self.chance(0.5):
            self.mix(self.load(self.slot(), SLOT_BYTES, type, self._index()))
        else:
            value = self.storable(self.expression(type, self.chance(0.2), 1))
            place = self.place(self.slot(), SLOT_BYTES, value.type, self._index())
            self.do(f"store {value}, {place}")

    def _atomic(self) -> None:
        choice = self.random.choice
        order = f'syncscope("{choice(["workgroup", "agent"])}") {choice(["monotonic", "acq_rel"])}'
        if self.sums is not None and self.chance(0.4):
            number = self.random.randrange(len(SHARED_OPERATIONS))
            pointer = self.offset(self.sums, literal(I32, 4 * number))
            value = self.expression(I32, self.chance(0.3), 1)
            self.emit(I32, f"atomicrmw {SHARED_OPERATIONS[number]} {pointer}, {value} {order}")
            return
        slots = [slot for slot in self.slots if slot.type.space in (types.GLOBAL, types.LOCAL)]
        if not slots:
            return
        type = choice([I32, I32, I64, types.I16, types.I8])
        pointer = self.offset(choice(slots), self.binary("and", self._index(), 64 - type.size))
        value = self.expression(type, False, 1)
        name = choice(
            ["add", "sub", "and", "or", "xor", "nand", "xchg", "max", "umin", "uinc_wrap", ""]
        )
        if name:
            self.mix(self.emit(type, f"atomicrmw {name} {pointer}, {value} {order}"))
            return
        old = self.emit(type, f"load {type}, {pointer}")
        guess = self.select(self.expression(I1, False, 1), old, value)
        exchange = f"cmpxchg {pointer}, {guess}, {value} {order} monotonic"
        pair = self.emit(types.struct([type, I1]), exchange)
        self.mix(self.emit(I1, f"extractvalue {pair}, 1"))

    def _call(self) -> None:
        if not self.helpers:
            return
        helper = self.random.choice(self.helpers)
        callee = Term(_FLAT, helper.name)
        if self.chance(0.3):
            alike = [other for other in self.helpers if other.parameters is helper.parameters]
            other = Term(_FLAT, self.random.choice(alike).name)
            callee = self.select(self.expression(I1, self.chance(0.5), 1), callee, other)
        args = [self.expression(type, self.chance(0.3), 1) for type in helper.parameters]
        self.mix(self.call(helper.result, callee.name, self.input, self.slot(True), *args))

    def _wave_operation(self) -> None:
        if not self.convergent:
            return
        if self.chance(0.5):
            value = self.intrinsic("amdgcn.readfirstlane", self.expression(I32, False, 1))
        else:
            value = self.call(I64, "@llvm.amdgcn.ballot.i64", self.expression(I1, False, 1))
        self.mix(value, self._target())
