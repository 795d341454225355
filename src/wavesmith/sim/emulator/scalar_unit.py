"""Runs the rows of `semantics.scalar`."""

from wavesmith.sim.emulator.site import Action, ScalarReader, ScalarWriter, Site
from wavesmith.sim.emulator.waves import Waves, combine, for_each_wave
from wavesmith.sim.semantics.scalar import signed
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
        return lambda waves: combine(signed, read(waves), bits)
    if bits < 32:
        return lambda waves: combine(int.__mod__, read(waves), 1 << bits)
    return read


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
    compute = _with_every_result(operation)

    def run(waves: Waves) -> None:
        sources = [read(waves) for read in readers]
        if list in map(type, sources):
            results = map(list, zip(*for_each_wave(compute, *sources), strict=True))
        else:
            results = compute(*sources)
        for write, value in zip(writers, results, strict=False):
            write(waves, value)

    return run
