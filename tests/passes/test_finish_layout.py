"""Layout and branch relaxation keep every path, with few jumps and all of them in reach."""

import random

from finish_listing import listing, operation_of, read

from wavesmith.machine import code
from wavesmith.passes.finish.build import size_of
from wavesmith.passes.finish.expand.branches import relax_branches
from wavesmith.passes.finish.expand.layout import lay_out
from wavesmith.target.processors import get_target


def graph(*rows):
    """A row is a block: whether it does anything, and its successors. It sets m0 to its index."""
    function = code.MachineFunction("test", get_target("gfx942"), True)
    blocks = [function.new_block(0) for _ in rows]
    for block, (works, *succs) in zip(blocks, rows, strict=True):
        lines = [f"s_movk_i32 m0, {block.index}"] * works
        lines += {0: ["s_endpgm"], 1: [], 2: ["s_cbranch_scc1 0"]}[len(succs)]
        block.operations = [operation_of(line, function.target) for line in lines]
        block.succs = [blocks[index] for index in succs]
    return function


def trace(function, outcome, limit):
    """The values that m0 takes, if scc is `outcome(trace so far)` at each branch."""
    operations, starts = [], []
    for block in function.blocks:
        starts.append(len(operations))
        operations += block.operations
    seen, position = [], 0
    while len(seen) < limit and operations[position].name != "s_endpgm":
        operation = operations[position]
        position += 1
        if operation.name == "s_movk_i32":
            seen.append(operation.sources[0].place)
        elif operation.name in ("s_branch", f"s_cbranch_scc{outcome(seen)}"):
            position = starts[operation.target.index]
    return seen


def test_empty_edges_vanish_and_the_branch_falls_through():
    function = graph((1, 1, 2), (1, 3), (0, 3), (1,))
    lay_out(function)
    assert listing(function) == [
        "s_movk_i32 m0, 0x0",
        "s_cbranch_scc0 B2",
        "s_movk_i32 m0, 0x1",
        "s_movk_i32 m0, 0x3",
        "s_endpgm",
    ]


def test_a_branch_whose_sides_meet_at_once_is_dropped():
    function = graph((1, 1, 2), (0, 3), (0, 3), (1,))
    lay_out(function)
    assert listing(function) == ["s_movk_i32 m0, 0x0", "s_movk_i32 m0, 0x3", "s_endpgm"]


def test_a_loop_with_copies_on_its_back_edge_takes_one_branch_a_round():
    function = graph((1, 1), (1, 2, 3), (1, 1), (1,))
    lay_out(function)
    assert listing(function)[1:5] == [
        "s_branch B2",
        "s_movk_i32 m0, 0x2",
        "s_movk_i32 m0, 0x1",
        "s_cbranch_scc1 B1",
    ]


def test_random_graphs_keep_their_paths():
    rng = random.Random(5)
    for _ in range(400):
        count = rng.randrange(2, 12)
        rows = []
        for index in range(count - 1):
            succs = [rng.randrange(1, count) for _ in range(rng.choice([1, 2]))]
            succs[0] = rng.choice([succs[0], index + 1])
            rows.append((int(len(succs) == 2 or succs[0] <= index or rng.random() < 0.5), *succs))
        rows.append((1,))
        outcomes = [rng.getrandbits(1) for _ in range(32)]
        expected, index = [], 0
        while len(expected) < 30 and index is not None:
            works, *succs = rows[index]
            expected += [index] * works
            index = succs[0 if outcomes[len(expected)] else -1] if succs else None
        function = graph(*rows)
        lay_out(function)
        assert trace(function, lambda seen, bits=outcomes: bits[len(seen)], 30) == expected


def branch_distances(function):
    starts, ends, offset = [], [], 0
    for block in function.blocks:
        starts.append(offset)
        for operation in block.operations:
            offset += size_of(operation)
            if operation.target is not None:
                ends.append((offset, operation.target.index))
    return [(starts[index] - end) // 4 for end, index in ends]


def test_far_branches_hop_to_their_targets():
    text = """s_movk_i32 m0, 1; top:; s_movk_i32 m0, 2; s_cbranch_scc1 out; s_movk_i32 m0, 3
        s_cbranch_scc1 top; out:; s_movk_i32 m0, 4; s_endpgm"""
    function = read(text, "gfx942")
    function.blocks[2].operations[:0] = [
        operation_of("v_mul_f32 v0, 0.1, v0", function.target)
    ] * 40000
    assert max(branch_distances(function)) > 0x8000
    relax_branches(function)
    assert all(-0x8000 <= distance < 0x8000 for distance in branch_distances(function))
    assert trace(function, lambda seen: int(len(seen) > 2), 9) == [1, 2, 3, 2, 4]
    assert trace(function, lambda seen: 0, 9) == [1, 2, 3, 4]


def test_gfx1010_never_branches_by_63():
    text = "s_cbranch_scc1 out;" + "s_mov_b32 s0, 0;" * 63 + "out:; s_endpgm"
    for processor, distance in (("gfx1010", 64), ("gfx1030", 63)):
        function = read(text, processor)
        relax_branches(function)
        assert branch_distances(function) == [distance]
