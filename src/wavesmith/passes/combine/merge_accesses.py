"""Merges loads, and stores, that go to neighbouring bytes. On legal form.

Each group of accesses is cut into pieces, the widest that its address space allows. In LDS, the
pieces that are left narrow are then paired, as one instruction can take two offsets.
"""

from wavesmith.abi.arguments import kernel_argument_layout
from wavesmith.analysis.known_bits import is_non_negative, possible
from wavesmith.ir import opcodes as op
from wavesmith.ir.bit_patterns import ones
from wavesmith.ir.types import LOCAL, VOID, align_at, align_up, integer
from wavesmith.ir.values import NO_SCOPES, Function, Value, resolve
from wavesmith.passes.combine.access_groups import Member, find_groups
from wavesmith.passes.legalise import parts
from wavesmith.passes.legalise.memory.memory import is_allowed
from wavesmith.rewrite.builder import Builder
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_SIZES: Final = (64, 32, 16, 12, 8, 4)
_LARGEST_PAIR_OFFSET: Final = 255


@final
class _Piece:
    """The bytes that one access will move, and the old accesses within them."""

    def __init__(self, members: list[Member], origin: int, size: int) -> None:
        self.members = members
        self.origin = origin
        self.size = size
        self.first = members[0]
        self.align = _alignment(members, origin)


@final
class _Plan:
    """One instruction. If it has a `unit`, it takes two offsets that count those from `moved`."""

    def __init__(self, pieces: list[_Piece]) -> None:
        self.pieces = pieces
        self.first = pieces[0].first
        self.is_load = self.first.value.op == op.LOAD
        self.size = sum([piece.size for piece in pieces])
        self.second_origin = (
            pieces[-1].origin if len(pieces) > 1 else pieces[0].origin + self.size // 2
        )
        self.unit = 0
        self.moved = 0
        positions = [member.position for piece in pieces for member in piece.members]
        self.position = min(positions) if self.is_load else max(positions)


def merge_accesses(function: Function, target: Target) -> None:
    build = Builder(function.blocks[0])
    planner = _Planner(function, target)
    changed = False
    for block in function.blocks:
        plans: dict[int, _Plan] = {}
        for group in find_groups(block, build.const(0)):
            for plan in planner.plans(sorted(group.members, key=_offset)):
                plans[plan.position] = plan
        changed = changed or bool(plans)
        if not changed:
            continue
        gone = {m.position for plan in plans.values() for p in plan.pieces for m in p.members}
        for position, value in enumerate(build.start(block)):
            if position in plans:
                build.line = value.line
                _emit(build, plans[position])
            elif position not in gone:
                build.carry(value)
    if changed:
        function.sweep()


def _offset(member: Member) -> int:
    return member.offset


def _is_given(member: Member) -> bool:
    """Whether it reads what the wave is started with, which has no holes."""
    return member.base.op == op.INPUT and member.base.symbol.endswith(".ptr")


def _alignment(members: list[Member], origin: int) -> int:
    """The best that the base's known bits, or any member, say of the address of `origin`."""
    bits = possible(members[0].base) | 1 << 8
    known = [align_at(member.access.align, member.offset - origin) for member in members]
    return max([*known, align_at(bits & -bits, origin)])


@final
class _Planner:
    def __init__(self, function: Function, target: Target) -> None:
        self.target = target
        # The segment can be read up to the next multiple of 16 bytes.
        end = kernel_argument_layout(function)[1] if function.is_kernel else 0
        self.arguments_end = align_up(end, 16)

    def plans(self, members: list[Member]) -> list[_Plan]:
        plans: list[_Plan] = []
        unpaired: dict[int, _Piece] = {}  # by size
        start = 0
        while start < len(members):
            piece = self._widest_piece(members, start)
            start += len(piece.members)
            plan = _Plan([piece])
            if piece.first.access.space == LOCAL:
                if piece.size in (8, 16) and 2 * piece.align == piece.size:
                    self._find_offsets(plan)
                elif piece.size in (4, 8) and piece.align >= piece.size:
                    earlier = unpaired.pop(piece.size, None)
                    both = None if earlier is None else _Plan([earlier, piece])
                    if both is None or not self._find_offsets(both):
                        unpaired[piece.size] = piece
                        plans.extend([] if earlier is None else [_Plan([earlier])])
                        continue
                    plan = both
            plans.append(plan)
        plans.extend([_Plan([piece]) for piece in unpaired.values()])
        return [plan for plan in plans if plan.unit or len(plan.pieces[0].members) > 1]

    def _widest_piece(self, members: list[Member], start: int) -> _Piece:
        first = members[start]
        for size in _SIZES if start + 1 < len(members) else ():
            # In the argument segment, pairs are at multiples of 8 bytes.
            origin = first.offset & ~4 if size > 8 and _is_given(first) else first.offset
            piece = self._piece(members, start, origin, size)
            if piece is not None:
                return piece
        return _Piece([first], first.offset, first.size)

    def _piece(self, members: list[Member], start: int, origin: int, size: int) -> _Piece | None:
        first = members[start]
        end, covered, stop = origin, 0, start
        while stop < len(members) and members[stop].end <= origin + size:
            member = members[stop]
            # Registers come in aligned pairs, so a wide value at an odd dword would be copied.
            if (member.offset - origin) % min(member.size, 8):
                break
            covered += max(member.end - max(end, member.offset), 0)
            end = max(end, member.end)
            stop += 1
        if stop - start < 2:
            return None
        if _is_given(first) and first.access.invariant:
            limit = self.arguments_end if first.base.symbol == "kernarg.ptr" else 0
            fits = origin + size <= max(limit, end) and size != 12 and 8 * covered >= 5 * size
        else:
            fits = covered == size
        piece = _Piece(members[start:stop], origin, size) if fits else None
        return piece if piece and is_allowed(self.target, first.access, size, piece.align) else None

    def _find_offsets(self, plan: _Plan) -> bool:
        """The offsets count elements, or with st64 runs of 64. The base may be moved to suit."""
        first, second = plan.pieces[0].origin, plan.second_origin
        may_move = not self.target.has(Feature.LDS_OFFSET_BUG)
        if not may_move and not is_non_negative(plan.first.base):
            return False
        element = plan.size // 2
        units = [unit for unit in (64 * element, element) if (second - first) % unit == 0]
        for unit in units:
            if first >= 0 and first % unit == 0 and second <= _LARGEST_PAIR_OFFSET * unit:
                plan.unit = unit
                return True
        for unit in units if may_move else []:
            if second - first <= _LARGEST_PAIR_OFFSET * unit:
                plan.unit, plan.moved = unit, _moved_base(first, second, unit)
                return True
        return False


