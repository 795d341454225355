"""Finds the loads, and the stores, of a block that may be brought together. On legal form.

Accesses with one base gather in a group for as long as nothing between them could tell their order.
A group's loads may move up to the first of them, and its stores down to the last.
"""

from wavesmith.analysis.affine import split_constant
from wavesmith.analysis.alias import footprint, footprints_overlap, spaces_overlap
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import LOCAL
from wavesmith.ir.values import Block, Value
from wavesmith.typed import Final, final

_MOST_OPEN: Final = 16  # groups at once, which keeps the search linear
_MOST_MEMBERS: Final = 512


@final
class Member:
    def __init__(self, value: Value, position: int, no_base: Value) -> None:
        assert value.access is not None
        self.value = value
        self.position = position
        self.access = value.access
        self.base, self.offset = split_constant(value.args[0])
        if self.base.op == op.CONST and self.access.space == LOCAL:
            self.base, self.offset = no_base, self.base.imm
        self.size = self.access.bits >> 3
        self.end = self.offset + self.size

    def overlaps(self, others: list["Member"]) -> bool:
        return any(self._may_alias(other) for other in others)

    def _may_alias(self, other: "Member") -> bool:
        if other.base is self.base:
            return self.offset < other.end and other.offset < self.end
        return footprints_overlap(footprint(self.access), footprint(other.access))


@final
class Group:
    def __init__(self, first: Member, active: list["Group"]) -> None:
        self.first = first
        self.members = [first]
        # The stores that its loads would cross, with those that may yet sink.
        self.passed: list[Member] = []
        for group in active if first.value.op == op.LOAD else []:
            store = group.first
            if store.value.op == op.STORE and spaces_overlap(
                store.access.space, first.access.space
            ):
                self.passed.extend(group.members)

    def takes(self, member: Member) -> bool:
        first = self.first
        return (
            member.base is first.base
            and member.value.op == first.value.op
            and member.access.space == first.access.space
            and member.access.invariant == first.access.invariant
            and member.access.nontemporal == first.access.nontemporal
            and len(self.members) < _MOST_MEMBERS
            and not member.overlaps(self.passed)
        )

    def survives(self, value: Value, member: Member | None) -> bool:
        """Whether its accesses may still move across this operation."""
        first = self.first
        is_load = first.value.op == op.LOAD
        if is_load and (first.access.invariant or not value.flags & op.WRITES):
            return True
        access = value.access
        if access is None or access.ordering or access.volatile:
            return value.op == op.ALLOCA
        if not spaces_overlap(access.space, first.access.space):
            return True
        if member is None or (member.base is not first.base and member.overlaps([first])):
            return False
        if is_load:
            self.passed.append(member)
            return len(self.passed) < _MOST_MEMBERS
        return not member.overlaps(self.members)


def find_groups(block: Block, no_base: Value) -> list[Group]:
    """`no_base` stands for the base of every constant address in LDS."""
    groups: list[Group] = []
    active: list[Group] = []
    for position, value in enumerate(block.body):
        if not value.flags & (op.READS | op.WRITES):
            continue
        member = None
        if value.op == op.LOAD or value.op == op.STORE:
            member = Member(value, position, no_base)
        active = [group for group in active[-_MOST_OPEN:] if group.survives(value, member)]
        if member is None or member.access.volatile or member.access.ordering:
            continue
        for group in active:
            if group.takes(member):
                group.members.append(member)
                break
        else:
            groups.append(Group(member, active))
            active.append(groups[-1])
    return groups
