"""What becomes of each attribute, property, flag, bundle and kind of metadata in LLVM IR.

Whatever can change a result is honoured or refused. Only a hint is dropped: a promise, a
permission, or advice, without which the code is still right. The names are those of LLVM's LangRef
and AMDGPUUsage. A name that ends in `*` stands for all that start so; the longest match counts, and
a name with no row is refused. docs/annotations.md lists these rows, and a test holds the two alike.
"""

from wavesmith.typed import Final, final

HONOURED: Final = "honoured"
HINT: Final = "dropped"
REFUSED: Final = "refused"

# Where a name stands.
PARAMETER: Final = "parameter attribute"
FUNCTION: Final = "function attribute"
STRING: Final = "string attribute"
PROPERTY: Final = "property of a global"
FLAG: Final = "instruction flag"
BUNDLE: Final = "operand bundle"
ON_INSTRUCTION: Final = "metadata on an instruction"
ON_FUNCTION: Final = "metadata on a function"
ON_VARIABLE: Final = "metadata on a variable"
NAMED: Final = "named metadata"
MODULE_FLAG: Final = "module flag"

_DENORMAL_INPUTS: Final = ("ieee", "preserve-sign", "dynamic")
_DENORMAL_MODES: Final = " ".join(
    [*_DENORMAL_INPUTS]
    + [f"{out},{mode}" for out in (*_DENORMAL_INPUTS, "positive-zero") for mode in _DENORMAL_INPUTS]
)


@final
class Row:
    """If there are `values`, any other is refused."""

    def __init__(self, place: str, fate: str, names: str, note: str, values: str = "") -> None:
        self.place = place
        self.fate = fate
        self.names = names.split()
        self.note = note
        self.values = values.split()


