"""Square what a module asks for with the options: processor, features, modes and version.

A code object has one target, so the functions' requests are merged, and a conflict is an error.
This runs before inlining, which would lose the callees' attributes.
"""

from wavesmith.analysis.call_graph import reached
from wavesmith.codeobject.identity import DEFAULT_VERSION, OLDEST_VERSION
from wavesmith.codeobject.metadata import HIDDEN_SIZE, OLD_HIDDEN_SIZE
from wavesmith.errors import Error, MissedBudget
from wavesmith.ir import opcodes as op
from wavesmith.ir.switches import stated_features, stated_wave_size
from wavesmith.ir.types import FLOATING
from wavesmith.ir.values import DISCARDABLE, Function, Module, Value
from wavesmith.lazy import re
from wavesmith.options import Options
from wavesmith.passes.optimise.controls import fold_target_queries
from wavesmith.passes.optimise.inline import drop_unused_functions
from wavesmith.target.catalog import PROCESSORS
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target, asked_wave_size, find_processor, get_target
from wavesmith.target.switches import (
    can_stand_for,
    effective_switches,
    parse_switches,
    spell_switches,
)
from wavesmith.typed import Final

_OPTIONS: Final = "the options"
_ANY_PROCESSOR: Final = ("", "generic", "generic-hsa")
_WAVE_SIZES: Final = ("wavefrontsize32", "wavefrontsize64")
# The modes that all must agree on, each with the processors that have it.
_AGREED: Final = {
    "cumode": Feature.WAVE32,
    "tgsplit": Feature.TG_SPLIT,
    "xnack": Feature.XNACK,
    "sramecc": Feature.SRAMECC,
}
_OFF_UNLESS_STATED: Final = ("cumode", "tgsplit")  # the others then suit either setting
_OTHER_ADDRESS_SPACES: Final = ("spir", "r600")  # architectures that number them otherwise
_HIDDEN_POINTER: Final = "llvm.amdgcn.implicitarg.ptr"

# What tells one wave size from the other, besides the convergent intrinsics; and which do not.
_COUNT_LANES: Final = ("llvm.amdgcn.mbcnt", "llvm.amdgcn.wavefrontsize", "llvm.amdgcn.wave.id")
_ONLY_ORDER: Final = (
    "llvm.amdgcn.s.barrier", "llvm.amdgcn.wave.barrier", "llvm.amdgcn.sched.", "llvm.amdgcn.iglp.",
)  # fmt: skip
# Any other use of a lane mask does not assemble at the wrong size.
_LANES_IN_ASSEMBLY: Final = (
    "(?i)exec|vcc|lane|mbcnt|dpp|row_|quad_|permute|swizzle|append|consume|addtid|mma|getreg|pc_b64"
)
_MODE_BITS: Final[tuple[str, ...]] = ("amdgpu-ieee", "amdgpu-dx10-clamp")
_MOVE_FLOATS: Final = (op.FNEG, op.LOAD, op.SELECT, op.BITCAST, op.EXTRACTELEMENT, op.INSERTELEMENT)


def settle_options(module: Module, options: Options) -> Options:
    """The options, with the target and the code object version that the module is compiled for."""
    functions = module.definitions()
    _check_budgets(module, options)
    if len({_request(function) for function in functions}) > 1:
        drop_unused_functions(module)  # libraries bring some for every processor
        options = _drop_other_wave_size(module, options)
        functions = module.definitions()
    for triple in (module.triple, options.triple):
        _check_triple(triple, module, functions, options.target)
    target = _merged_target(module, functions, options.target)
    if target is not options.target and len({_request(function) for function in functions}) > 1:
        for function in functions:  # whichever of them is left after inlining then says it all
            function.attributes.words["target-features"] = spell_switches(target.switches)
    _check_sub_groups(functions, target)
    _square_float_modes(module, functions)
    return options.replace(target=target, code_object_version=_version(module, functions, options))


def _drop_other_wave_size(module: Module, options: Options) -> Options:
    """Code that asks for the wave size may have a helper for each. The rest then decides it."""
    functions, given = module.definitions(), options.target
    kept = [each for each in functions if each.is_entry or each.linkage not in DISCARDABLE]
    size = _wave_size(module, kept, given)
    if all(stated_wave_size(function) in (0, size) for function in functions):
        return options
    switches = given.switches | {f"wavefrontsize{size}": True}
    fixed = options.replace(target=get_target(given.name, spell_switches(switches)))
    version = _version(module, functions, options)
    # At level 0 it would also inline, which loses what the callees ask for.
    if not fold_target_queries(module, fixed.replace(code_object_version=version, opt_level=1)):
        return options
    drop_unused_functions(module)
    return fixed


