"""An AMD GPU compiler back end: LLVM IR in, HSA code objects out, and an emulator to run them.

The names in `__all__` are the public interface. Each is imported when it is first used, so that
compiling never pays for the emulator's NumPy.
"""

from wavesmith.lazy import IMPORTING as _IMPORTING

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith.api import assemble, compile, link
    from wavesmith.batch import compile_many
    from wavesmith.cache import Cache
    from wavesmith.checking.differential import check
    from wavesmith.checking.inputs import Inputs
    from wavesmith.codeobject.code import CodeObject, Kernel, load
    from wavesmith.errors import Error
    from wavesmith.reports.explanation import Explanation, explain
    from wavesmith.sim.images import Image, Sampler
    from wavesmith.sim.launch import Fault, Local, Report, run
    from wavesmith.sim.shaders import ShaderReport, run_shader
    from wavesmith.target.description import Description, describe

__all__ = [
    "Cache",
    "CodeObject",
    "Description",
    "Error",
    "Explanation",
    "Fault",
    "Image",
    "Inputs",
    "Kernel",
    "Local",
    "Report",
    "Sampler",
    "ShaderReport",
    "assemble",
    "check",
    "compile",
    "compile_many",
    "describe",
    "explain",
    "link",
    "load",
    "run",
    "run_shader",
]

_HOMES = {
    "api": ("assemble", "compile", "link"),
    "batch": ("compile_many",),
    "cache": ("Cache",),
    "checking.differential": ("check",),
    "checking.inputs": ("Inputs",),
    "codeobject.code": ("CodeObject", "Kernel", "load"),
    "errors": ("Error",),
    "reports.explanation": ("Explanation", "explain"),
    "sim.images": ("Image", "Sampler"),
    "sim.shaders": ("ShaderReport", "run_shader"),
    "sim.launch": ("Fault", "Local", "Report", "run"),
    "target.description": ("Description", "describe"),
}


def __getattr__(name: str) -> object:
    home = next((module for module, names in _HOMES.items() if name in names), "")
    if not home and name != "integrations":
        raise AttributeError(f"module 'wavesmith' has no attribute '{name}'")
    with _IMPORTING:
        from importlib import import_module

        from wavesmith.interrupts import Postponed

        with Postponed():
            module = import_module(f"wavesmith.{home or name}")
    return globals().setdefault(name, getattr(module, name) if home else module)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
