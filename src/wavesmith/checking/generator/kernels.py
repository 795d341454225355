"""Whole random modules: a kernel, the functions that it calls, and its register budget.

Each seed draws its own few types and features. That finds more than using all of them every time,
and what it finds is easier to read. Most kernels are small, for the same reasons.
A kernel ends by storing all of its variables.
"""

from functools import partial
from random import Random

from wavesmith.checking.generator import statements
from wavesmith.checking.generator.expressions import INPUT_BYTES, Term, literal, memory_type
from wavesmith.checking.generator.matrix_loops import MatrixLoop
from wavesmith.checking.generator.rarities import RARITIES
from wavesmith.checking.generator.statements import SHARED_OPERATIONS, SLOT_BYTES, Helper
from wavesmith.checking.inputs import GROUPS
from wavesmith.ir import types
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module
from wavesmith.ir.types import DOUBLE, FLOAT, HALF, I1, I8, I16, I32, I64, Type, integer, vector
from wavesmith.passes.optimise.sroa import promote_allocas
from wavesmith.target.processors import Target

_TYPE_FEATURES: dict[str, list[Type]] = {
    "narrow": [I8, I16],
    "wide": [I64, I64, integer(128)],
    "odd": [integer(bits) for bits in (3, 7, 17, 24, 33, 48, 65)],
    "floats": [FLOAT, FLOAT, HALF, DOUBLE, types.BFLOAT],
    "vectors": [
        vector(element, count)
        for element, count in [
            (I1, 4), (I8, 3), (I8, 4), (I16, 2), (I16, 5), (I32, 2), (I32, 3), (I32, 4), (I32, 16),
            (I64, 2), (HALF, 2), (HALF, 4), (FLOAT, 2), (FLOAT, 4), (DOUBLE, 2),
        ]
    ],
}  # fmt: skip
ALL_FEATURES = (*statements.FEATURES, *_TYPE_FEATURES, "barriers", "pressure", "allocas")
# The share of kernels that have these features; over half have each of the others.
_RARE = {
    "pressure": 0.1,
    "allocas": 0.08,
    "calls": 0.15,
    "atomics": 0.25,
    "odd": 0.25,
    "barriers": 0.25,
}
_STATEMENTS = {3: 35, 6: 35, 10: 19, 16: 8, 30: 3}  # in a kernel's body, and in what percentage

_GLOBAL = types.pointer(types.GLOBAL)
_LOCAL = types.pointer(types.LOCAL)


def generate(
    seed: int,
    allowed: tuple[str, ...] = ALL_FEATURES,
    flat: bool = True,
    matrices: Target | None = None,
    required: tuple[str, ...] = (),
) -> str:
    """The IR of a kernel named "generated". Its signature says how to launch it.

    With `matrices`, it is built around a loop of that processor's matrix products. It has each of
    the `required` features that it can have.
    """
    random = Random(seed)
    drawn = [
        name for name in ALL_FEATURES if random.random() < _RARE.get(name, 0.55) or name in required
    ]
    features = [name for name in drawn if name in allowed and (flat or name != "calls")]
    if matrices is not None:  # the loop has its own barriers, and its own demand for registers
        features = [name for name in features if name not in ("barriers", "pressure", "allocas")]
    palette = [I32, I32, I1]
    for name, choices in _TYPE_FEATURES.items():
        palette += random.sample(choices, 2) if name in features else []
    helpers: list[Helper] = []
    parts = ['target triple = "amdgcn-amd-amdhsa"']
    for number in range(random.randint(1, 3) if "calls" in features else 0):
        parameters = random.choices(palette, k=random.choice([1, 2, 4, 12]))
        like = random.choice([Helper("", random.choice(palette), parameters), *helpers])
        helper = Helper(f"@helper{number}", like.result, like.parameters)
        parts.append(_Function(random, palette, features, helpers).helper(helper))
        helpers = [*helpers, helper]
    kernel = _Function(random, palette, features, helpers)
    kernel.has_flat = flat
    parts.append(kernel.kernel(None if matrices is None else MatrixLoop(kernel, matrices)))
    module = read_module("\n".join(parts), f"<seed {seed}>")
    if "allocas" not in features:
        for function in module.functions.values():
            promote_allocas(function)
    return print_module(module)


