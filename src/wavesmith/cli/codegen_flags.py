"""LLVM's flags for code generation, which builds pass to llc, to lld and through clang."""

from wavesmith.cli.flags import Flags, Table
from wavesmith.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wavesmith.options import Options

_DENORMALS = ("denormal-fp-math", "denormal-fp-math-f32")
_STACKS = ("amdgpu-assume-external-call-stack-size", "amdgpu-assume-dynamic-stack-object-size")
FLAGS: Table = {
    "mcpu": ("NAME", "the processor, such as gfx942; the default is the IR's own"),
    "mattr": ("LIST", "modes, such as +wavefrontsize64,-xnack"),
    "O": ("0|1|2|3", "how much to optimise (2)"),
    "fp-contract": ("off|on|fast", "where a multiply and an add may be fused (on)"),
    **dict.fromkeys(_DENORMALS, ("ieee|preserve-sign|dynamic", "for functions that state no mode")),
    "amdhsa-code-object-version": ("4|5|6", "the default is the module's own, or else 6"),
    "max-vgprs": ("N", "the most vector registers that a kernel may use"),
    "amdgpu-early-inline-all": ("", "inline every call that may be, whatever it costs"),
    "amdgpu-function-calls": ("", "if false, the same"),
    "amdgpu-kernarg-preload-count": ("N", "so many arguments of each kernel arrive in SGPRs"),
    "amdgpu-internalize-symbols": ("", "in a link, keep only the functions that kernels reach"),
    **dict.fromkeys(_STACKS, ("N", "bytes of stack for recursion and dynamic allocas")),
    "function-sections": ("", "give each function a section of its own"),
    "jobs": ("N", "the most processes for a large module; the default is one for each core"),
    "verify-machineinstrs": ("", "check the result of each pass"),
}
# These pick among LLVM's own algorithms, tune them, or permit what need not be done. Each is taken
# bare or with `=`, and changes nothing. A `*` stands for any ending.
NO_EFFECT = """
    addrsig amdgpu-atomic-optimizer-strategy amdgpu-codegenprepare-*
    amdgpu-coerce-illegal-types amdgpu-dce-in-ra amdgpu-disable-* amdgpu-dpp-combine
    amdgpu-early-ifcvt amdgpu-enable-delay-alu amdgpu-enable-max-ilp-scheduling-strategy
    amdgpu-enable-merge-m0 amdgpu-enable-power-sched amdgpu-enable-pre-ra-optimizations
    amdgpu-enable-promote-kernel-arguments amdgpu-enable-rewrite-partial-reg-uses amdgpu-enable-vopd
    amdgpu-igrouplp-* amdgpu-inline-* amdgpu-late-codegenprepare-* amdgpu-load-store-vectorizer
    amdgpu-loop-prefetch amdgpu-lower-module-lds-strategy amdgpu-max-memory-clause
    amdgpu-mfma-vgpr-form amdgpu-opt-* amdgpu-prealloc-sgpr-spill-vgprs amdgpu-prelink
    amdgpu-promote-alloca-* amdgpu-reassign-regs amdgpu-scalar-ir-passes
    amdgpu-scalarize-global-loads amdgpu-sched* amdgpu-sdwa-peephole amdgpu-set-wave-priority
    amdgpu-simplify-libcall amdgpu-spill-* amdgpu-sroa amdgpu-unroll-* amdgpu-use-aa-in-codegen
    amdgpu-use-amdgpu-trackers asm-verbose data-sections disable-block-placement disable-cgp*
    disable-lsr disable-machine-* disable-post-ra disable-promote-alloca-* disable-verify
    enable-ipra enable-misched enable-new-pm enable-no-infs-fp-math enable-no-nans-fp-math
    enable-no-signed-zeros-fp-math enable-no-trapping-fp-math enable-post-misched enable-tail-merge
    enable-unsafe-fp-math fast-isel global-isel* greedy-* inline-threshold lsr-* misched*
    new-reg-bank-select regalloc sgpr-regalloc simplifycfg-* sink-insts-to-avoid-spills
    structurizecfg-* treat-scalable-fixed-error-as-warning unroll-* vectorize-* vgpr-regalloc
    wwm-regalloc
"""


def is_for_back_end(flag: str) -> bool:
    """Of those that clang passes on to LLVM. The others are for passes that are not ours."""
    name = flag.lstrip("-").partition("=")[0]
    return name in FLAGS or name.startswith("amd") or name in ("O0", "O1", "O2", "O3")


def options_of(flags: Flags, ir: str, is_link: bool = False) -> "Options":
    from wavesmith.options import Options
    from wavesmith.target.processors import get_target, stated_processor

    mcpu = flags.get("mcpu") or stated_processor(ir)
    if not mcpu:
        raise Error("name a processor, as in -mcpu=gfx942; `wavesmith targets` lists them")
    return Options(
        get_target(mcpu, ",".join(flags.every("mattr"))),
        opt_level=int(flags.get("O", "2")),
        fp_contract=flags.get("fp-contract", "on"),
        denormals=tuple((name, flags.get(name)) for name in _DENORMALS if flags.get(name)),
        code_object_version=int(flags.get("amdhsa-code-object-version", "0")),
        max_vgprs=int(flags.get("max-vgprs", "0")),
        inline_all=flags.is_set("amdgpu-early-inline-all")
        or not flags.is_set("amdgpu-function-calls", True),
        preloaded_arguments=int(flags.get("amdgpu-kernarg-preload-count", "0")),
        internalize=is_link and flags.is_set("amdgpu-internalize-symbols"),
        assumed_stack=sum(int(flags.get(name, "0")) for name in _STACKS),
        function_sections=flags.is_set("function-sections"),
        jobs=int(flags.get("jobs", "0")),
        verify=flags.is_set("verify-machineinstrs"),
    )
