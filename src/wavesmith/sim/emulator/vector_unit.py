"""Runs the rows of the vector tables in `semantics`, alone, under DPP or as a dual pair."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from wavesmith.sim.emulator import mode
from wavesmith.sim.emulator.cross_lane import DataParallel
from wavesmith.sim.emulator.faults import unsupported
from wavesmith.sim.emulator.modifiers import float_finishers, result_writer, source_reader
from wavesmith.sim.emulator.site import (
    Action,
    Reader,
    Site,
    Writer,
    register_reader,
    register_writer,
)
from wavesmith.sim.emulator.waves import Waves, collapse
from wavesmith.sim.semantics.conversion import CONVERSION
from wavesmith.sim.semantics.floating import FLOATING
from wavesmith.sim.semantics.integer import INTEGER
from wavesmith.sim.semantics.rounding import NEAREST_EVEN, round_directed
from wavesmith.sim.semantics.table import Array, Function, Kind, Operation
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag, Variant
from wavesmith.target.registers import EXEC, SCC, VCC

Evaluator = Callable[[Waves], Any]

_OPERATIONS = INTEGER | FLOATING | CONVERSION
# Instructions that compute what another does, and differ in where their operands are.
_RELATIVES = [
    (r"v_cmp(s?)x_", r"v_cmp\1_"),
    (r"^s_cvt_hi", "v_cvt"),
    (r"^s_cvt_pk_rtz", "v_cvt_pkrtz"),
    (r"^(v_)?s_(?=.*_f(16|32))", "v_"),
]


@cache
def vector_operation(name: str) -> Operation | None:
    for pattern, replacement in _RELATIVES:
        name = re.sub(pattern, replacement, name)
    if name in _OPERATIONS or not name.startswith("v_pk_"):
        return _OPERATIONS.get(name)
    single = _OPERATIONS.get(name.replace("_pk", ""))
    if single is None:
        return None
    results, sources = (
        tuple(replace(kind, count=2) for kind in kinds)
        for kinds in (single.results, single.sources)
    )
    return replace(single, results=results, sources=sources)


def _option(site: Site, name: str) -> int:
    if name == "ieee":
        return bool(site.mode & mode.IEEE)
    if name == "finite":
        return bool(site.mode & mode.FINITE_HALVES)
    if name == "ocp":
        return site.target.has(Feature.OCP_FP8)
    if name == "byte_sel" and name not in site.inst.form.modifiers:
        return site.inst.modifier("op_sel") >> 2
    return site.inst.modifier(name)


def _is_taken_whole(kind: Kind, float_mode: int) -> bool:
    if kind.element_bits != 32 or kind.count != 1 or kind.family == "mix":
        return False
    return kind.family != "f" or not mode.flushes_sources(float_mode, kind)


def _readers(site: Site, operation: Operation, dpp: DataParallel | None) -> list[Reader]:
    form, mask_dwords = site.inst.form, site.target.lane_mask_dwords
    results = iter(range(form.result_count))
    slots = iter(range(form.result_count, len(form.slots)))
    has_modifiers = dpp or form.variant == Variant.SDWA or any(site.inst.modifiers.values())
    is_plain = not has_modifiers and not operation.flushes

    def reader(kind: Kind) -> Reader:
        if kind.family == "lane":
            return lambda waves: waves.lane_numbers
        if kind.family in ("mask", "vcc"):
            if kind.family == "mask":
                mask = site.scalar(next(slots), mask_dwords)
            else:
                mask = site.scalar_register(VCC, mask_dwords)
            return lambda waves: waves.to_lanes(mask(waves))
        index = next(results if kind.from_destination else slots)
        if is_plain and site.is_vector(index) and _is_taken_whole(kind, site.mode):
            site.note_read(site.inst.operands[index])
            return register_reader(site.inst.operands[index], kind.dtype)
        raw = site.lanes(index, (kind.bits + 31) // 32)
        if dpp and index == form.result_count:
            raw = dpp.permuted(raw)
        return source_reader(site, index, kind, raw, operation)

    return [reader(kind) for kind in operation.sources]


def _mask_writer(site: Site, index: int) -> Writer:
    if site.flags & Flag.SALU:
        write_flag = site.scalar_result(SCC)
        return lambda waves, lanes: write_flag(waves, collapse(lanes[:: waves.wave_size].tolist()))
    numbers = [site.inst.operands[index]] if index < site.inst.form.result_count else []
    numbers += [EXEC] if site.flags & Flag.WRITES_EXEC else []
    writers = [site.scalar_result(number, site.target.lane_mask_dwords) for number in numbers]

    def write(waves: Waves, lanes: Array) -> None:
        mask = waves.to_mask(lanes)
        for write_scalar in writers:
            write_scalar(waves, mask)

    return write


def writer_for(site: Site, index: int, operation: Operation) -> Writer:
    kind = operation.results[index]
    if kind.family == "mask":
        return _mask_writer(site, index)
    write, dtype = result_writer(site, index, kind), kind.dtype
    steps = float_finishers(site, kind, operation) if kind.is_float else []
    if not steps and write is register_writer(site.inst.operands[index], None):
        return register_writer(site.inst.operands[index], dtype)

    def convert_and_write(waves: Waves, values: Array) -> None:
        if values.dtype != dtype:
            values = values.astype(dtype)
        for step in steps:
            values = step(values)
        write(waves, values)

    return convert_and_write


def _saturated(compute: Function, operation: Operation) -> Function:
    """The result comes from sources too wide to overflow, and any carry from the usual ones."""
    result = operation.results[0]
    limits, wide = np.iinfo(result.dtype), object if result.element_bits == 64 else np.int64

    def saturate(*sources: Array) -> Any:
        exact = compute(*[each if each.dtype == bool else each.astype(wide) for each in sources])
        if len(operation.results) == 1:
            return exact.clip(limits.min, limits.max)
        return exact[0].clip(limits.min, limits.max), compute(*sources)[1]

    return saturate


def _directed(compute: Function, terms: Function, result: Kind, rounding: int) -> Function:
    return lambda *sources: round_directed(
        compute(*sources).astype(result.dtype), terms(*sources), rounding
    )


def _without_overflow(compute: Function) -> Function:
    def finite(*sources: Array) -> Any:
        result = compute(*sources).astype(np.float16)
        genuine = np.isinf(sources).any(axis=0)
        return np.where(genuine, result, result.clip(-65504, 65504))

    return finite


def _function(site: Site, operation: Operation) -> Function:
    compute, result = operation.compute, operation.results[0]
    if "fp8" in site.name and site.inst.modifier("clamp") and "ocp" in operation.options:
        raise unsupported("the format E5M3")
    if operation.options:
        compute = partial(compute, **{name: _option(site, name) for name in operation.options})
    if operation.saturates and site.inst.modifier("clamp"):
        return _saturated(compute, operation)
    if operation.terms:
        rounding = mode.rounding(site.mode, result)
        if rounding != NEAREST_EVEN:
            compute = _directed(compute, operation.terms, result, rounding)
        if site.mode & mode.FINITE_HALVES and result.element_bits == 16:
            compute = _without_overflow(compute)
    return compute


def _evaluator(site: Site, operation: Operation, dpp: DataParallel | None = None) -> Evaluator:
    """Spelled out for the usual numbers of sources, since a list costs as much as the sum."""
    compute, readers = _function(site, operation), _readers(site, operation, dpp)
    match readers:
        case [a]:
            return lambda waves: compute(a(waves))
        case [a, b]:
            return lambda waves: compute(a(waves), b(waves))
        case [a, b, c]:
            return lambda waves: compute(a(waves), b(waves), c(waves))
    return lambda waves: compute(*[read(waves) for read in readers])


def bind_vector(site: Site, operation: Operation) -> Action:
    dpp, site.is_arithmetic = DataParallel.of(site), True
    evaluate = _evaluator(site, operation, dpp)
    write, *others = [writer_for(site, index, operation) for index in range(len(operation.results))]

    def run_one(waves: Waves) -> None:
        write(waves, evaluate(waves))

    def run_two(waves: Waves) -> None:
        first, second = evaluate(waves)
        write(waves, first)
        others[0](waves, second)

    run = run_two if others else run_one
    return dpp.around(run) if dpp else run


def bind_dual(halves: list[tuple[Site, Operation]]) -> Action:
    """Both halves read their sources before either writes."""
    evaluate_x, evaluate_y = (_evaluator(site, operation) for site, operation in halves)
    write_x, write_y = (writer_for(site, 0, operation) for site, operation in halves)

    def run(waves: Waves) -> None:
        x, y = evaluate_x(waves), evaluate_y(waves)
        write_x(waves, x)
        write_y(waves, y)

    return run
