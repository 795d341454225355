"""Runs the rows of `semantics.scalar`."""

from wavesmith.sim.emulator.site import Action, ScalarReader, ScalarWriter, Site
from wavesmith.sim.emulator.waves import Scalar, Waves, collapse, for_each_wave
from wavesmith.sim.semantics.table import Function, Kind, Operation
from wavesmith.target.registers import EXEC, SCC

_IMPLICIT = {"scc": SCC, "nz": SCC, "exec": EXEC}


def _dwords(kind: Kind) -> int:
    return (kind.bits + 31) // 32


def _reader(site: Site, kind: Kind, slots: list[int]) -> ScalarReader:
    if kind.family in _IMPLICIT:
        return site.scalar_register(_IMPLICIT[kind.family], _dwords(kind))
    read = site.scalar(0 if kind.from_destination else slots.pop(0), _dwords(kind))
    bits = kind.bits
    if kind.family == "i":
        sign, mask = 1 << bits - 1, (1 << bits) - 1
    elif bits < 32:
        sign, mask = 0, (1 << bits) - 1
    else:
        return read

    def read_extended(waves: Waves) -> Scalar:
        value = read(waves)
        if type(value) is list:
            return collapse([(each & mask ^ sign) - sign for each in value])
        return (value & mask ^ sign) - sign

    return read_extended


def _writer(site: Site, kind: Kind) -> ScalarWriter:
    number = _IMPLICIT[kind.family] if kind.family in _IMPLICIT else site.inst.operands[0]
    return site.scalar_result(number, _dwords(kind))


def _with_every_result(operation: Operation) -> Function:
    """The operation's function, made to return a tuple with an entry for each result."""
    compute, results = operation.compute, operation.results
    if results[-1].family != "nz":
        return compute if len(results) > 1 else lambda *sources: (compute(*sources),)
    modulus = 1 << results[-2].bits

    def with_flag(*sources: int) -> tuple[int, ...]:
        values = compute(*sources) if len(results) > 2 else (compute(*sources),)
        return (*values, values[-1] % modulus != 0)

    return with_flag


def bind_scalar(site: Site, operation: Operation) -> Action:
    form = site.inst.form
    slots = list(range(form.result_count, len(form.slots)))
    readers = [_reader(site, kind, slots) for kind in operation.sources]
    writers = [_writer(site, kind) for kind in operation.results]
    compute, site.is_arithmetic = _with_every_result(operation), True

    def run(waves: Waves) -> None:
        sources = [read(waves) for read in readers]
        if list in map(type, sources):
            results = map(list, zip(*for_each_wave(compute, *sources), strict=True))
        else:
            results = compute(*sources)
        for write, value in zip(writers, results, strict=False):
            write(waves, value)

    if len(readers) != 2 or len(writers) > 2:
        return run
    (read_a, read_b), write, write_flag = readers, writers[0], writers[1:] and writers[1]

    def run_binary(waves: Waves) -> None:
        """Most are such, and are far quicker spelled out."""
        a, b = read_a(waves), read_b(waves)
        if type(a) is list or type(b) is list:
            return run(waves)
        results = compute(a, b)
        write(waves, results[0])
        return write_flag(waves, results[1]) if write_flag else None

    return run_binary
