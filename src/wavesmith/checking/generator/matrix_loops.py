"""Random matrix loops: tiles go from global memory through LDS to chains of matrix products.

A scheme says what happens before the loop and in each round. Its barriers keep the waves from
racing, and between two of them the steps are shuffled into the work on the accumulators:

    fetch  load the next tile into registers       put   store those in the back buffer
    copy   load it straight into the back buffer   wait  until it is there
    work   multiply from the front buffer          hold  read some factors a round ahead
    flip   swap the buffers, if there are two      |     a barrier
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from wavesmith.checking.generator.expressions import Term, Variable, literal, suffix
from wavesmith.checking.generator.products import (
    Accumulator,
    Product,
    elements,
    number,
    products_of,
)
from wavesmith.checking.generator.statements import SLOT_BYTES, Statements
from wavesmith.checking.inputs import GROUPS, Recipe
from wavesmith.ir import types
from wavesmith.ir.types import I1, I8, I16, I32, I64, Type, vector
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target

Step = Callable[[], None]

SMALL_NUMBERS = Recipe(False, (), 200_000, whole_floats=True)  # the launch that keeps sums exact


class Scheme(NamedTuple):
    before: str
    round: str


_THROUGH_REGISTERS = [
    Scheme("", "fetch | put | work"),
    Scheme("fetch", "| put | fetch work"),
    Scheme("fetch put |", "fetch work | put |"),
    Scheme("fetch put | hold", "fetch work | put | hold"),
    Scheme("fetch put flip |", "fetch put work flip |"),
    Scheme("fetch put flip fetch |", "put fetch work flip |"),
    Scheme("fetch put flip fetch | hold", "work put fetch flip | hold"),
    Scheme("fetch", "put flip | fetch work"),
]
_STRAIGHT_TO_LDS = [
    Scheme("", "| copy wait | work"),
    Scheme("copy flip", "wait | copy work flip"),
]
_GLOBAL = types.pointer(types.GLOBAL)
_LOCAL = types.pointer(types.LOCAL)
_RESOURCE = types.pointer(8)
_MOST_TILES = 8  # six rounds, and two fetched ahead
_LOADS_ARRIVED = 0x0F70  # vmcnt(0), for the processors that have loads to LDS
_RAW_BUFFER = 0x31027000
_SCHEDULING_MASKS = (0x2, 0x4, 0x8, 0x8, 0x8, 0x10, 0x20, 0x40, 0x80, 0x100, 0x100, 0x200, 0x400)


class MatrixLoop:
    """Writes into the kernel of `code`, which must have its `globals` and `parameters`."""

    def __init__(self, code: Statements, target: Target) -> None:
        self.code, self.target = code, target
        self.random = random = code.random
        self.items = target.wave_size * random.choice([1, 2, 2, 2, 2, 4])
        first = random.choice(products_of(target))
        second = random.choice([p for p in products_of(target) if p.element is first.element])
        self.element = first.element
        self.repeats = target.has(Feature.WMMA_REPEATS_FACTORS)
        count = random.choice([1, 2, 2, 3, 4, 6])
        self.most_vgprs = 0
        if code.chance(0.04) and first.sum.dwords >= 8:  # more than the VGPRs can hold
            self.items, count, second = target.wave_size, 264 // first.sum.dwords + 1, first
        elif code.chance(0.15):
            # Enough for one product under a divergent branch, whose registers cannot be spilled.
            self.most_vgprs = 2 * max(first.sum.dwords, second.sum.dwords) + 48
            count = min(self.most_vgprs // first.sum.dwords, 10)
        self.products = [random.choice([first, first, second]) for _ in range(count)]
        self.copies = target.has(Feature.MFMA) and code.chance(0.15)
        self.scheme = random.choice(_STRAIGHT_TO_LDS if self.copies else _THROUGH_REGISTERS)
        self.width = max(random.choice([4, 8, 16, 16]), self.element.size)  # of a staged piece
        if self.copies:
            self.width = random.choice([4, 16]) if target.has(Feature.WIDE_LOADS_TO_LDS) else 4
        most = target.lds_bytes // 8 // (self.items * self.width)  # two tiles take a quarter of LDS
        self.pieces = min(random.choice([1, 2, 2, 4]), max(most, 1))
        self.tile = self.items * self.width * self.pieces
        self.factor_bytes = self.tile * (_MOST_TILES + GROUPS)
        self.sum_bytes = sum(product.sum.size for product in self.products)
        self.accumulators: list[Accumulator] = []
        self.held: list[Variable] = []
        self.fragments: list[Term] = []  # the factors that can be used again here
        self.resource: Term | None = None

    def globals(self) -> str:
        size = self.tile * (2 if "flip" in self.scheme.round else 1)
        return f"@tiles = internal addrspace(3) global [{size} x i8] poison, align 16\n"

    def parameters(self) -> dict[str, int]:
        """The buffers, with their sizes."""
        return {"%factors": self.factor_bytes, "%sums": self.sum_bytes * self.items * GROUPS}

    def write(self, item: Term, group: Term, exchange: Step) -> None:
        """`exchange` writes a barrier with other traffic around it."""
        code, random = self.code, self.random
        self.item, self.group, self.exchange = item, group, exchange
        self._declare()
        for word in self.scheme.before.split():
            for step in self._steps(word):
                step()
        rounds = literal(I32, random.choice([2, 3, 6]))
        if code.chance(0.85):
            rounds = code.binary("add", code.binary("shl", group, 1), random.choice([0, 1, 2, 3]))
        head, end = code.fresh("round"), code.fresh("done")
        code.branch(code.binary("icmp ne", rounds, 0), head, end)
        code.start(head)
        self._round()
        following = code.binary("add nuw nsw", code.read(self.counter), 1)
        code.write(self.counter, following)
        code.branch(code.binary("icmp ult", following, rounds), head, end)
        code.start(end)
        if self.copies:
            self._wait()
        self._store_sums()

    def _declare(self) -> None:
        code, target = self.code, self.target
        factors = Term(_GLOBAL, "%factors")
        # The first load tells a launch what the elements are.
        code.mix(code.emit(self.element, f"load {self.element}, {factors}"))
        code.jump_targets, code.loop_nest = [], 2
        self.counter = code.declare(literal(I32, 0), True, assignable=False)
        code.variables.append(self.counter)
        self.position = code.declare(code.binary("mul", self.group, self.tile), True, False)
        self.front = code.declare(literal(I32, 0), True, assignable=False)
        piece = elements(self.element, max(self.width, self.element.size))
        self.staged = [code.declare(number(piece, 0), False, False) for _ in range(self.pieces)]
        self.wave = code.binary("and", self.item, -target.wave_size)  # its first work-item
        self.row = self.item
        if self.repeats:
            lane = code.binary("and", self.item, 15)
            self.row = code.binary("or", code.binary("lshr", self.wave, 1), lane)
        if code.chance(0.4) or (self.copies and not target.instruction("global_load_lds_dword")):
            fields = [literal(I16, 0), literal(I64, self.factor_bytes), literal(I32, _RAW_BUFFER)]
            name = "@llvm.amdgcn.make.buffer.rsrc.p8.p1"
            self.resource = code.call(_RESOURCE, name, factors, *fields)
        for product in self.products:
            first = number(product.sum, self.random.choice([0, 0, 1, 7]))
            self.accumulators.append(Accumulator(code, product, first))
        if "hold" in self.scheme.round:
            kinds = [self.random.choice(self.products).fragment for _ in range(2)]
            self.held = [code.declare(number(kind, 0), False, False) for kind in kinds]

    def _round(self) -> None:
        code = self.code
        hints = [self._hint] * self.random.choice([0, 0, 0, 1, 3])
        if code.chance(0.1):
            self._intrinsic("iglp.opt", self.random.randrange(4))
        for position, phase in enumerate(self.scheme.round.split("|")):
            if position:
                code.barrier()
            words = phase.split()
            moves = [s for word in words if word not in ("work", "flip") for s in self._steps(word)]
            self.fragments = []
            work = self._work() if "work" in words else [self._adjust] * code.chance(0.2)
            for step in self._shuffled(self._shuffled(moves, work), hints):
                step()
            if "flip" in words:
                self._flip()
            if "work" in words and code.chance(0.15):
                self._scheduling_groups()
        if code.chance(0.1):
            self.exchange()

    def _shuffled(self, first: list[Step], second: list[Step]) -> list[Step]:
        """Each list keeps its own order."""
        turns = [iter(first)] * len(first) + [iter(second)] * len(second)
        if self.code.chance(0.6):
            self.random.shuffle(turns)
        return [next(turn) for turn in turns]

    def _steps(self, word: str) -> list[Step]:
        pieces = range(self.pieces)
        steps: dict[str, list[Step]] = {
            "fetch": [*[partial(self._fetch, piece) for piece in pieces], self._advance],
            "copy": [*[partial(self._copy, piece) for piece in pieces], self._advance],
            "put": [partial(self._put, piece) for piece in pieces],
            "hold": [partial(self._hold, variable) for variable in self.held],
            "wait": [self._wait],
            "flip": [self._flip],
            "|": [self.code.barrier],
        }
        return steps[word]

    def _intrinsic(self, name: str, *numbers: int, type: Type = I32) -> None:
        listed = ", ".join([str(literal(type, each)) for each in numbers])
        self.code.do(f"call void @llvm.amdgcn.{name}({listed})")

    # Staging.

    def _wait(self) -> None:
        self._intrinsic("s.waitcnt", _LOADS_ARRIVED)

    def _advance(self) -> None:
        code = self.code
        code.write(self.position, code.binary("add", code.read(self.position), self.tile))

    def _flip(self) -> None:
        self.code.write(self.front, self._back())

    def _back(self) -> Term:
        front = self.code.read(self.front)
        return self.code.binary("xor", front, self.tile) if "flip" in self.scheme.round else front

    def _in_tile(self, item: Term, piece: int, start: Term) -> Term:
        code = self.code
        own = code.binary("add", start, code.binary("mul", item, self.width))
        return code.binary("add nuw", own, piece * self.items * self.width)

    def _global_load(self, type: Type, offset: Term, masked: bool) -> Term:
        code = self.code
        if self.resource is None or type.size > 16:
            pointer = code.offset(Term(_GLOBAL, "%factors"), offset)
            return code.emit(type, f"load {type}, {pointer}, align {min(type.size, 16)}")
        if masked:
            offset = code.select(code.expression(I1, False, 1), offset, literal(I32, 1 << 30))
        words = elements(I32, type.size)
        name = f"@llvm.amdgcn.raw.ptr.buffer.load.{suffix(words)}"
        loaded = code.call(words, name, self.resource, offset, *[literal(I32, 0)] * 2)
        return code.cast("bitcast", loaded, type)

    def _fetch(self, piece: int) -> None:
        code, variable = self.code, self.staged[piece]

        def load() -> None:
            offset = self._in_tile(self.item, piece, code.read(self.position))
            code.write(variable, self._global_load(variable.type, offset, code.chance(0.2)))

        if code.chance(0.85):
            load()
            return
        if code.chance(0.5):
            code.write(variable, number(variable.type, 0))
        self._only_if(code.expression(I1, code.chance(0.4), 1), [load])

    def _put(self, piece: int) -> None:
        code = self.code
        pointer = code.offset(Term(_LOCAL, "@tiles"), self._in_tile(self.item, piece, self._back()))
        code.do(f"store {code.read(self.staged[piece])}, {pointer}, align {self.width}")

    def _copy(self, piece: int) -> None:
        code, zero = self.code, literal(I32, 0)
        offset = self._in_tile(self.item, piece, code.read(self.position))
        wave = code.intrinsic("amdgcn.readfirstlane", self.wave)
        slots = code.offset(Term(_LOCAL, "@tiles"), self._in_tile(wave, piece, self._back()))
        size = literal(I32, self.width)
        if self.resource is None:
            name = "global.load.lds"
            args = [code.offset(Term(_GLOBAL, "%factors"), offset), slots, size, zero, zero]
        else:
            name = "raw.ptr.buffer.load.lds"
            args = [self.resource, slots, size, offset, zero, zero, zero]
        code.do(f"call void @llvm.amdgcn.{name}({', '.join(map(str, args))})")

    # Factors.

    def _place_in_tile(self, size: int) -> tuple[Term, Term]:
        """A lane's offset in the first half of a tile, and a constant to add to it."""
        code, half = self.code, self.tile // 2
        spread = code.binary("mul", self.row, size * self.random.choice([1, 1, 3]))
        return code.binary("and", spread, half - 1), literal(
            I32, self.random.randrange(0, half, size)
        )

    def _read_fragment(self, type: Type) -> Term:
        code = self.code
        own, constant = self._place_in_tile(type.size)
        start = code.offset(Term(_LOCAL, "@tiles"), code.binary("add", code.read(self.front), own))
        pointer = code.offset(start, constant)
        can_transpose = self.target.instruction("ds_read_b64_tr_b16") is not None
        if can_transpose and (type.count, type.size) == (4, 8) and code.chance(0.3):
            return code.call(type, f"@llvm.amdgcn.ds.read.tr16.b64.{suffix(type)}", pointer)
        align = min(type.size, self.random.choice([4, 8, 16, 16, 16]))
        return code.emit(type, f"load {type}, {pointer}, align {align}")

    def _hold(self, variable: Variable) -> None:
        self.code.write(variable, self._read_fragment(variable.type))

    def _fragment(self, type: Type) -> Term:
        code = self.code
        known = [each for each in self.fragments if each.type is type]
        if known and code.chance(0.8 if len(known) > 3 else 0.4):
            return self.random.choice(known)
        if code.chance(0.1):
            offset = code.binary("add", *self._place_in_tile(type.size))
            if not self.scheme.before:
                offset = code.binary("add", offset, code.read(self.position))
            self.fragments.append(self._global_load(type, offset, False))
        else:
            self.fragments.append(self._read_fragment(type))
        return self.fragments[-1]

    def _fed_back(self, product: Product) -> Term:
        """Where factors repeat, each 16 lanes copy the first. That reaches only 32 lanes."""
        code = self.code
        sources = [each for each in self.accumulators if each.product is product]
        factor = self.random.choice(sources).as_factor()
        if not self.repeats:
            return factor
        words = code.cast("bitcast", factor, vector(I32, factor.type.dwords))
        lane = code.binary("shl", code.binary("and", self.item, 15), 2)
        for index in range(words.type.count):
            word = code.emit(I32, f"extractelement {words}, i32 {index}")
            word = code.call(I32, "@llvm.amdgcn.ds.bpermute", lane, word)
            words = code.emit(words.type, f"insertelement {words}, {word}, i32 {index}")
        return code.cast("bitcast", words, factor.type)

    # Work.

    def _work(self) -> list[Step]:
        code, random = self.code, self.random
        depth = random.choice([1, 2, 2, 3]) if len(self.products) < 5 else 1
        order = self.accumulators * depth
        if code.chance(0.4):  # each chain in one piece
            order.sort(key=self.accumulators.index)
        self.fragments = [code.read(variable) for variable in self.held]
        pin = random.choice("aav" if self.target.has(Feature.AGPRS) else "v")
        pin = pin if code.chance(0.15) else ""
        steps: list[Step] = [partial(self._multiply, each, pin) for each in order]
        others = [self._adjust, self._adjust, self._neighbours, self._statement, self._branch]
        for step in random.choices(others, k=random.choice([0, 1, 2, 2, 4])):
            steps.insert(random.randint(0, len(steps)), step)
        return steps

    def _multiply(self, accumulator: Accumulator, pin: str = "") -> None:
        code, product = self.code, accumulator.product
        factors = [self._fragment(product.fragment)]
        feeds_back = code.chance(0.1) and not (self.repeats and self.target.wave_size == 64)
        factors += [self._fed_back(product) if feeds_back else self._fragment(product.fragment)]
        self.random.shuffle(factors)
        addend = accumulator.read()
        if code.chance(0.08):
            alike = [each for each in self.accumulators if each.type is accumulator.type]
            addend = self.random.choice(alike).read()
        elif code.chance(0.04):
            addend = number(accumulator.type, 0)
        accumulator.multiply(factors[0], factors[1], addend)
        if pin:
            accumulator.pin(pin)

    def _adjust(self) -> None:
        self.random.choice(self.accumulators).adjust()

    def _statement(self) -> None:
        self.code.statements(self.random.choice([1, 1, 2, 3]))

    def _neighbours(self) -> None:
        """Loads and stores that adjoin or overlap, in memory that is the work-item's own."""
        code, random = self.code, self.random
        slot = code.slot()
        bases = [slot, slot]
        if code.chance(0.5):  # the same bytes or the next, but no compiler can tell which
            step = code.binary("and", code.expression(I32, code.chance(0.5), 0), 16)
            bases[1] = code.offset(slot, step)
        start = random.randrange(0, SLOT_BYTES - 48, 16)
        for _ in range(random.randint(2, 5)):
            type = random.choice([I8, I16, I32, I32, I32, vector(I32, 2), vector(I32, 4)])
            offset = literal(
                I32, start + random.randrange(0, max(4 * type.dwords, 8) * 2, type.size)
            )
            place = f"{code.offset(random.choice(bases), offset)}, align {type.size}"
            if code.chance(0.5):
                code.mix(code.emit(type, f"load {type}, {place}"))
            else:
                code.do(f"store {code.expression(type, False, 0)}, {place}")

    def _branch(self) -> None:
        """Products need whole waves, so they go only where all the lanes of one agree."""
        code, random = self.code, self.random
        steps: list[Step] = [random.choice([self._adjust, self._adjust, self._neighbours])]
        if code.chance(0.4):
            self._only_if(code.expression(I1, False, 1), steps)
            return
        key = code.binary("add", code.read(self.counter), self.group)
        if code.chance(0.4):
            wave = code.binary("udiv", self.item, self.target.wave_size)
            # A product that only AGPRs can take is refused under a branch that seems divergent.
            has = self.target.has
            if code.chance(0.6) or (has(Feature.MFMA) and not has(Feature.UNIFIED_VGPR_FILE)):
                wave = code.intrinsic("amdgcn.readfirstlane", wave)
            key = code.binary("add", key, wave)
        steps += [partial(self._multiply, random.choice(self.accumulators))]
        random.shuffle(steps)
        self._only_if(code.cast("trunc", key, I1), steps[: random.randint(1, 2)])

    def _only_if(self, condition: Term, steps: list[Step]) -> None:
        code, fragments = self.code, self.fragments.copy()
        then, end = code.fresh("then"), code.fresh("end")
        code.branch(condition, then, end)
        code.start(then)
        for step in steps:
            step()
        code.do(f"br label {end}")
        code.start(end)
        self.fragments = fragments

    def _hint(self) -> None:
        if self.code.chance(0.4):
            self._intrinsic("s.setprio", self.random.randrange(4), type=I16)
        else:
            self._intrinsic(
                "sched.barrier", self.random.choice([0, 0, 0, 1, 6, *_SCHEDULING_MASKS])
            )

    def _scheduling_groups(self) -> None:
        random = self.random
        pattern = [
            (random.choice(_SCHEDULING_MASKS), random.randint(1, 3), self.code.chance(0.1))
            for _ in range(random.randint(1, 3))
        ]
        for group in pattern * random.randint(1, 4):
            self._intrinsic("sched.group.barrier", *group)

    def _store_sums(self) -> None:
        code = self.code
        item = code.binary("add", code.binary("mul", self.group, self.items), self.item)
        pointer = code.offset(Term(_GLOBAL, "%sums"), code.binary("mul", item, self.sum_bytes))
        for accumulator in self.accumulators:
            code.do(f"store {accumulator.read()}, {pointer}, align 16")
            pointer = code.offset(pointer, literal(I32, accumulator.type.size))
