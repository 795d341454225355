"""Describe a kernel to the runtime: its arguments, its hidden arguments and its modes."""

from wavesmith.abi.arguments import (
    HIDDEN_INPUTS,
    ArgumentPlace,
    kernel_argument_layout,
)
from wavesmith.abi.budget import (
    ANY_CLUSTER,
    CLUSTER_DIMS,
    cluster_shape,
    numbers_of,
    workgroup_size,
)
from wavesmith.abi.convention import WORKITEM_INPUTS
from wavesmith.abi.kernel_start import USER_INPUTS, WORKGROUP_INPUTS, KernelStart
from wavesmith.abi.needs import UNKNOWN_READS, CallGraph
from wavesmith.abi.shaders import INPUTS_ENABLED, INPUTS_PLACED, would_hang
from wavesmith.codeobject.identity import MESA
from wavesmith.codeobject.metadata import HIDDEN_ARGUMENTS
from wavesmith.codeobject.unit import Argument, Launch, Resources
from wavesmith.ir.types import LOCAL, POINTER
from wavesmith.ir.values import HANDLE, Function, Module
from wavesmith.machine.code import MachineFunction
from wavesmith.machine.places import span
from wavesmith.options import Options
from wavesmith.target.features import Feature
from wavesmith.target.processors import Target
from wavesmith.typed import Any, Final

_SPACES: Final = ("generic", "global", "region", "local", "constant", "private")
_OPAQUE_KINDS: Final = {"sampler_t": "sampler", "queue_t": "queue"}
_INTEGER_NAMES: Final = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}
_ACCESSES: Final = ("read_only", "write_only", "read_write")
_QUALIFIERS: Final = ("const", "restrict", "volatile", "pipe")
# The hidden arguments for which the runtime sets something up, and the attribute that denies each.
_SERVICES: Final = {
    "hostcall_buffer": "amdgpu-no-hostcall-ptr",
    "multigrid_sync_arg": "amdgpu-no-multigrid-sync-arg",
    "heap_v1": "amdgpu-no-heap-ptr",
    "default_queue": "amdgpu-no-default-queue",
    "completion_action": "amdgpu-no-completion-action",
    "queue_ptr": "amdgpu-no-queue-ptr",
}
NO_HIDDEN: Final = "amdgpu-no-implicitarg-ptr"
_ASSUMED_STACK: Final = 16384
_NO_LIMIT: Final = 0xFFFFFFFF


def describe_launch(function: Function, machine: MachineFunction, graph: CallGraph) -> Launch:
    launch = Launch()
    for position, place in enumerate(kernel_argument_layout(function)[0]):
        launch.arguments.append(_argument(function, position, place))
        launch.argument_alignment = max(launch.argument_alignment, place.align)
    needs = graph.needs_of(function)
    if "implicitarg.ptr" in needs:
        launch.uses_hidden_arguments = True
        launch.optional_hidden = _optional_hidden(function, graph, needs, launch.arguments)
    launch.max_group_size = workgroup_size(function)
    launch.settings = _settings(function, machine)
    launch.metadata = _kernel_metadata(function, graph.module)
    if machine.target.has(Feature.CLUSTERS) and any(numbers_of(function, CLUSTER_DIMS)):
        if cluster_shape(function) != ANY_CLUSTER:
            launch.metadata[".cluster_dims"] = cluster_shape(function)
    return launch


def describe_shader(function: Function, target: Target, system: str) -> Launch:
    """Or a function that shaders call, which counts towards the compute stage."""
    launch = Launch()
    launch.is_kernel, launch.is_called = False, not function.is_shader
    launch.stage = function.convention.removeprefix("amdgpu_") if function.is_shader else "cs"
    launch.max_group_size = workgroup_size(function)
    launch.settings = _float_modes(function)
    has_ids = target.has(Feature.ARCHITECTED_SGPRS)
    for name in WORKGROUP_INPUTS:
        is_on = has_ids and f"amdgpu-no-workgroup-id-{name[-1]}" not in function.attributes.words
        launch.settings[f"system_sgpr_workgroup_id_{name[-1]}"] = int(is_on)
    launch.settings["user_sgpr_count"] = 2 if system == MESA and function.is_shader else 0
    placed = sum(numbers_of(function, INPUTS_PLACED))
    launch.inputs_placed = placed | would_hang(placed)
    launch.inputs_enabled = sum(numbers_of(function, INPUTS_ENABLED))
    return launch


def use_old_layout(function: Function, graph: CallGraph, launch: Launch) -> None:
    """For code object version 4."""
    for name in sorted(graph.needs_of(function)):
        is_register = name != "trap.queue" and graph.target.has(Feature.APERTURE_REGISTERS)
        if name in HIDDEN_INPUTS and not is_register:
            raise function.error(f"unsupported: {name} under code object version 4")
    launch.old_layout = True
    denied = function.attributes.words
    launch.optional_hidden = [name for name in _SERVICES if _SERVICES[name] not in denied]
    if "llvm.printf.fmts" in graph.module.metadata:
        launch.optional_hidden.append("printf_buffer")


def assume_stack(used: Resources, options: Options) -> None:
    """Code object version 4 has no way to ask for a stack of unknown size."""
    if used.dynamic_stack and options.code_object_version < 5:
        used.dynamic_stack = False
        used.scratch_bytes += max(options.assumed_stack, _ASSUMED_STACK)
    elif used.dynamic_stack:
        used.scratch_bytes += options.assumed_stack


