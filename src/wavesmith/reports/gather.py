"""Gathers the facts about a code object: one that is compiled here and now, or anyone's."""

from collections.abc import Sequence

from wavesmith.checking.lint.findings import routines
from wavesmith.codeobject import unit
from wavesmith.codeobject.code import CodeObject
from wavesmith.codeobject.emit import to_assembly, to_code_object
from wavesmith.driver import compile_module, read_linked
from wavesmith.errors import Error
from wavesmith.interrupts import poll
from wavesmith.machine.code import ACCUMULATOR
from wavesmith.options import Options
from wavesmith.reports.hazards import inferred_hazards, recorded_hazards
from wavesmith.reports.listing import Listing
from wavesmith.reports.model import Function, Hazard, Program
from wavesmith.reports.pressure import find_pressure
from wavesmith.reports.recording import Recorder, Recording
from wavesmith.reports.resources import find_resources
from wavesmith.reports.sources import Sources
from wavesmith.reports.spills import find_spills
from wavesmith.reports.waits import find_waits


def from_code(code: CodeObject, file: str, dynamic_lds: int | None) -> Program:
    functions = []
    for name, listing in _listings(code).items():
        poll()
        if listing.routine.undecodable:
            where = f"{name}{listing.routine.undecodable[0] - listing.start:+#x}"
            raise Error(f"the bytes at {where} are no instruction of {code.target.name}", file)
        function = _function(name, listing, inferred_hazards(listing), set())
        if name in code.kernels:
            function.resources = find_resources(code.kernels[name], dynamic_lds, False)
        functions.append(function)
    return _program(file, code, functions)


def from_ir(
    text: str, file: str, options: Options, dynamic_lds: int | None, folders: Sequence[str]
) -> tuple[CodeObject, Program]:
    whole = read_linked(text, file, options).text if options.libraries else text
    ir = [line.rstrip() for line in whole.removeprefix("\ufeff").rstrip().split("\n")]
    recorder = Recorder(ir)
    compiled = compile_module(text, file, options, recorder)
    code = CodeObject(to_code_object(compiled), file, lambda: to_assembly(compiled))
    listings = _listings(code)
    functions = []
    for emitted in compiled.functions:
        poll()
        name = emitted.linkage.name
        if name in listings:  # one named like a private label has no symbol
            recording = recorder.recordings[name]
            functions.append(_recorded(listings[name], recording, emitted))
            if name in code.kernels:
                no_size = recording.job.function.dynamic_lds
                functions[-1].resources = find_resources(code.kernels[name], dynamic_lds, no_size)
    program = _program(file, code, functions)
    sources = Sources(recorder.locations, ir, file, folders)
    program.ir, program.positions, program.sources = ir, sources.positions, sources.texts
    return code, program


def _program(file: str, code: CodeObject, functions: list[Function]) -> Program:
    if not functions:
        raise Error("there is no function to explain", file)
    functions.sort(key=lambda function: function.resources is None)
    return Program(file, code.target.id, {}, functions)


def _listings(code: CodeObject) -> dict[str, Listing]:
    found = routines(code.file, code.target)
    return {
        symbol.name: Listing(routine, symbol.offset, symbol.address) for symbol, routine in found
    }


def _function(name: str, listing: Listing, hazards: list[Hazard], fenced: set[int]) -> Function:
    waits = find_waits(listing, fenced, {hazard.at for hazard in hazards})
    size = sum(step.inst.size() for step in listing.steps)
    return Function(
        name, listing.address, size, None, listing.instructions, listing.loops, waits, hazards
    )


def _recorded(listing: Listing, recording: Recording, emitted: unit.Function) -> Function:
    recording.attach(listing, emitted)
    fenced = {recording.index[wait] for wait in recording.fenced if wait in recording.index}
    hazards = recorded_hazards(listing, recording)
    function = _function(emitted.linkage.name, listing, hazards, fenced)
    instructions = function.instructions
    function.line = recording.job.function.line
    function.divergence = recording.divergence
    function.spills = find_spills(recording, instructions)
    function.pressure = [
        find_pressure(recording, bank, len(instructions))
        for bank, pressure in recording.pressures.items()
        if pressure.peak or bank != ACCUMULATOR
    ]
    return function
