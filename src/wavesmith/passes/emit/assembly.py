"""`module asm`, which comes before all that the compiler puts in a unit."""

from wavesmith.assembler.assemble import Assembler
from wavesmith.assembler.source import Source
from wavesmith.codeobject.builder import ObjectBuilder
from wavesmith.codeobject.unit import Unit
from wavesmith.errors import Error
from wavesmith.ir.values import Module
from wavesmith.lazy import partial
from wavesmith.options import Options


def add_assembly(unit: Unit, module: Module, options: Options) -> None:
    """Once the unit has all else. A symbol that it defines has the linkage that it states."""
    builder = assembled(module, options).state.builder
    defined = {name for name, each in builder.symbols.items() if each.is_defined}
    defined.update(builder.variables)
    ours = [each.linkage for each in unit.functions] + [each.linkage for each in unit.variables]
    for linkage in ours + [alias[0] for alias in unit.aliases]:
        if linkage.name in defined:
            problem = f"the module asm defines {linkage.name[:80]!r}, and so does the IR"
            raise Error(problem, module.file, module.assembly[0][0], 1)
    unit.externals = [each for each in unit.externals if each.name not in defined]
    unit.assembly = _text(module)
    unit.assemble = partial(_assemble, unit.assembly)


def assembled(module: Module, options: Options) -> Assembler:
    """By itself, for what it defines."""
    text = _text(module)
    assembler = _assemble(text, ObjectBuilder(options.target, options.code_object_version))
    for error in assembler.state.errors:
        places = [(line, each) for line, part in module.assembly for each in part.split("\n")]
        line, statement = places[min(max(error.line, 1), len(places)) - 1]
        problem = f"in the module asm `{statement.strip()[:200]}`: {error.message}"
        raise Error(problem, module.file, line, 1)
    return assembler


def _text(module: Module) -> str:
    return "\n".join([text for _, text in module.assembly])


def _assemble(text: str, builder: ObjectBuilder) -> Assembler:
    source = Source(text, "<module asm>", None)  # caches know a compile by its IR alone
    assembler = Assembler(source, builder.target, builder=builder)
    assembler.state.scope.prefix = ".Lmodule.asm."
    assembler.run()
    return assembler