def _check_budgets(module: Module, options: Options) -> None:
    kernels = [function.name for function in module.definitions() if function.is_entry]
    waves = options.min_occupancy
    for name, budget, value in options.kernel_budgets:
        if name not in kernels:
            raise Error(f"{budget} names {name!r}, and there is no such kernel", module.file)
        waves = max(waves, value if budget == "min_occupancy" else 0)
    if waves > options.target.max_waves:
        most = f"{options.target.name} holds at most {options.target.max_waves} waves per SIMD"
        raise MissedBudget(f"{most}; the budget is min_occupancy={waves}")


def _request(function: Function) -> tuple[str, str]:
    return function.attributes.words.get("target-cpu", ""), stated_features(function)


def _calls(function: Function) -> list[Value]:
    return [value for value in function.operations() if value.op == op.CALL or value.op == op.ASM]


def _check_triple(triple: str, module: Module, functions: list[Function], target: Target) -> None:
    """An architecture such as `amdgpu9.42` names a processor, or a family of them."""
    architecture = triple.partition("-")[0]
    if architecture.startswith(_OTHER_ADDRESS_SPACES):
        raise module.error(f"unsupported: IR for {architecture[:40]!r}", "triple")
    if not architecture.startswith("amdgpu") or architecture == "amdgpu":
        return
    version = architecture.removeprefix("amdgpu")
    problem = f"the triple is for {architecture[:40]!r}, not for {target.name}"
    if version.partition(".")[0] != str(target.version[0]):
        raise module.error(problem, "triple")
    for processor in PROCESSORS:
        named = processor.name == "gfx" + version.replace(".", "")
        if named and processor.has(Feature.OCP_FP8) != target.has(Feature.OCP_FP8):
            for function in functions:
                for call in _calls(function):
                    if "fp8" in call.symbol or "bf8" in call.symbol:
                        raise function.error(f"{problem}, whose 8-bit floats differ", call)


def _merged_target(module: Module, functions: list[Function], given: Target) -> Target:
    merged = given.switches.copy()
    askers = dict.fromkeys(merged, _OPTIONS)
    for name in ("xnack", "sramecc"):
        flag = module.flags.get(f"amdgpu.{name}")
        if flag is not None:
            try:
                _merge(merged, askers, {name: flag == "1"}, "the module", given)
            except Error as error:
                raise module.error(error.message, f"amdgpu.{name}") from None
    stated: dict[tuple[str, str], dict[str, bool]] = {}
    for function in functions:
        request = _request(function)
        if request not in stated:
            try:
                stated[request] = _switches_of(function, given)
                _merge(merged, askers, stated[request], f"'{function.name}'", given)
            except Error as error:
                raise function.error(error.message) from None
    for name in _OFF_UNLESS_STATED:
        if merged.get(name) and askers[name] != _OPTIONS:
            for function in functions:
                if function.is_entry and name not in stated[_request(function)]:
                    raise function.error(_conflict(name, False, f"'{function.name}'", askers[name]))
    if _wave_size(module, functions, given) != given.wave_size:
        merged["wavefrontsize64"] = True
    return given if merged == given.switches else get_target(given.name, spell_switches(merged))


def _switches_of(function: Function, target: Target) -> dict[str, bool]:
    name, features = _request(function)
    if name not in _ANY_PROCESSOR:
        if not can_stand_for(target.processor, find_processor(name.partition(":")[0])):
            raise Error(f"'{function.name}' has the target-cpu {name!r}, not {target.name}")
    if not features:
        return {}
    return effective_switches(target.processor, parse_switches(features), True)


def _merge(
    merged: dict[str, bool], askers: dict[str, str], more: dict[str, bool], who: str, target: Target
) -> None:
    """Where they need not agree, the more careful setting holds for all."""
    for name, wanted in more.items():
        if name in _WAVE_SIZES or (name in _AGREED and not target.has(_AGREED[name])):
            continue
        if name not in merged:
            merged[name], askers[name] = wanted, who
        elif merged[name] != wanted:
            if name in _AGREED:
                raise Error(_conflict(name, wanted, who, askers[name]))
            merged[name] = name == "precise-memory"


def _conflict(name: str, wanted: bool, who: str, other: str) -> str:
    ours, theirs = ("on", "off") if wanted else ("off", "on")
    return f"{name} is {ours} for {who}, but {theirs} for {other}"


def _wave_size(module: Module, functions: list[Function], given: Target) -> int:
    """Code for 32 lanes is right with 64 if it never looks at other lanes. The reverse is not so,
    as it may count on 64 work-items keeping in step."""
    sizes = {function: stated_wave_size(function) for function in functions}
    chosen, asker = asked_wave_size(given.switches), _OPTIONS
    if not given.has(Feature.WAVE32):
        chosen, asker = 64, given.name
    if not chosen:
        wide = [function.name for function in functions if sizes[function] == 64]
        if not wide:
            return 32
        chosen, asker = 64, f"'{wide[0]}'"
        sizes |= {each: 32 for each in functions if each.is_entry and not sizes[each]}
    for function, size in sizes.items():
        if size > chosen or (0 < size < chosen and _sees_lanes(module, function)):
            problem = f"the wave size is {size} for '{function.name}', but {chosen} for {asker}"
            raise function.error(problem)
    return chosen