# fmt: off
ROWS: Final = [
    Row(PARAMETER, HONOURED, "align byref byval inreg signext sret zeroext",
        "They say how a value is passed"),
    Row(PARAMETER, HONOURED, "noalias readnone readonly writeonly",
        "Alias analysis, and a kernel's metadata"),
    Row(PARAMETER, HINT, """allocalign allocptr captures dead_on_return dead_on_unwind
        dereferenceable dereferenceable_or_null elementtype immarg initializes nocapture noext
        nofpclass nofree nofreeobj nonnull noundef range returned writable""", "Promises"),
    Row(PARAMETER, HINT, "nest swiftasync swiftself", "AMDGPU passes these like any argument"),
    Row(PARAMETER, REFUSED, "alignstack inalloca preallocated swifterror",
        "this way to pass an argument is not implemented"),

    Row(FUNCTION, HONOURED, "alwaysinline cold flatten hot minsize noinline optnone", "Inlining"),
    Row(FUNCTION, HONOURED, "noreturn", "Such a function saves no registers for its caller"),
    Row(FUNCTION, HONOURED, "convergent memory readnone readonly willreturn",
        "The effects of a call"),
    Row(FUNCTION, HONOURED, "builtin nobuiltin", "Whether `printf` is OpenCL's"),
    Row(FUNCTION, HONOURED, "denormal_fpenv", "As the two strings for denormals"),
    Row(FUNCTION, HONOURED, "null_pointer_is_valid strictfp",
        "An access at null is always kept, and constrained intrinsics keep their order"),
    Row(FUNCTION, HINT, """allockind allocsize argmemonly inaccessiblemem_or_argmemonly
        inaccessiblememonly mustprogress nocallback nocreateundeforpoison
        nodivergencesource nofree norecurse nosync nounwind speculatable vscale_range
        writeonly""", "Promises"),
    Row(FUNCTION, HINT, """alignstack inlinehint jumptable noduplicate
        noimplicitfloat noipa nomerge nonlazybind nooutline noredzone optdebug optforfuzzing optsize
        uwtable""", "Advice. Each alloca gets its own alignment"),
    Row(FUNCTION, HINT, """coro_elide_safe coro_only_destroy_when_complete
        disable_sanitizer_instrumentation fn_ret_thunk_extern hybrid_patchable nocf_check noprofile
        nosanitize_bounds nosanitize_coverage presplitcoroutine safestack sanitize_address
        sanitize_alloc_token sanitize_hwaddress sanitize_memory sanitize_memtag
        sanitize_numerical_stability sanitize_realtime sanitize_realtime_blocking sanitize_thread
        sanitize_type shadowcallstack skipprofile speculative_load_hardening ssp sspreq
        sspstrong""", "For passes that run before a back end, or for other processors"),
    Row(FUNCTION, REFUSED, "naked preallocated returns_twice",
        "this kind of frame is not implemented"),

    Row(STRING, HONOURED, "target-cpu target-features amdgpu-tg-split",
        "The processor and its modes"),
    Row(STRING, HONOURED, "denormal-fp-math denormal-fp-math-f32",
        "The float modes. The hardware cannot flush an input to `positive-zero`", _DENORMAL_MODES),
    Row(STRING, HONOURED, "amdgpu-dx10-clamp amdgpu-ieee", "The float modes", "true false"),
    Row(STRING, HONOURED, """amdgpu-agpr-alloc amdgpu-flat-work-group-size amdgpu-num-sgpr
        amdgpu-num-vgpr amdgpu-waves-per-eu""", "The budget of registers"),
    Row(STRING, HONOURED, """amdgpu-implicitarg-num-bytes amdgpu-lds-size amdgpu-max-num-workgroups
        device-fini device-init uniform-work-group-size""", "The descriptor and the metadata"),
    Row(STRING, HONOURED, "amdgpu-32bit-address-high-bits amdgpu-unsafe-fp-atomics",
        "They hold for the function's own code, also where it is inlined"),
    Row(STRING, HONOURED, "dontcall-error dontcall-warn",
        "A call that is left after optimisation is an error, or a warning on standard error"),
    Row(STRING, HONOURED, "enqueued-block runtime-handle", "A kernel that the device enqueues"),
    Row(STRING, HONOURED, "amdgpu-no-*", "Promises, which are believed only of a declaration"),
    Row(STRING, HONOURED, "amdgpu-dynamic-vgpr-block-size amdgpu-gds-size",
        "Only 0 is taken", "0"),
    Row(STRING, HINT, """amdgpu-expand-waitcnt-profiling amdgpu-expert-scheduling-mode
        amdgpu-hard-clause-length-limit amdgpu-max-memory-clause amdgpu-max-memory-cluster-dwords
        amdgpu-memory-bound amdgpu-nsa-threshold amdgpu-post-ra-direction amdgpu-post-sched-strategy
        amdgpu-prealloc-sgpr-spill-vgprs amdgpu-promote-alloca-* amdgpu-sched-strategy
        amdgpu-sgpr-hazard-* amdgpu-unroll-threshold amdgpu-wave-limiter
        amdgpu-wave-priority-threshold""", "They tune LLVM"),
    Row(STRING, HINT, """amdgpu-calls amdgpu-dispatch-id amdgpu-dispatch-ptr amdgpu-elide-module-lds
        amdgpu-implicitarg-ptr amdgpu-kernarg-segment-ptr amdgpu-queue-ptr amdgpu-stack-objects
        amdgpu-work-group-id-* amdgpu-work-item-id-*""", "What older LLVM noted of a body"),
    Row(STRING, HONOURED, """InitialPSInputAddr amdgpu-color-export amdgpu-depth-export
        amdgpu-git-ptr-high amdgpu-ps-wqm-outputs""", "How a shader starts and ends"),
    Row(STRING, HONOURED, "amdgpu-cluster-dims", "Where there are clusters: ids, and the metadata"),
    Row(STRING, REFUSED, "amdgpu-hidden-argument",
        "a hidden argument cannot be among the explicit ones"),
    Row(STRING, REFUSED, """fentry-call function-instrument instrument-function-*
        patchable-function* split-stack trap-func-name""",
        "the code that it adds is not implemented"),
    Row(STRING, REFUSED, """bss-section data-section implicit-section-name relro-section
        rodata-section""", "give each global a `section` instead"),
    Row(STRING, REFUSED, "amdgpu-*", "it is unknown, and may change what the code must do"),
    Row(STRING, HINT, "*",
        "Fast-math permissions, and notes that LLVM's AMDGPU back end does not act on either"),

    Row(PROPERTY, HONOURED, """appending available_externally common extern_weak external internal
        linkonce linkonce_odr private weak weak_odr default hidden protected""",
        "The symbol's binding and visibility"),
    Row(PROPERTY, HONOURED, "addrspace alias align constant section", "Where it is placed"),
    Row(PROPERTY, HINT, """dllexport dllimport dso_local dso_preemptable externally_initialized
        local_unnamed_addr no_sanitize_address no_sanitize_hwaddress sanitize_address_dyninit
        sanitize_memtag unnamed_addr""", "No load is folded to a variable's initial value"),
    Row(PROPERTY, HINT, "comdat personality",
        "Weak symbols are merged one by one, and nothing can unwind"),
    Row(PROPERTY, REFUSED, "code_model gc ifunc partition prefix prologue thread_local",
        "code objects have no such thing"),

    Row(FLAG, HONOURED, "atomic musttail notail syncscope tail volatile", "As LLVM defines them"),
    Row(FLAG, HONOURED, """afn arcp contract disjoint exact fast inbounds ninf nnan nneg nsw nsz
        nusw nuw reassoc samesign""", "Permissions, which are used"),
    Row(FLAG, HINT, "inrange weak", "Permissions"),

    Row(BUNDLE, HINT, "convergencectrl", "Lanes always meet again as early as they can"),
    Row(BUNDLE, HINT, "ExplicitUse jl_roots", "They keep values alive for earlier passes"),

    Row(ON_INSTRUCTION, HONOURED, """amdgpu.ignore.denormal.mode
        amdgpu.no.fine.grained.memory amdgpu.no.remote.memory amdgpu.noclobber invariant.load mmra
        noalias.addrspace nontemporal""", "They choose an access's instruction and waits"),
    Row(ON_INSTRUCTION, HONOURED, "fpmath llvm.loop", "Accuracy; unrolling"),
    Row(ON_INSTRUCTION, HONOURED, "alias.scope noalias range", "Alias analysis"),
    Row(ON_INSTRUCTION, HONOURED, "lds.variable.*",
        "Printed between passes: which LDS variable is reached. A compile works it out anew"),
    Row(ON_INSTRUCTION, HINT, "*", "LLVM lets any pass drop them. `dbg` goes to the line table"),

    Row(ON_FUNCTION, HONOURED, """kernel_arg_* reqd_work_group_size vec_type_hint
        work_group_size_hint""", "A kernel's metadata"),
    Row(ON_FUNCTION, HONOURED, "intel_reqd_sub_group_size", "It must be the wave size"),
    Row(ON_FUNCTION, HONOURED, "associated", "The handle of a kernel that the device enqueues"),
    Row(ON_FUNCTION, HONOURED, "llvm.amdgcn.lds.kernel.id", "What that intrinsic gives"),
    Row(ON_FUNCTION, REFUSED, "absolute_symbol", "only an LDS variable can have a fixed address"),
    Row(ON_FUNCTION, HINT, "*", "Debug information, profiles and front ends' notes"),

    Row(ON_VARIABLE, HONOURED, "absolute_symbol", "One address in LDS. Anything else is refused"),
    Row(ON_VARIABLE, HINT, "*", "Debug information, and advice to a linker that discards sections"),

    Row(NAMED, HONOURED, "llvm.module.flags llvm.printf.fmts opencl.ocl.version",
        "The flags below, and the code object's metadata"),
    Row(NAMED, HONOURED, "amdgpu.pal.metadata amdgpu.pal.metadata.msgpack",
        "For PAL, the metadata that ours is added to"),
    Row(NAMED, HINT, "amdgpu.pal.*", "Front ends' notes"),
    Row(NAMED, REFUSED, "amdgpu.*", "it is unknown, and may change what the code must do"),
    Row(NAMED, HINT, "*", "Debug information, and front ends' notes"),

    Row(MODULE_FLAG, HONOURED, "amdhsa_code_object_version amdgpu_code_object_version",
        "The default version, and the layout of the hidden arguments", "200 300 400 500 600"),
    Row(MODULE_FLAG, HONOURED, "amdgpu.sramecc amdgpu.xnack", "As the features", "0 1"),
    Row(MODULE_FLAG, HONOURED, "openmp", "`printf` is then a function like any other"),
    Row(MODULE_FLAG, HINT, """amdgpu.buffer.oob.* amdgpu.tbuffer.oob.* amdgpu_hostcall
        amdgpu_printf_kind""", "Permissions, and notes of what the code shows anyway"),
    Row(MODULE_FLAG, REFUSED, "amdgpu* amdhsa*",
        "it is unknown, and may change what the code must do"),
    Row(MODULE_FLAG, HINT, "*", "For debug information, other processors or front ends"),
]
# fmt: on

_BY_NAME: Final = {(row.place, name): row for row in ROWS for name in row.names}
_BY_PREFIX: Final = sorted(
    [(name[:-1], place) for place, name in _BY_NAME if name.endswith("*")], reverse=True
)  # a prefix comes after the longer ones that start with it


def names_in(place: str, fate: str = "") -> frozenset[str]:
    rows = [row for row in ROWS if row.place == place and fate in ("", row.fate)]
    return frozenset([name for row in rows for name in row.names])


def find_row(place: str, name: str) -> Row | None:
    row = _BY_NAME.get((place, name))
    if row is not None:
        return row
    for prefix, where in _BY_PREFIX:
        if where == place and name.startswith(prefix):
            return _BY_NAME[place, prefix + "*"]
    return None


def refusal(place: str, name: str, value: str = "") -> str:
    """The message, if this is refused."""
    row = find_row(place, name)
    if row is None:
        return f"unsupported {place}: {name[:80]!r}"
    if row.fate == REFUSED:
        return f"unsupported {place} {name[:80]!r}: {row.note}"
    if row.values and value not in row.values:
        return f"unsupported value {value[:80]!r} of the {place} {name!r}"
    return ""
