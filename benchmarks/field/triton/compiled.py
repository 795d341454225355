"""A kernel as stock Triton compiles it."""

from dataclasses import dataclass
from typing import Any, Self

import wavesmith
from benchmarks.field.cases import Case
from benchmarks.launches.launch import Launch
from wavesmith.codeobject.occupancy import groups_at_once
from wavesmith.reports.triton import compile_keywords


@dataclass(frozen=True)
class Compiled:
    ir: str
    peer: bytes
    items: int  # in a work-group
    options: dict[str, Any]  # as our plug-in would pass them

    @classmethod
    def of(cls, kernel: Any) -> Self:
        """From Triton's `CompiledKernel`."""
        metadata = kernel.metadata
        options = compile_keywords(metadata._asdict())
        del options["mcpu"]
        items = metadata.num_warps * metadata.warp_size
        return cls(kernel.asm["llir"], kernel.asm["hsaco"], items, options)

    @property
    def lds_bytes(self) -> int:
        return int(self.options["dynamic_lds"])

    def groups_to_fill(self) -> int:
        """The work-groups that one unit holds of LLVM's code, or two if only registers forbid."""
        (kernel,) = wavesmith.load(self.peer).kernels.values()
        target = kernel.target
        units = target.compute_units if target.cu_mode else target.multiprocessors
        held, by_lds = (
            groups_at_once(target, vgprs, kernel.sgprs, self.lds_bytes, self.items) // units
            for vgprs in (kernel.vgprs, 1)
        )
        return max(held, min(by_lds, 2))

    def case(self, launch: Launch) -> Case:
        return Case(self.ir, self.peer, launch, self.options)
