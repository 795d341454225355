"""What the operations do that know about the launch, or that work across the lanes of a wave."""

import re
from dataclasses import replace

import numpy as np

from wavesmith.ir import opcodes as op
from wavesmith.ir.intrinsics import LANE_REGISTERS
from wavesmith.sim.interpreter.integers import BINARY, compare
from wavesmith.sim.interpreter.lanes import (
    CERTAIN,
    OPEN,
    Array,
    Lanes,
    aggregate,
    choose,
    filled,
    wrapped,
)
from wavesmith.sim.interpreter.steps import Step, key_of, meaning

_ROW = 16
_FP16_OVFL = 23 << 6 | 1  # bit 23 of the MODE register
_REDUCTIONS = ("umin", "umax", "min", "max", "add", "and", "or", "xor")
_ICMP_PREDICATES = dict(enumerate(op.INTEGER_PREDICATES.values(), 32))  # as LLVM numbers them


def lane_numbers(step: Step) -> Array:
    return np.arange(len(step.active)) % step.group.launch.wave_size


def _by_wave(step: Step, values: Array) -> Array:
    return values.reshape(-1, step.group.launch.wave_size)


def _to_every_lane(step: Step, per_wave: Array) -> Array:
    return per_wave.repeat(step.group.launch.wave_size)


def _from_lanes(step: Step, value: Lanes, sources: Array) -> tuple[Lanes, Array]:
    """What each lane finds in this lane of its own wave, and whether that lane is active."""
    size = step.group.launch.wave_size
    index = np.arange(len(step.active)) // size * size + (sources.reshape(-1) % size).astype(int)
    return value.take(value.type, index, slice(None)), step.active[index][:, None]


def _read_lanes(step: Step, value: Lanes, sources: Array) -> Lanes:
    found, active = _from_lanes(step, value, sources)
    return found.tainted(np.where(active, CERTAIN, OPEN))


def _first_active(step: Step) -> Array:
    return _to_every_lane(step, _by_wave(step, step.active).argmax(axis=1))


def first_lane(step: Step, operand: Lanes, use: str) -> Array:
    """For each lane, the bits that the first active lane of its wave has."""
    return step.certain(_from_lanes(step, operand, _first_active(step))[0], use)[:, 0]


def _uniform(step: Step, position: int) -> Array:
    operand = step.args[position]
    bits = step.certain(operand, "chooses a lane by")[:, 0]
    first = first_lane(step, operand, "chooses a lane by")
    step.forbid(bits != first, f"gives {step.value.symbol} an operand that is not uniform")
    return first


def _wave_taint(step: Step) -> Array:
    taint = np.maximum.reduce([arg.taint()[:, 0] for arg in step.args])
    worst = _by_wave(step, np.where(step.active, taint, CERTAIN)).max(axis=1)
    return _to_every_lane(step, worst)[:, None]


@meaning(*[f"amdgcn.{what}.id.{axis}" for what in ("workitem", "workgroup") for axis in "xyz"])
def _identify(step: Step) -> Lanes:
    axis = "xyz".index(step.value.symbol[-1])
    if "workitem" in step.value.symbol:
        return wrapped(step.type, step.group.items[axis])
    return filled(step.type, len(step.active), step.group.id[axis])


_CLUSTER_QUERIES = ("id", "workgroup.id", "workgroup.max.id")


@meaning(
    *[f"amdgcn.cluster.{query}.{axis}" for query in _CLUSTER_QUERIES for axis in "xyz"],
    "amdgcn.cluster.workgroup.flat.id",
    "amdgcn.cluster.workgroup.max.flat.id",
)
def _place_in_cluster(step: Step) -> Lanes:
    """A launch has clusters only if the kernel states their shape."""
    stated = step.group.launch.kernel.attributes.words.get("amdgpu-cluster-dims", "")
    shape = [int(size) if 0 < int(size) <= 16 else 1 for size in re.findall(r"\d{1,4}", stated)]
    shape = [*shape, 1, 1, 1][:3]
    clusters, places = np.divmod(step.group.id, shape)
    query, _, axis = step.value.symbol.removeprefix("llvm.amdgcn.cluster.").rpartition(".")
    if axis == "id":
        flat = np.ravel_multi_index(places[::-1], shape[::-1])
        return filled(
            step.type, len(step.active), int(np.prod(shape) - 1 if "max" in query else flat)
        )
    answers = dict(zip(_CLUSTER_QUERIES, (clusters, places, np.subtract(shape, 1)), strict=True))
    return filled(step.type, len(step.active), int(answers[query]["xyz".index(axis)]))