class _Function(statements.Statements):
    def __init__(
        self, random: Random, palette: list[Type], features: list[str], helpers: list[Helper]
    ) -> None:
        own_features = [name for name in features if name in statements.FEATURES]
        super().__init__(random, palette, own_features, RARITIES)
        self.module_features = features
        self.helpers = helpers
        self.input = Term(_GLOBAL, "%in")

    def _text(self, header: str) -> str:
        return "\n".join([header + " {", "entry:", *self.allocas, *self.lines, "}"])

    def _body(self, size: int, finish: str) -> None:
        self.jump_targets = [finish]
        self.statements(size)
        self.do(f"br label {finish}")
        self.start(finish)

    def helper(self, helper: Helper) -> str:
        parameters = [Term(type, self.fresh("p")) for type in helper.parameters]
        for parameter in parameters:
            self.declare(parameter, False)
        self.declare(self.constant(I32), True)
        self.slots = [Term(types.pointer(types.FLAT), "%slot")]
        self.loop_nest = 2
        self._body(self.random.choice([1, 2, 3, 8]), "%finish")
        result = self.declare(self.constant(helper.result), False, assignable=False)
        for variable in self.assignable:
            self.mix(self.read(variable), result)
        self.do(f"ret {self.read(result)}")
        listed = ", ".join(map(str, [self.input, *self.slots, *parameters]))
        attributes = "noinline" if self.chance(0.7) else ""
        return self._text(f"define internal {helper.result} {helper.name}({listed}) {attributes}")

    def kernel(self, loop: MatrixLoop | None) -> str:
        random, features = self.random, self.module_features
        items = loop.items if loop else random.choice([24, 40, 64, 64, 100, 128])
        item = self.call(I32, "@llvm.amdgcn.workitem.id.x")
        group = self.call(I32, "@llvm.amdgcn.workgroup.id.x")
        number = self.binary("add", self.binary("mul", group, items), item)
        scalars = [
            Term(memory_type(type), self.fresh("a")) for type in random.choices(self.palette, k=2)
        ]
        scalars = [scalar for scalar in scalars if scalar.type.bits in (8, 16, 32, 64, 128)]
        self._declare_variables(number, group, scalars)
        self._make_slots(item, number, loop is not None)
        if loop:
            loop.write(item, group, partial(self._exchange, item, group, items))
        for _ in range(random.choice([1, 1, 2]) if "barriers" in features else 0):
            self._phase(random.choice([1, 1, 2, 3, 8]), self.fresh("meet"))
            self._exchange(item, group, items)
        if "jumps" in features and self.chance(0.3):
            leaves = self.binary(
                "and", self.expression(I1, False, 1), self.binary("icmp ne", number, 3)
            )
            self.branch(leaves, "%early", "%go")
            self.start("%early")
            self.do("ret void")
            self.start("%go")
        size = 1 if loop else random.choices([*_STATEMENTS], [*_STATEMENTS.values()])[0]
        self._phase(size, "%finish")
        results = self._store_variables(number)
        self.do("ret void")
        sizes = {
            "%out": results * items * GROUPS,
            "%in": INPUT_BYTES,
            "%work": SLOT_BYTES * items * GROUPS,
            "%shared": 4 * (len(SHARED_OPERATIONS) + items * GROUPS),
            **(loop.parameters() if loop else {}),
        }
        alias = random.choice(["", "noalias"])
        buffers = [
            f"{_GLOBAL} {alias} dereferenceable({size}) {name}" for name, size in sizes.items()
        ]
        listed = ", ".join(buffers + [str(scalar) for scalar in scalars])
        header = (loop.globals() if loop else "") + (
            f"@slots = internal addrspace(3) global [{SLOT_BYTES * items} x i8] poison, align 16\n"
            f"@board = internal addrspace(3) global [{items} x i32] poison, align 4\n"
            f"define amdgpu_kernel void @generated({listed}) {self._budget(items, loop)} "
            f"!reqd_work_group_size !{{i32 {items}, i32 1, i32 1}}"
        )
        return self._text(header)

    def _phase(self, size: int, finish: str) -> None:
        """Without jumps, no lane can run ahead of the others to the end of the phase."""
        self.convergent = "jumps" not in self.features
        self._body(size, finish)

    def _declare_variables(self, number: Term, group: Term, scalars: list[Term]) -> None:
        random = self.random
        self.declare(number, False)
        for value in [group, *scalars]:
            self.declare(value, True)
        pressure = "pressure" in self.module_features
        dwords = random.choice([30, 40, 60, 120] if pressure else [2, 2, 3, 4, 6, 12])
        while dwords > 0:
            type, uniform = random.choice(self.palette), self.chance(self.uniformity)
            index = self.binary("mul", group if uniform else number, random.randrange(4, 400))
            index = self.binary("add", index, random.randrange(INPUT_BYTES))
            self.declare(self.load(self.input, INPUT_BYTES, type, index), uniform)
            dwords -= type.dwords

    def _make_slots(self, item: Term, number: Term, needs_lds: bool) -> None:
        self.slots = [self.offset(Term(_GLOBAL, "%work"), self.binary("mul", number, SLOT_BYTES))]
        self.sums = Term(_GLOBAL, "%shared")
        if "memory" not in self.features and not needs_lds:
            return
        local = self.offset(Term(_LOCAL, "@slots"), self.binary("mul", item, SLOT_BYTES))
        private = self.allocate(types.array(I32, SLOT_BYTES // 4), 16)
        others = self.random.sample([local, private], self.random.randint(0, 2))
        for slot in [local] if needs_lds and others else others:
            name = f"@llvm.memcpy.p{slot.type.space}.p1.i32"
            operands = [f"{each.type} align 16 {each.name}" for each in (slot, self.slots[0])]
            self.do(f"call void {name}({', '.join(operands)}, i32 {SLOT_BYTES}, i1 false)")
            self.slots.append(slot)

    def _exchange(self, item: Term, group: Term, items: int) -> None:
        """Each work-item posts a dword, and reads another's, in LDS or in global memory."""
        board = Term(_LOCAL, "@board")
        if self.chance(0.4):
            start = self.binary("add", self.binary("mul", group, items), len(SHARED_OPERATIONS))
            board = self.offset(Term(_GLOBAL, "%shared"), self.binary("shl", start, 2))
        mine = self.offset(board, self.binary("shl", item, 2))
        self.do(f"store {self.expression(I32, False)}, {mine}")
        self.barrier()
        other = self.binary("urem", self.expression(I32, self.chance(0.5), 1), items)
        self.mix(self.emit(I32, f"load i32, {self.offset(board, self.binary('shl', other, 2))}"))
        self.barrier()

    def _store_variables(self, number: Term) -> int:
        """Returns the bytes that each work-item needs."""
        offsets, end = [], 0
        for variable in self.assignable:
            type = memory_type(variable.type)
            offsets.append(types.align_up(end, min(type.align, 16)))
            end = offsets[-1] + type.size
        end = types.align_up(end, 16)
        base = self.offset(Term(_GLOBAL, "%out"), self.binary("mul", number, end))
        for variable, offset in zip(self.assignable, offsets, strict=True):
            value = self.storable(self.read(variable))
            pointer = self.offset(base, literal(I32, offset))
            self.do(f"store {value}, {pointer}, align {min(value.type.align, 16)}")
        return end

    def _budget(self, items: int, loop: MatrixLoop | None) -> str:
        words = [f'"amdgpu-flat-work-group-size"="{items},{items}"']
        if loop and loop.most_vgprs and not self.helpers:
            words.append(f'"amdgpu-num-vgpr"="{loop.most_vgprs}"')
        if "pressure" in self.module_features and not self.helpers:
            if self.chance(0.7):
                words.append(f'"amdgpu-num-vgpr"="{self.random.choice([32, 40, 64])}"')
            if self.chance(0.5):
                words.append(f'"amdgpu-num-sgpr"="{self.random.choice([48, 64])}"')
        return " ".join(words)
