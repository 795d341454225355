"""Apply the processor's rows of `target/hazards.py`: find each hazard, and insert its remedy.

The hazards that are open travel forwards through the code and across blocks. Each instruction may
meet some, brings the rest nearer their end, and opens its own. Independent instructions
from further on take the place of nops where they can.

A function settles what is open before it calls or returns. The first links of some chains never
end, so those count as open on every register on entry and after a call.
"""

from __future__ import annotations

from wavesmith.machine import code
from wavesmith.machine.code import Block, MachineFunction, Operation
from wavesmith.passes.finish.build import (
    can_cross,
    control,
    dependence_wait,
    is_boundary,
    is_declared,
    make,
)
from wavesmith.passes.finish.counters import Counters
from wavesmith.passes.finish.dataflow import rewrite_forwards
from wavesmith.passes.finish.protect.kinds import (
    FILES,
    KINDS,
    NO_ROLE,
    ROLES,
    kinds_of,
    registers_in,
)
from wavesmith.target.hazards import DEPENDENCE_FIELDS, MOST_TENSORS, Hazard, hazards_of
from wavesmith.target.instructions import Flag, Form
from wavesmith.target.processors import Target
from wavesmith.target.registers import NULL, VGPR0, ZERO
from wavesmith.typed import Final, final

_ANY: Final = KINDS["any"]
_LEAVES: Final = KINDS["leaves"]
_CALL: Final = KINDS["call"]
_NOP: Final = KINDS["s_nop"]
_LOOKAHEAD: Final = 16


def avoid_hazards(function: MachineFunction) -> dict[Operation, HazardSite]:
    """Returns what each remedy is for."""
    recognizer = _HazardRecognizer(function)
    if recognizer.rules:
        if not function.is_kernel:
            recognizer.assume_unknown_past()
        rewrite_forwards(function.blocks, recognizer.state(), recognizer.rewrite)
    return recognizer.sites


@final
class _Pattern:
    def __init__(self, text: str) -> None:
        words = [*text.split(), "", "", ""]
        names = words[0].split(",") if text else []
        self.kinds = sum({KINDS[name] for name in names if name[0] != "-"})
        self.excluded = sum([KINDS[name[1:]] for name in names if name[0] == "-"])
        self.role = ROLES.index(words[1])
        self.file = FILES[words[2]]

    def matches(self, kinds: int) -> bool:
        return kinds & self.kinds != 0 and kinds & self.excluded == 0


@final
class Rule:
    """A row of the table, with its words turned into numbers."""

    def __init__(self, row: Hazard, root: Rule | None = None) -> None:
        self.row = row
        self.root: Rule = root or self  # the first link of its chain
        self.first = _Pattern(row.first)
        self.second = _Pattern(row.second)
        self.until = _Pattern(row.until)
        self.passes = list(row.passes)
        self.when = row.when
        self.then: Rule | None = None if row.then is None else Rule(row.then, self.root)
        self.remedy: str = row.remedy if self.then is None else self.then.remedy
        if row.remedy in DEPENDENCE_FIELDS:
            self.until.kinds |= KINDS[row.remedy]
        # Two countdowns, each of some kinds of instruction. One of no kinds never runs out.
        limits = list(row.limits) or ([("any", row.states)] if row.states or row.passes else [])
        limits += [("", 1), ("", 1)]
        self.counted, self.length = _Pattern(limits[0][0]).kinds, limits[0][1]
        self.also_counted, self.also_length = _Pattern(limits[1][0]).kinds, limits[1][1]

    def can_occur(self, kinds: int) -> bool:
        return kinds & self.second.kinds != 0 and (self.then is None or self.then.can_occur(kinds))


@final
class _Open:
    def __init__(self, rule: Rule, registers: int, opener: str, left: int) -> None:
        self.rule = rule
        self.registers = registers
        self.opener = opener  # its opcode, only where the rule asks about it
        self.left = left
        self.also_left = rule.also_length


@final
class HazardSite:
    """An instruction, and the hazards that were detected at it. Only reports read this."""

    def __init__(self, operation: Operation, detected: list[_Open]) -> None:
        self.operation = operation
        self.hazards = [(hazard.rule, hazard.registers, hazard.left) for hazard in detected]


_State = dict[tuple[Rule, int, str, int], int]
_RULES: Final[dict[Target, list[Rule]]] = {}