def _sees_lanes(module: Module, root: Function) -> bool:
    for function in reached(module, root):
        for call in _calls(function):
            name = call.symbol
            if call.op == op.ASM:
                assert call.site is not None
                sees = re.search(_LANES_IN_ASSEMBLY, f"{name} {call.site.constraints}") is not None
            elif name.startswith(("llvm.amdgcn.", "llvm.read_", "llvm.write_register")):
                is_shared = call.flags & op.CONVERGENT != 0 and not name.startswith(_ONLY_ORDER)
                sees = is_shared or name.startswith(_COUNT_LANES)
            else:
                is_defined = name in module.functions and bool(module.functions[name].blocks)
                sees = not is_defined and not name.startswith("llvm.")
            if sees:
                return True
    return False


def _check_sub_groups(functions: list[Function], target: Target) -> None:
    for function in functions:
        for size in function.metadata.get("intel_reqd_sub_group_size", []):
            if size != str(target.wave_size):
                problem = f"'{function.name}' requires sub-groups of {size[:20]!r} work-items"
                raise function.error(f"{problem}, and a wave has {target.wave_size}")


def _float_modes(function: Function) -> dict[str, str]:
    """Those that it states, with results and inputs apart."""
    words = function.attributes.words
    modes = {name: words[name] for name in _MODE_BITS if name in words}
    general = words.get("denormal-fp-math", "")
    for kind, text in (("float", words.get("denormal-fp-math-f32", general)), ("other", general)):
        if text:
            modes[f"{kind} denormal results"] = text.partition(",")[0]
            modes[f"{kind} denormal inputs"] = text.rpartition(",")[2]
    return modes


def _square_float_modes(module: Module, functions: list[Function]) -> None:
    """The kernel sets the modes for all that it calls. A callee that states none takes any."""
    modes = {function: _float_modes(function) for function in functions}
    if all(each == modes[functions[0]] for each in modes.values()):
        return
    checked: dict[str, set[Function]] = {}  # by the modes of a kernel that reaches them
    for kernel in [each for each in functions if each.is_entry]:
        for callee in reached(module, kernel, checked.setdefault(str(modes[kernel]), set()))[1:]:
            for name, wanted in modes[callee].items():
                given = modes[kernel].get(name, "ieee" if "denormal" in name else "true")
                if wanted != given and "dynamic" not in (wanted, given) and _computes(callee):
                    problem = f"{name}: '{callee.name}' needs {wanted}"
                    raise callee.error(f"{problem}, but the kernel '{kernel.name}' sets {given}")
            if "preserve-sign" in modes[kernel].values() and not callee.is_entry:
                callee.attributes.words.setdefault("denormal-fp-math", "dynamic")


def _computes(function: Function) -> bool:
    """Whether it has an operation that the float modes may bear on."""
    for block in function.blocks:
        for value in block.body:
            is_call = value.op == op.CALL and not value.symbol.startswith("llvm.")
            is_float = value.op == op.FCMP or value.type.scalar.kind == FLOATING
            if is_float and not is_call and value.op not in _MOVE_FLOATS:
                return True
    return False


def _version(module: Module, functions: list[Function], options: Options) -> int:
    """The front end has built the offsets of the hidden arguments into the code."""
    own = int(module.flags.get("amdhsa_code_object_version", "0")) // 100
    version = options.code_object_version or own or DEFAULT_VERSION
    if version < OLDEST_VERSION:
        problem = f"unsupported: code object version {version}; use 4, 5 or 6"
        raise module.error(problem, "amdhsa_code_object_version")
    made_for = ""
    if own and (own < 5) != (version < 5):
        made_for = f"code object version {own}, not {version}"
    elif "amdhsa" in options.triple and ("mesa3d" in module.triple or "amdpal" in module.triple):
        made_for = f"{module.triple[:40]!r}, not HSA"
    size = HIDDEN_SIZE if version >= 5 else OLD_HIDDEN_SIZE
    for function in functions:
        for call in _calls(function) if made_for else []:
            if call.symbol == _HIDDEN_POINTER:
                raise function.error(f"this reads the hidden arguments of {made_for}", call)
        asked = function.attributes.words.get("amdgpu-implicitarg-num-bytes", "0")
        if function.is_kernel and not (asked.isdecimal() and int(asked[:12]) <= size):
            problem = f"code object version {version} has {size} bytes of hidden arguments"
            raise function.error(f"{problem}, and '{function.name}' asks for {asked[:20]!r}")
    return version
