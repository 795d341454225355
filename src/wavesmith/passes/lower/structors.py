"""The kernels that run constructors and destructors.

The runtime launches each on one work-item, when it loads and unloads the code object. They walk the
arrays that the linker joins from all objects, so every object's kernels are alike, and weak.
"""

from wavesmith.abi.runtime import STRUCTORS, structors
from wavesmith.ir.values import Module
from wavesmith.passes.lower.supply import supply
from wavesmith.typed import Final

_KERNEL: Final = """
@__{kind}_array_start = external addrspace(1) constant [0 x ptr]
@__{kind}_array_end = external addrspace(1) constant [0 x ptr]

define weak_odr amdgpu_kernel void @amdgcn.device.{kind}()
    "amdgpu-flat-work-group-size"="1,1" "device-{kind}" {{
entry:
  br label %test
test:
  %at = phi ptr addrspace(1) [ @__{kind}_array_{first}, %entry ], [ %next, %run ]
  %is_last = icmp eq ptr addrspace(1) %at, @__{kind}_array_{last}
  br i1 %is_last, label %done, label %run
run:
  %next = getelementptr ptr, ptr addrspace(1) %at, i64 {step}
  %function = load ptr, ptr addrspace(1) {item}
  call void %function()
  br label %test
done:
  ret void
}}
"""
_WALKS: Final = {"init": ("start", "end", "1", "%at"), "fini": ("end", "start", "-1", "%next")}


def add_structor_kernels(module: Module) -> None:
    """A module may bring its own."""
    for name, kind in STRUCTORS.items():
        is_needed = name in module.globals and bool(structors(module, module.globals[name]))
        if is_needed and not module.declares(f"amdgcn.device.{kind}"):
            first, last, step, item = _WALKS[kind]
            others = [each for each in module.definitions() if each.line]
            text = _KERNEL.format(kind=kind, first=first, last=last, step=step, item=item)
            words = supply(module, text).attributes.words
            for other in others[:1]:  # printed IR then still asks for one target
                if "target-features" in other.attributes.words:
                    words["target-features"] = other.attributes.words["target-features"]
