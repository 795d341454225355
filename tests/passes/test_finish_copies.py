"""Parallel copies become moves that do the same, whatever the cycles and register files."""

import random

import pytest
from finish_listing import listing, operation_of

from wavesmith.machine import code
from wavesmith.machine.concrete import inst_of
from wavesmith.mc.rules import check
from wavesmith.passes.finish.expand.copies import lower_copies
from wavesmith.passes.finish.polish.peepholes import apply_peepholes
from wavesmith.target.operands import inline_value
from wavesmith.target.processors import get_target
from wavesmith.target.registers import AGPR0, LITERAL, VCC, VGPR0

SPARE_SGPR, SPARE_VGPR = 20, VGPR0 + 20
CONSTANTS = [0, 0, 1, 0xFFFFFFFF, 0x3F800000, 0x3FF00000, 0x80000000, 0xFFFF8000, 0x12345678]


def lowered(processor, *copies):
    """Each copy maps places to places, or to constants given as 1-tuples. Text is as it is."""
    function = code.MachineFunction("test", get_target(processor), True)
    function.spare_sgpr = SPARE_SGPR
    if function.target.addressable_agprs:
        function.spare_vgpr = SPARE_VGPR
    block = function.new_block(0)
    for moves in copies:
        if isinstance(moves, str):
            block.operations.append(operation_of(moves, function.target))
            continue
        sources = [
            code.literal(source[0]) if isinstance(source, tuple) else code.physical(source)
            for source in moves.values()
        ]
        results = [code.physical(place) for place in moves]
        block.operations.append(code.Operation(code.COPY, results, sources))
    lower_copies(function)
    return function


def read(state, operation, index):
    operand = operation.sources[index]
    kind = operation.form.slots[operation.form.result_count + index].type
    if operand.size:
        return [state[operand.place + offset] for offset in range(operand.size)]
    if not kind.is_register:
        return [(operand.place ^ 0x8000) - 0x8000 & 0xFFFFFFFF]
    bits = operand.literal if operand.place == LITERAL else inline_value(operand.place, kind)
    return [bits & 0xFFFFFFFF, bits >> 32]


def execute(state, operation):
    place, name = operation.results[0].place, operation.name
    if name == "v_swap_b32":
        other = operation.results[1].place
        state[place], state[other] = state[other], state[place]
        return
    value = read(state, operation, 0)
    if name == "v_xor_b32":
        value = [value[0] ^ read(state, operation, 1)[0]]
    elif name == "v_pk_mov_b32":
        chosen = operation.modifiers.get("op_sel", 0)
        value = [value[chosen & 1], read(state, operation, 1)[chosen >> 1]]
    elif "rev" in name:
        value = [int(f"{value[0]:032b}"[::-1], 2)]
    for offset in range(operation.results[0].size):
        state[place + offset] = value[offset]


def random_copy(rng, scalars, vectors):
    moves = {}
    for places in (scalars, vectors):
        if rng.random() < 0.5:
            moves |= zip(places, rng.sample(places, len(places)), strict=True)
            continue
        for place in rng.sample(places, rng.randrange(len(places))):
            choices = scalars + (vectors if place >= VGPR0 else [])
            moves[place] = rng.choice([*choices, *[(bits,) for bits in CONSTANTS]])
    return moves


@pytest.mark.parametrize("processor", ["gfx600", "gfx908", "gfx90a", "gfx942", "gfx1100"])
def test_random_copies_keep_their_meaning(processor):
    rng = random.Random(processor)
    target = get_target(processor)
    scalars, vectors = list(range(4)), list(range(VGPR0, VGPR0 + 4))
    if target.addressable_agprs:
        vectors += range(AGPR0, AGPR0 + 3)
    for _ in range(300):
        copies = [random_copy(rng, scalars, vectors) for _ in range(4)]
        state = {place: rng.getrandbits(32) for place in scalars + vectors}
        expected = dict(state)
        for moves in copies:
            expected |= {
                place: source[0] if isinstance(source, tuple) else expected[source]
                for place, source in moves.items()
            }
        for operation in lowered(processor, *copies).blocks[0].operations:
            assert check(inst_of(operation), target) is None
            execute(state, operation)
        assert {place: state[place] for place in expected} == expected


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        ("gfx908", ["v_mov_b32_e32 v8, v4", "v_mov_b32_e32 v9, v5"]),
        ("gfx90a", ["v_pk_mov_b32 v[8:9], v[4:5], v[4:5] op_sel:[0,1]"]),
        ("gfx942", ["v_mov_b64_e32 v[8:9], v[4:5]"]),
    ],
)
def test_a_pair_takes_the_widest_move(processor, expected):
    assert listing(lowered(processor, {VGPR0 + 8: VGPR0 + 4}, {VGPR0 + 9: VGPR0 + 5})) == expected


def test_constants_avoid_literals():
    moves = {0: (0xFFFFFFFF,), 1: (0xFFFFFFFF,), 2: (0x1234,), 4: (0x80000000,), 6: 6}
    assert listing(lowered("gfx942", moves)) == [
        "s_mov_b64 s[0:1], -1",
        "s_movk_i32 s2, 0x1234",
        "s_brev_b32 s4, 1",
    ]


@pytest.mark.parametrize(
    ("between", "is_repeated"),
    [
        ("v_not_b32 v2, v0", 0),
        ("v_not_b32 v0, v2", 1),
        ("s_not_b32 s1, 0", 1),
        ("s_mov_b64 exec, -1", 1),
    ],
)
def test_a_move_is_repeated_only_if_its_value_is_gone(between, is_repeated):
    lines = listing(lowered("gfx942", {VGPR0: 1}, between, {VGPR0: 1}))
    assert lines.count("v_mov_b32_e32 v0, s1") == 1 + is_repeated


def test_vcc_is_set_again_as_a_carry_may_have_taken_it():
    add = "v_add_co_ci_u32_e64 v0, s0, v1, v2, vcc_lo"
    function = lowered("gfx1100", {VCC: 4}, add, {VCC: 4}, "s_mov_b32 s1, vcc_lo")
    for operand in function.operations()[1].results[1:] + function.operations()[1].sources[2:]:
        operand.dead = 1
    apply_peepholes(function)
    assert listing(function)[1:3] == [add.replace("s0", "vcc_lo"), "s_mov_b32 vcc_lo, s4"]