@meaning("amdgcn.wave.id")
def _wave_number(step: Step) -> Lanes:
    return wrapped(step.type, np.arange(len(step.active)) // step.group.launch.wave_size)


@meaning("amdgcn.s.setreg")
def _set_register(step: Step) -> None:
    if step.constant(0) != _FP16_OVFL:
        raise step.unsupported("setting a hardware register, other than FP16_OVFL")
    in_wave = _to_every_lane(step, _by_wave(step, step.active).max(axis=1))
    step.group.saturates[in_wave] = (_uniform(step, 1) & 1 == 1)[in_wave]


@meaning("amdgcn.s.memtime", "amdgcn.s.memrealtime", "readcyclecounter", "readsteadycounter")
def _read_clock(step: Step) -> Lanes:
    return filled(step.type, len(step.active), 0, OPEN)


@meaning("amdgcn.dispatch.ptr", "amdgcn.implicitarg.ptr", "amdgcn.kernarg.segment.ptr")
def _runtime_pointer(step: Step) -> Lanes:
    return filled(step.type, len(step.active), step.group.launch.pointers[step.value.symbol])


@meaning("amdgcn.lds.kernel.id")
def _kernel_id(step: Step) -> Lanes:
    text = "".join(step.group.launch.kernel.metadata.get("llvm.amdgcn.lds.kernel.id", []))
    if not text.isdecimal():
        raise step.undefined("asks for the id of a kernel that has none", int(step.active.argmax()))
    return filled(step.type, len(step.active), int(text[:9]))


@meaning("amdgcn.wavefrontsize")
def _wave_size(step: Step) -> Lanes:
    return filled(step.type, len(step.active), step.group.launch.wave_size)


@meaning("amdgcn.s.barrier", "amdgcn.s.barrier.wait")
def _barrier(step: Step) -> None:
    """A work-group runs in lockstep, so all that is left to do is to order its accesses."""
    step.group.memory.pass_barrier(step.active)


@meaning(
    "lifetime.start", "lifetime.end",
    op.FENCE, "amdgcn.wave.barrier", "amdgcn.sched.barrier", "amdgcn.sched.group.barrier",
    "amdgcn.iglp.opt", "amdgcn.s.waitcnt", "amdgcn.s.sleep", "amdgcn.s.nop", "amdgcn.s.setprio",
    "amdgcn.s.barrier.signal", "amdgcn.asyncmark", "amdgcn.wait.asyncmark",
    *[f"amdgcn.s.wait.{counter}cnt" for counter in ("load", "store", "ds", "km")],
    "amdgcn.s.wait.asynccnt", "amdgcn.s.wait.tensorcnt",
    "amdgcn.global.prefetch", "amdgcn.flat.prefetch", "amdgcn.s.setprio.inc.wg",
)  # fmt: skip
def _hint(step: Step) -> None:
    """These change no value."""


@meaning("trap", "debugtrap")
def _trap(step: Step) -> None:
    step.forbid(step.active, "traps")


@meaning("amdgcn.mbcnt.lo", "amdgcn.mbcnt.hi")
def _count_below(step: Step) -> Lanes:
    below = (1 << lane_numbers(step).astype(object)[:, None]) - 1
    mask = step.args[0].bits & below >> (32 if step.value.symbol.endswith("hi") else 0)
    return step.result(np.frompyfunc(int.bit_count, 1, 1)(mask) + step.args[1].bits)


@meaning("amdgcn.ballot", "amdgcn.icmp")
def _ballot(step: Step) -> Lanes:
    votes = step.args[0].bits != 0
    if len(step.args) > 1:
        if step.constant(2) not in _ICMP_PREDICATES:
            raise step.unsupported(f"the predicate {step.constant(2)}")
        predicate = _ICMP_PREDICATES[step.constant(2)]
        first, second = [a.signed if predicate & op.SIGNED else a.bits for a in step.args[:2]]
        votes = compare(first, second, predicate)
    return wrapped(step.type, _lane_masks(step, votes[:, 0])).tainted(_wave_taint(step))


def _lane_masks(step: Step, votes: Array) -> Array:
    weights = np.where(votes & step.active, 1 << lane_numbers(step).astype(object), 0)
    return _to_every_lane(step, _by_wave(step, weights).sum(axis=1))


@meaning("read_register", "read_volatile_register")
def _read_register(step: Step) -> Lanes:
    name = step.value.args[0].symbol
    if name not in LANE_REGISTERS:
        raise step.unsupported(f"reading the register '{name}'")
    return wrapped(step.type, _lane_masks(step, step.active) >> LANE_REGISTERS[name][0])


@meaning("amdgcn.inverse.ballot")
def _inverse_ballot(step: Step) -> Lanes:
    return step.result(_uniform(step, 0) >> lane_numbers(step).astype(object))


@meaning(*[f"amdgcn.wave.reduce.{name}" for name in _REDUCTIONS])
def _reduce(step: Step) -> Lanes:
    name, value = step.value.symbol.rpartition(".")[2], step.args[0]
    name, numbers = (f"s{name}", value.signed) if name in ("min", "max") else (name, value.bits)
    waves = zip(_by_wave(step, numbers), _by_wave(step, step.active), strict=True)
    totals = np.array([BINARY[name].reduce(x[on]) if on.any() else 0 for x, on in waves], object)
    return wrapped(step.type, _to_every_lane(step, totals)).tainted(_wave_taint(step))


@meaning("amdgcn.readfirstlane")
def _read_first_lane(step: Step) -> Lanes:
    return _read_lanes(step, step.args[0], _first_active(step))


@meaning("amdgcn.readlane")
def _read_lane(step: Step) -> Lanes:
    return _read_lanes(step, step.args[0], _uniform(step, 1))


@meaning("amdgcn.writelane")
def _write_lane(step: Step) -> Lanes:
    _uniform(step, 0)
    chosen = _uniform(step, 1) % step.group.launch.wave_size == lane_numbers(step)
    return choose(chosen[:, None], step.args[0], step.args[2])


def _partners(step: Step, address: Lanes) -> Array:
    """On some processors, a permutation stays within each half of a wave of 64."""
    launch = step.group.launch
    reach = min(launch.wave_size, 64 if launch.target is None else launch.target.permute_lanes)
    return np.asarray(lane_numbers(step) & -reach | (address.bits[:, 0] >> 2).astype(int) % reach)


@meaning("amdgcn.ds.bpermute")
def _backward_permute(step: Step) -> Lanes:
    address, value = step.args
    return _read_lanes(step, value, _partners(step, address)).tainted(address.taint())


@meaning("amdgcn.ds.permute")
def _forward_permute(step: Step) -> Lanes:
    """A lane that none sends to gets zero, and one that several send to gets any of theirs."""
    address, value = step.args
    size, count = step.group.launch.wave_size, len(step.active)
    senders = np.flatnonzero(step.active)
    targets = senders // size * size + _partners(step, address)[senders]
    sources, received = np.arange(count), np.bincount(targets, minlength=count)[:, None]
    sources[targets] = senders
    found = choose(
        received > 0, value.take(value.type, sources, slice(None)), filled(value.type, count)
    )
    unsure = _wave_taint(replace(step, args=[address]))
    return found.tainted(np.maximum(unsure, np.where(received > 1, OPEN, CERTAIN)))


@meaning("amdgcn.permlane16.swap", "amdgcn.permlane32.swap")
def _swap_rows(step: Step) -> Lanes:
    """The odd rows of the first operand change places with the even rows of the second."""
    lane, row = lane_numbers(step), 16 if "16" in step.value.symbol else 32
    odd = (lane & row != 0)[:, None]
    first, second = step.args[:2]
    given_first, given_second = [_read_lanes(step, each, lane ^ row) for each in (second, first)]
    return aggregate(
        step.type, [choose(odd, given_first, first), choose(odd, second, given_second)]
    )


@meaning("amdgcn.ds.swizzle")
def _swizzle(step: Step) -> Lanes:
    lane, pattern = lane_numbers(step), step.constant(1)
    if pattern >> 8 == 0x80:
        return _read_lanes(step, step.args[0], lane & ~3 | pattern >> 2 * (lane & 3) & 3)
    if pattern >> 15:
        raise step.unsupported(f"the swizzle pattern {pattern:#x}")
    within = (lane & pattern | pattern >> 5) ^ pattern >> 10
    return _read_lanes(step, step.args[0], lane & 32 | within & 31)


@meaning("amdgcn.permlane16", "amdgcn.permlanex16")
def _permute_rows(step: Step) -> Lanes:
    lane = lane_numbers(step).astype(object)
    selectors = _uniform(step, 3) << 32 | _uniform(step, 2)
    row = lane // _ROW ^ (key_of(step.value) == "amdgcn.permlanex16")
    return _read_lanes(step, step.args[1], row * _ROW + (selectors >> lane % _ROW * 4 & 15))


@meaning(*[f"amdgcn.permlane.{way}" for way in ("bcast", "up", "down", "xor")])
def _permute_groups(step: Step) -> Lanes:
    """The last operand is the size of a group. A lane whose source is outside it keeps its own."""
    lane, amount, size = lane_numbers(step), _uniform(step, 1), _uniform(step, 2)
    if ((size & size - 1 != 0) | (amount >= size) | (size > 32))[step.active].any():
        raise step.unsupported(f"these operands of {step.value.symbol}")
    first = lane - lane % np.maximum(size, 1)
    ways = {
        "bcast": first + amount,
        "up": lane - amount,
        "down": lane + amount,
        "xor": lane ^ amount,
    }
    source = ways[step.value.symbol.rpartition(".")[2]]
    return _read_lanes(
        step, step.args[0], np.where((first <= source) & (source < first + size), source, lane)
    )


@meaning("amdgcn.permlane64")
def _swap_halves(step: Step) -> Lanes:
    return _read_lanes(step, step.args[0], lane_numbers(step) ^ 32)


def _dpp_sources(step: Step, control: int) -> Array:
    """The lane that each lane reads, or -1 if there is none."""
    lane = lane_numbers(step)
    row, column, count = lane - lane % _ROW, lane % _ROW, control & 15
    if control < 0x100:
        return np.asarray(lane & ~3 | control >> 2 * (lane & 3) & 3)
    by_family = {
        0x10: np.where(column + count < _ROW, lane + count, -1),
        0x11: np.where(column >= count, lane - count, -1),
        0x12: row + (column - count) % _ROW,
        0x15: row + count,
        0x16: lane ^ count,
    }
    single = {
        0x130: np.where(lane < 63, lane + 1, -1),
        0x134: (lane + 1) % 64,
        0x138: lane - 1,
        0x13C: (lane - 1) % 64,
        0x140: lane ^ 15,
        0x141: lane ^ 7,
        0x142: row - 1,
        0x143: np.where(lane >= 32, 31, -1),
    }
    sources = single.get(control, by_family.get(control >> 4))
    if sources is None:
        raise step.unsupported(f"the DPP control {control:#x}")
    return np.asarray(sources)


@meaning("amdgcn.update.dpp", "amdgcn.mov.dpp")
def _move_across(step: Step) -> Lanes:
    control, rows, banks, zero_if_none = [arg.imm for arg in step.value.args[-4:]]
    lane, count = lane_numbers(step), len(step.active)
    old = step.args[0] if len(step.args) == 6 else filled(step.type, count, 0, OPEN)
    sources = _dpp_sources(step, control)
    found, active = _from_lanes(step, step.args[-5], sources)
    missing = filled(step.type, count) if zero_if_none else old
    if control in (0x142, 0x143):  # the manuals do not say what the first rows get
        missing = choose(sources[:, None] < 0, filled(step.type, count, 0, OPEN), missing)
    moved = choose(active & (sources >= 0)[:, None], found, missing)
    enabled = (rows >> lane // _ROW) & (banks >> lane // 4 % 4) & 1
    return choose(enabled[:, None] == 1, moved, old)