@final
class _HazardRecognizer:
    """The hazards that are open at one point in the code."""

    def __init__(self, function: MachineFunction) -> None:
        self.target = function.target
        self.counters = Counters(self.target)
        if self.target not in _RULES:
            _RULES[self.target] = [Rule(row) for row in hazards_of(self.target)]
        self.rules = _RULES[self.target]
        present = 0
        self.kinds: list[list[int]] = []  # by block, and by position
        for block in function.blocks if self.rules else []:
            self.kinds.append([kinds_of(each, self.counters) for each in block.operations])
            for kinds in self.kinds[-1]:
                present |= kinds
        if not present & _LEAVES:
            self.rules = [rule for rule in self.rules if rule.can_occur(present)]
        self.opened_by: dict[int, list[Rule]] = {}  # by kinds
        self.open: list[_Open] = []
        self.output: list[Operation] = []
        self.sites: dict[Operation, HazardSite] = {}  # by remedy

    def state(self) -> _State:
        state: _State = {}
        for hazard in self.open:
            key = (hazard.rule, hazard.registers, hazard.opener, hazard.also_left)
            state[key] = min(state.get(key, 0), -hazard.left)
        return state

    def rewrite(self, block: Block, state: _State) -> tuple[list[Operation], _State]:
        self.open = []
        for (rule, registers, opener, also_left), progress in state.items():
            self._open(rule, registers, opener, -progress).also_left = also_left
        self.output = []
        given, known = block.operations, self.kinds[block.index]
        operations = given[:]
        for index in range(len(operations)):
            operation = operations[index]
            is_in_place = operation is given[index]
            kinds = known[index] if is_in_place else kinds_of(operation, self.counters)
            detected = self._detect(operation, kinds)
            if detected and self._bring_filler(operations, index, detected):
                operation = operations[index]
                kinds = kinds_of(operation, self.counters)
            elif detected:
                site = HazardSite(operation, detected)
                for remedy in self._remedies(detected, operation, kinds):
                    self.sites[remedy] = site
                    self._issue(remedy, kinds_of(remedy, self.counters))
            self._issue(operation, kinds)
            if kinds & _CALL:
                self.assume_unknown_past()
        return self.output, self.state()

    def assume_unknown_past(self) -> None:
        self.open = []
        for rule in self.rules:
            if rule.then is not None and not rule.counted and rule.remedy in DEPENDENCE_FIELDS:
                self._open(rule, FILES["numbered"] | FILES["vcc"], "", 1)

    def _bring_filler(self, operations: list[Operation], index: int, detected: list[_Open]) -> bool:
        """Move a later ALU instruction to `index`, if one can stand in for a wait state there.
        It passes no wait, so it still has the results that it waited for."""
        if any(hazard.rule.remedy != "s_nop" for hazard in detected):
            return False
        for position in range(index, min(index + _LOOKAHEAD, len(operations))):
            filler = operations[position]
            if is_boundary(filler):
                break
            if (
                position > index
                and filler.flags & (Flag.VALU | Flag.SALU)
                and can_cross(filler, operations[index:position])
                and not self._detect(filler, kinds_of(filler, self.counters))
            ):
                operations[index : position + 1] = [filler, *operations[index:position]]
                return True
        return False

    def _detect(self, operation: Operation, kinds: int) -> list[_Open]:
        leaves = kinds & _LEAVES != 0
        detected: list[_Open] = []
        for hazard in self.open:
            if hazard.rule.then is None:
                if self._meets(hazard, operation, kinds) or (leaves and _outlives(hazard, kinds)):
                    detected.append(hazard)
            elif (
                leaves and hazard.rule.second.role == NO_ROLE and hazard.rule.second.matches(kinds)
            ):
                detected.append(hazard)
        return detected

    def _meets(self, hazard: _Open, operation: Operation, kinds: int) -> bool:
        rule = hazard.rule
        if not rule.second.matches(kinds):
            return False
        if rule.second.role == NO_ROLE:
            return True
        registers = registers_in(operation, rule.second.role)
        if not registers & hazard.registers & rule.second.file:
            return False
        if not hazard.opener:
            return True
        is_same = _opcode(operation) == hazard.opener
        if rule.when == "other_opcode":
            return not is_same
        return (is_same and registers == hazard.registers) == (rule.when == "chain")

    def _remedies(self, detected: list[_Open], operation: Operation, kinds: int) -> list[Operation]:
        target = self.target
        made: list[Operation] = []
        names = sorted({hazard.rule.remedy for hazard in detected})
        fields = sum([DEPENDENCE_FIELDS.get(name, 0) for name in names])
        if fields:
            made.append(dependence_wait(target, fields))
        for name in names:
            if name != "s_nop" and name not in DEPENDENCE_FIELDS:
                left = [hazard.left for hazard in detected if hazard.rule.remedy == name]
                made += [_harmless(target, name, operation) for _ in range(max(left))]
        states = 0
        for hazard in detected:
            if hazard.rule.remedy == "s_nop":
                is_direct = self._meets(hazard, operation, kinds)
                states = max(states, hazard.left - (0 if is_direct else _states_in_jump(kinds)))
        while states > 0:
            made.append(control(target, "s_nop", min(states, target.max_nop_states) - 1))
            states -= target.max_nop_states
        return made

    def _issue(self, operation: Operation, kinds: int) -> None:
        self.output.append(operation)
        if not kinds:
            return
        before = self.open
        if before:
            self.open = []
            states = (operation.sources[0].place & 15) + 1 if kinds & _NOP else 1
            for hazard in before:
                if _survives(hazard, kinds, states):
                    self.open.append(hazard)
            for hazard in before:
                then = hazard.rule.then
                if then is not None and self._meets(hazard, operation, kinds):
                    link = hazard.rule.second
                    own = link.role != NO_ROLE
                    found = registers_in(operation, link.role) if own else hazard.registers
                    self._open(then, found & link.file, "", then.length)
        rules = self.opened_by.get(kinds)
        if rules is None:
            rules = self.opened_by[kinds] = [r for r in self.rules if r.first.matches(kinds)]
        self._open_own(operation, rules)

    def _open_own(self, operation: Operation, rules: list[Rule]) -> None:
        assert operation.form is not None
        role = NO_ROLE
        in_role = 0
        for rule in rules:
            if rule.first.role != role:
                role = rule.first.role
                in_role = 0 if role == NO_ROLE else registers_in(operation, role)
            registers = in_role & rule.first.file
            length = rule.length
            if rule.passes:
                length = rule.passes[_passes(operation, operation.form).bit_length() - 2]
            if length and (registers or role == NO_ROLE):
                self._open(rule, registers, _opcode(operation) if rule.when else "", length)

    def _open(self, rule: Rule, registers: int, opener: str, left: int) -> _Open:
        if not rule.counted:  # all of this rule's hazards end together, so one record will do
            for hazard in self.open:
                if hazard.rule is rule:
                    hazard.registers |= registers
                    return hazard
        self.open.append(_Open(rule, registers, opener, left))
        return self.open[-1]