def _moved_base(first: int, second: int, unit: int) -> int:
    """As round a number as brings both offsets into range, so that other pairs can share it."""
    span = (_LARGEST_PAIR_OFFSET + 1) * unit
    while second - (first - first % span + first % unit) > _LARGEST_PAIR_OFFSET * unit:
        span >>= 1
    return first - first % span + first % unit


def _emit(build: Builder, plan: _Plan) -> None:
    first, origin = plan.first, plan.pieces[0].origin
    data = [] if plan.is_load else [d for piece in plan.pieces for d in _stored(build, piece)]
    type = integer(8 * plan.size) if plan.is_load else VOID
    if plan.unit:
        half = plan.size // 8
        made = Value(op.MACHINE, type, [build.add(resolve(first.base), plan.moved)])
        made.args += [build.concat(data[:half]), build.concat(data[half:])] if data else []
        stride = "st64" if 2 * plan.unit > plan.size else ""
        made.symbol = f"ds_{'read' if plan.is_load else 'write'}2{stride}_b{32 * half}"
        made.modifiers = {
            "offset0": (origin - plan.moved) // plan.unit,
            "offset1": (plan.second_origin - plan.moved) // plan.unit,
        }
    else:
        flags = first.value.args[0].flags & (op.INBOUNDS | op.NUW) if first.offset else 0
        address = build.binary(op.ADD, resolve(first.base), origin, flags)
        made = Value(first.value.op, type, [address, build.concat(data)] if data else [address])
    made.flags = first.value.flags
    made.access = first.access.resized(8 * plan.size, plan.pieces[0].align)
    others = [member.access for piece in plan.pieces for member in piece.members]
    if any(o.scopes != first.access.scopes or o.noalias != first.access.noalias for o in others):
        made.access.scopes = made.access.noalias = NO_SCOPES
    if any(other.notes != first.access.notes for other in others):
        made.access.notes = []
    build.append(made)
    if plan.is_load:
        for index, piece in enumerate(plan.pieces):
            _hand_out(build, piece, made, index * piece.size)


def _hand_out(build: Builder, piece: _Piece, loaded: Value, start: int) -> None:
    for member in piece.members:
        offset = start + member.offset - piece.origin
        dwords = [build.extract(loaded, (offset >> 2) + n) for n in range((member.size + 3) >> 2)]
        if member.size < 4:
            dwords[0] = build.and_(build.lshr(dwords[0], 8 * (offset & 3)), ones(8 * member.size))
        member.value.replacement = build.concat(dwords)


def _stored(build: Builder, piece: _Piece) -> list[Value]:
    """The dwords of a piece. Its members are in order, and leave no gaps."""
    dwords: list[Value] = []
    narrow: list[Value] = []  # bytes and pairs of bytes, on their way to a dword
    for member in piece.members:
        data = resolve(member.value.args[1])
        offset = member.end - piece.origin
        if member.size >= 4:
            dwords.extend(build.dwords(data))
            continue
        narrow.append(data)
        if member.size == 1 and offset % 2 == 0:
            narrow[-2:] = [parts.byte_pair(build, narrow[-2], narrow[-1])]
        if offset % 4 == 0:
            dwords.append(build.pack(narrow[0], narrow[1]))
            narrow = []
    return dwords
