"""Check every function of an object file, and say where the problems are."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from wavesmith.checking.lint.errata import descriptor_erratum, find_errata
from wavesmith.checking.lint.gcn_rules import gcn_rules, replay_rules
from wavesmith.checking.lint.hazards import Rule, find_hazards
from wavesmith.checking.lint.rdna_rules import rdna_rules
from wavesmith.checking.lint.steps import Problem, Routine, Step
from wavesmith.checking.lint.waits import missing_waits
from wavesmith.codeobject import descriptor
from wavesmith.codeobject.descriptor import DESCRIPTOR_SUFFIX, KERNEL_ALIGNMENT, descriptor_symbols
from wavesmith.codeobject.dwarf.source_map import SourceMap, describe_frames
from wavesmith.codeobject.elf import (
    OS_ABI_HSA,
    Binding,
    ObjectFile,
    Section,
    SectionFlag,
    Symbol,
    SymbolType,
)
from wavesmith.mc.printer import format_instruction
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target

# Where each instruction was written, as `file:line`, by its section and its offset.
Positions = dict[tuple[Section, int], str]


class Finding(NamedTuple):
    where: str
    message: str
    cause: str = ""  # where the earlier instruction is, and what it is

    def __str__(self) -> str:
        return f"{self.where}: error: {self.message}" + (f"\n{self.cause}" if self.cause else "")


class Result(NamedTuple):
    findings: list[Finding]
    functions: int
    instructions: int


def rules_for(routine: Routine) -> list[Rule]:
    target = routine.target
    counts_states = not target.has(Feature.INTERLOCKS)
    rules = gcn_rules(target) if counts_states else rdna_rules(routine)
    if target.may_replay and not target.has(Feature.TRANSLATION_COUNTER):
        rules += replay_rules(Flag.SMEM) + (replay_rules(Flag.VMEM) if counts_states else [])
    return rules


def problems_in(routine: Routine) -> list[Problem]:
    problems = _without_repeats(missing_waits(routine)) + find_hazards(routine, rules_for(routine))
    return sorted(problems + find_errata(routine), key=lambda problem: problem.step.offset)


def _without_repeats(problems: list[Problem]) -> list[Problem]:
    """One missing wait makes every later use wrong, so only the first use of a result is shown."""
    first: dict[Step | None, Problem] = {}
    for problem in problems:
        first.setdefault(problem.cause, problem)
    return list(first.values())


def routines(file: ObjectFile, target: Target) -> Iterator[tuple[Symbol, Routine]]:
    """Functions and global labels are entry points; in a section with neither, its start is."""
    kernels = {symbol.name.removesuffix(DESCRIPTOR_SUFFIX) for symbol in descriptor_symbols(file)}
    for section in file.sections:
        if not section.flags & SectionFlag.EXECUTE or not section.data:
            continue
        entries = {
            symbol.offset: symbol
            for symbol in file.symbols
            if symbol.section is section
            and 0 <= symbol.offset < section.size
            and symbol.type != SymbolType.OBJECT
            and (
                symbol.type == SymbolType.FUNCTION
                or symbol.binding != Binding.LOCAL
                or symbol.name in kernels
            )
        } or {0: Symbol(section.name, section)}
        for offset, symbol in sorted(entries.items()):
            is_kernel = symbol.name in kernels or symbol.type != SymbolType.FUNCTION
            end = offset + symbol.size if symbol.size else section.size
            offset += KERNEL_ALIGNMENT * (symbol.type == SymbolType.HSA_KERNEL)  # past its header
            routine = Routine(section, offset, end, target, is_kernel)
            if file.os_abi != OS_ABI_HSA and all(s.name != "s_setpc_b64" for s in routine.steps):
                routine.is_kernel = True  # a shader
            yield symbol, routine


def lint(file: ObjectFile, target: Target, positions: Positions | None = None) -> Result:
    findings: list[Finding] = []
    functions = instructions = 0
    sources = SourceMap(file)
    for symbol, routine in routines(file, target):
        where = partial(_where, file, symbol, positions or {})
        source = partial(_source, sources, symbol)
        functions += 1
        instructions += len(routine.steps)
        for offset in routine.undecodable:
            message = "control reaches bytes that are no known instruction, so the check stops here"
            findings.append(Finding(where(offset), message + source(offset)))
        for problem in problems_in(routine):
            text = format_instruction(problem.step.inst, target)
            message = f"`{text}`{source(problem.step.offset)}: {problem.message}"
            cause = ""
            if problem.cause is not None:
                earlier = format_instruction(problem.cause.inst, target)
                cause = f"{where(problem.cause.offset)}: note: after `{earlier}`"
                cause += source(problem.cause.offset)
            findings.append(Finding(where(problem.step.offset), message, cause))
    for symbol in descriptor_symbols(file):
        settings = descriptor.decode_descriptor(descriptor.descriptor_bytes(symbol), target)
        if text := descriptor_erratum(settings, target):
            findings.append(Finding(f"{file.name}:{symbol.name}", text))
    return Result(list(dict.fromkeys(findings)), functions, instructions)


def _source(sources: SourceMap, symbol: Symbol, offset: int) -> str:
    assert symbol.section is not None
    text = describe_frames(sources.frames(sources.address(symbol.section, offset)))
    return text and f" ({text})"


def _where(file: ObjectFile, symbol: Symbol, positions: Positions, offset: int) -> str:
    assert symbol.section is not None
    relative = f"{file.name}:{symbol.name}{offset - symbol.offset:+#x}"
    return positions.get((symbol.section, offset), relative)