def _argument(function: Function, position: int, place: ArgumentPlace) -> Argument:
    def note(name: str) -> str:
        texts = function.metadata.get(f"kernel_arg_{name}", [])
        return texts[position] if position < len(texts) else ""

    value, attributes = function.arguments[position], function.parameters[position]
    words = attributes.words
    type = attributes.pointee if "byref" in words and attributes.pointee else value.type
    qualifiers = note("type_qual").split()
    base_type = note("base_type")
    kind = "by_value"
    if type.kind == POINTER:
        kind = "dynamic_shared_pointer" if type.space == LOCAL else "global_buffer"
    if base_type.startswith("image") and base_type.endswith("_t"):
        kind = "image"
    kind = "pipe" if "pipe" in qualifiers else _OPAQUE_KINDS.get(base_type, kind)

    argument = Argument(place.offset, place.size, kind)
    name = note("name") or ("" if value.name.isdigit() else value.name)
    entries: dict[str, Any] = {".name": name, ".type_name": note("type")}
    if kind in ("global_buffer", "dynamic_shared_pointer") and type.space < len(_SPACES):
        entries[".address_space"] = _SPACES[type.space]
    if type.kind == POINTER and type.space == LOCAL:
        entries[".pointee_align"] = int(words.get("align") or 1)
    if note("access_qual") in _ACCESSES:
        entries[".access"] = note("access_qual")
    if value.type.kind == POINTER and "noalias" in words:
        only_reads = "readonly" in words or "readnone" in words
        entries[".actual_access"] = (
            "read_only" if only_reads else "write_only" * ("writeonly" in words)
        )
    for qualifier in _QUALIFIERS:
        entries[f".is_{qualifier}"] = qualifier in qualifiers
    argument.metadata = {key: entry for key, entry in entries.items() if entry}
    return argument


def _optional_hidden(
    function: Function, graph: CallGraph, needs: set[str], arguments: list[Argument]
) -> list[str]:
    reads = graph.hidden_reads.of([function.name])
    wanted = {
        name
        for name, denial in _SERVICES.items()
        if reads & span(*HIDDEN_ARGUMENTS[name])
        and not (reads == UNKNOWN_READS and denial in function.attributes.words)
    }
    if "llvm.printf.fmts" in graph.module.metadata:
        wanted.add("printf_buffer")
    if function.dynamic_lds or any(each.kind == "dynamic_shared_pointer" for each in arguments):
        wanted.add("dynamic_lds_size")
    if not graph.target.has(Feature.APERTURE_REGISTERS):
        wanted.update(("private_base", "shared_base"))
    if "queue.ptr" in needs or "trap.queue" in needs:
        wanted.add("queue_ptr")
    return [name for name in HIDDEN_ARGUMENTS if name in wanted]


def _denormal_mode(text: str) -> int:
    """Bit 0 keeps denormal inputs and bit 1 keeps results. The attribute names results first."""
    results, _, inputs = text.partition(",")
    return ((inputs or results) != "preserve-sign") | (results != "preserve-sign") << 1


def _settings(function: Function, machine: MachineFunction) -> dict[str, int]:
    inputs = machine.inputs
    settings = {field: int(name in inputs) for name, _, field in USER_INPUTS}
    for name in WORKGROUP_INPUTS:
        settings[f"system_sgpr_workgroup_id_{name[-1]}"] = int(name in inputs)
    settings |= {
        "user_sgpr_count": KernelStart(machine.target, inputs, machine.preloaded_dwords).user_sgprs,
        "user_sgpr_kernarg_preload_length": machine.preloaded_dwords,
        "system_vgpr_workitem_id": len([name for name in WORKITEM_INPUTS if name in inputs]) - 1,
    }
    return settings | _float_modes(function)


def _float_modes(function: Function) -> dict[str, int]:
    words = function.attributes.words
    denormals = words.get("denormal-fp-math", "ieee")
    return {
        "float_denorm_mode_32": _denormal_mode(words.get("denormal-fp-math-f32", denormals)),
        "float_denorm_mode_16_64": _denormal_mode(denormals),
        "ieee_mode": int(words.get("amdgpu-ieee") != "false"),
        "dx10_clamp": int(words.get("amdgpu-dx10-clamp") != "false"),
    }


def _whole_numbers(texts: list[str], count: int) -> list[int]:
    is_valid = len(texts) == count and all(text.isdecimal() for text in texts)
    return [int(text) for text in texts] if is_valid else []


def _opencl_type(hint: list[str]) -> str:
    """From a type's text, and whether it is signed."""
    if len(hint) != 2:
        return ""
    count, _, element = hint[0].strip("<>").rpartition(" x ")
    sign = "u" if element in _INTEGER_NAMES and hint[1] == "0" else ""
    return sign + _INTEGER_NAMES.get(element, element) + count


def _kernel_metadata(function: Function, module: Module) -> dict[str, Any]:
    words, notes = function.attributes.words, function.metadata
    version = _whole_numbers((module.metadata.get("opencl.ocl.version") or [[]])[0], 2)
    entries: dict[str, Any] = {
        ".language": "OpenCL C" if version else "",
        ".language_version": version,
        ".reqd_workgroup_size": _whole_numbers(notes.get("reqd_work_group_size", []), 3),
        ".workgroup_size_hint": _whole_numbers(notes.get("work_group_size_hint", []), 3),
        ".vec_type_hint": _opencl_type(notes.get("vec_type_hint", [])),
        ".uniform_work_group_size": int(words.get("uniform-work-group-size") == "true"),
        ".device_enqueue_symbol": words.get(HANDLE, ""),
        ".kind": "init" if "device-init" in words else "fini" if "device-fini" in words else "",
    }
    for axis, limit in zip("xyz", numbers_of(function, "amdgpu-max-num-workgroups"), strict=False):
        if limit < _NO_LIMIT:
            entries[f".max_num_workgroups_{axis}"] = limit
    return {key: entry for key, entry in entries.items() if entry}