def _passes(product: Operation, form: Form) -> int:
    return form.instruction.passes_for(max(product.sources[0].size, product.sources[1].size))


def _opcode(operation: Operation) -> str:
    """An f8f6f4 matrix instruction is another operation, and takes other passes, in each format."""
    name, modifiers, form = operation.name, operation.modifiers, operation.form
    if form is not None and operation.flags & Flag.MATRIX and form.slots[1].variable:
        return f"{name} {modifiers.get('cbsz', 0)} {modifiers.get('blgp', 0)}"
    return name


def _survives(hazard: _Open, kinds: int, states: int) -> bool:
    rule = hazard.rule
    if kinds & rule.counted:
        hazard.left -= states
    if kinds & rule.also_counted:
        hazard.also_left -= 1
    return hazard.left > 0 and hazard.also_left > 0 and not rule.until.matches(kinds)


def _states_in_jump(kinds: int) -> int:
    """The jump itself, and the wait with which a callee begins."""
    return 2 if kinds & _CALL else 1


def _outlives(hazard: _Open, kinds: int) -> bool:
    if hazard.rule.counted == _ANY:
        return hazard.left > _states_in_jump(kinds)
    return not hazard.rule.until.matches(kinds)


def _harmless(target: Target, name: str, victim: Operation) -> Operation:
    """An instruction of this name that changes nothing."""
    if name == "v_mov_b32":
        is_permute = is_declared(victim, "permlane")
        register = code.physical(victim.sources[0].place if is_permute else VGPR0)
        return make(target, name, [register, register])
    if name == "v_nop":
        return make(target, name, [])
    if name == "s_wait_tensorcnt":
        return control(target, name, MOST_TENSORS)
    zero = code.immediate(ZERO if name == "s_mov_b32" else 0)
    return make(target, name, [code.immediate(NULL), zero])
