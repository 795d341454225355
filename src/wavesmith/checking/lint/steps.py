"""Decode a function into steps, which know their registers and what may run before and after.

Sets of registers are integers with a bit for each operand number.
"""

from typing import NamedTuple

from wavesmith.codeobject.elf import Section
from wavesmith.interrupts import poll
from wavesmith.mc.decoder import decode
from wavesmith.mc.high_vgprs import mode_after, under_mode
from wavesmith.mc.inst import Inst
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.operands import Kind
from wavesmith.target.processors import Target
from wavesmith.target.registers import BANK_OF, EXEC, LITERAL, M0, VCC, Bank

_NO_REGISTER = Bank.NULL | Bank.OFF | Bank.STATUS | Bank.LDS_DIRECT
_CALLS = ("s_swappc_b64", "s_call_b64")
_ENDS = ("s_endpgm", "s_setpc_b64", "s_rfe", "s_code_end")


def span(first: int, count: int) -> int:
    return (1 << count) - 1 << first


class Step:
    """One instruction. `reads` leaves out the `exec` that every vector instruction reads."""

    def __init__(self, inst: Inst, offset: int, target: Target, mode: int = 0) -> None:
        self.inst = inst = under_mode(inst, mode)
        self.mode = mode  # that of `s_set_vgpr_msb`, on the first path that reaches it
        self.is_ambiguous = False  # whether another path gives its registers other numbers
        self.offset = offset
        self.name = inst.form.instruction.name
        self.flags = inst.form.instruction.flags
        self.preds: list[Step] = []
        self.succs: list[Step] = []
        self.slots: dict[str, int] = {}  # the registers in each slot, by its name
        self.reads = self.writes = 0
        self.kept = 0  # results that keep part of their old value
        for index, slot in enumerate(inst.form.slots):
            operand = inst.operands[index]
            if not slot.type.is_register or not BANK_OF[operand] & ~_NO_REGISTER:
                continue
            registers = span(operand, inst.dwords(index))
            self.slots[slot.name] = self.slots.get(slot.name, 0) | registers
            self.writes |= registers if slot.is_result else 0
            self.reads |= 0 if slot.is_result else registers
            self.kept |= registers if slot.tied else 0
        mask = target.lane_mask_dwords
        self.reads |= span(VCC, mask) if self.has(Flag.READS_VCC) else 0
        self.reads |= span(M0, 1) if self.has(Flag.READS_M0) else 0
        self.reads |= span(EXEC, mask) if self.has(Flag.READS_EXEC) and self.has(Flag.SALU) else 0
        self.writes |= span(EXEC, mask) if self.has(Flag.WRITES_EXEC) else 0
        self.writes |= span(M0, 1) if self.has(Flag.WRITES_M0) else 0

    def has(self, flags: int) -> bool:
        return self.flags & flags != 0

    def halves(self, of_results: bool) -> tuple[int, int]:
        """The registers whose low 16 bits, and those whose high 16 bits, it writes or reads."""
        halves = [0, 0] if of_results else [self.kept, self.kept]
        for index, slot in enumerate(self.inst.form.slots):
            if slot.is_result == of_results and slot.name in self.slots:
                chosen = self.inst.modifier("op_sel") >> slot.source & 1 if slot.is_half else -1
                for half in [0, 1] if chosen < 0 else [chosen]:
                    halves[half] |= span(self.inst.operands[index], self.inst.dwords(index))
        return halves[0], halves[1]

    @property
    def immediate(self) -> int:
        """The last operand, which is the field of a wait or a nop."""
        return self.inst.operands[-1]

    @property
    def is_call(self) -> bool:
        return self.name in _CALLS


class Problem(NamedTuple):
    """Something is wrong at `step`, because of the earlier `cause` if there is one."""

    step: Step
    message: str
    cause: Step | None = None


class Routine:
    """The steps that can be reached from an entry point, in the order of their addresses."""

    def __init__(self, section: Section, start: int, end: int, target: Target, is_kernel: bool):
        self.target = target
        self.is_kernel = is_kernel
        self.undecodable: list[int] = []  # offsets that control reaches
        data = bytes(section.data)
        found: dict[int, Step] = {}
        following: dict[int, list[int]] = {}
        waiting = [(start, 0)]
        seen: set[tuple[int, int]] = set()
        has_modes = target.has(Feature.HIGH_VGPRS)
        while waiting:
            poll()
            offset, mode = waiting.pop()
            if (offset, mode) in seen:
                continue
            seen.add((offset, mode))
            inst = decode(data, offset, target) if 0 <= offset < len(data) else None
            if inst is None:
                self.undecodable.append(offset)
                continue
            step = Step(inst, offset, target, mode)
            first = found.setdefault(offset, step)
            first.is_ambiguous |= first.inst.operands != step.inst.operands
            following[offset] = _successors(first, found, range(start, end))
            mode = mode_after(inst, mode) if has_modes else 0
            waiting += [(each, mode) for each in following[offset]]
        self.entry = found.get(start)
        self.steps = [found[offset] for offset in sorted(found)]
        for step in self.steps:
            step.succs = [found[offset] for offset in following[step.offset] if offset in found]
            for successor in step.succs:
                successor.preds.append(step)


def _successors(step: Step, found: dict[int, Step], own: range) -> list[int]:
    """Code may run off the end of its symbol only where it cannot be reached, as after a trap."""
    after = step.offset + step.inst.size()
    if step.name == "s_setpc_b64":
        far = _far_target(step, found)
        return [far] if far in own[1:] else []
    if step.name == "s_add_pc_i64":
        bits = 64 if step.inst.has_wide_literal else 32
        distance = (step.inst.literal + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
        return (
            [after + distance] if LITERAL in step.inst.operands and after + distance in own else []
        )
    if step.name.startswith(_ENDS):
        return []
    targets = [after] if after != own.stop and step.name != "s_branch" else []
    for slot, distance in zip(step.inst.form.slots, step.inst.operands, strict=True):
        if slot.type.kind == Kind.PC_RELATIVE and not step.is_call:
            targets.append(after + 4 * ((distance + 0x8000) % 0x10000 - 0x8000))
    return targets


def _far_target(jump: Step, found: dict[int, Step]) -> int:
    """Where a jump goes whose address is the program counter plus a literal just before; or -1."""
    distance = None
    for offset in range(jump.offset - 4, jump.offset - 48, -4):
        step = found.get(offset)
        if step is None or not step.writes & jump.reads & -jump.reads:
            continue
        if step.name == "s_add_u32" and LITERAL in step.inst.operands and distance is None:
            distance = (step.inst.literal + (1 << 31)) % (1 << 32) - (1 << 31)
        else:
            return offset + 4 + distance if step.name == "s_getpc_b64" and distance else -1
    return -1
