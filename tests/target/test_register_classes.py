import pytest

from wavesmith.errors import Error
from wavesmith.mc.rules import operand_problem
from wavesmith.target.classes import (
    FIRST_VIRTUAL,
    base_classes,
    ordered_classes,
    physical_register,
)
from wavesmith.target.processors import get_target
from wavesmith.target.registers import BANK_OF, NO_CODE, OFF, VGPR0


def test_the_table_agrees_with_an_ordered_search_for_every_register():
    classes, table = ordered_classes(), base_classes()
    found = []
    for register in range(FIRST_VIRTUAL):
        searched = next((each for each in classes if each.holds(register)), None)
        if searched is not None:
            found.append(register)
            assert table.of(register) is searched
    assert found == table.registers()
    assert len(found) > 8000


def test_only_physical_registers_have_a_base_class():
    with pytest.raises(Error, match="virtual"):
        base_classes().of(FIRST_VIRTUAL + 7)
    with pytest.raises(Error, match="no register"):
        base_classes().of(physical_register(VGPR0 + 1023, 2))


@pytest.mark.parametrize("mcpu", ["gfx704", "gfx908", "gfx950", "gfx1030", "gfx1201", "gfx1250"])
def test_each_operand_takes_exactly_the_registers_of_its_class(mcpu):
    target = get_target(mcpu)
    instructions = target.instructions.usable()
    slots = [slot for each in instructions for form in each.forms for slot in form.slots]
    by_type = {slot.type: slot for slot in slots if slot.type.banks and slot.fixed == NO_CODE}
    present = [number for number in range(OFF) if BANK_OF[number] and target.codes[number] >= 0]
    for operand_type, slot in by_type.items():
        dwords, register_class = operand_type.dwords, operand_type.register_class
        assert register_class is not None, (slot.name, operand_type.value.name)
        for number in present:
            if register_class.holds(physical_register(number, dwords)):
                problem = operand_problem(slot, number, dwords, target)
                assert problem in ("", "the tuple goes past the last register")
            else:
                assert operand_problem(slot, number, dwords, target), (register_class.name, number)
