"""A kernel as stock Triton compiles it."""

from dataclasses import dataclass
from typing import Any, Self

from benchmarks.field.cases import Case
from benchmarks.field.filling import groups_to_fill
from benchmarks.launches.launch import Launch
from wavesmith.reports.triton import compile_keywords


@dataclass(frozen=True)
class Compiled:
    ir: str
    peer: bytes
    items: int  # in a work-group
    options: dict[str, Any]  # as our plug-in would pass them

    @classmethod
    def of(cls, metadata: Any, ir: str, peer: bytes) -> Self:
        options = compile_keywords(metadata._asdict())
        del options["mcpu"]
        items = metadata.num_warps * metadata.warp_size
        return cls(ir, peer, items, options)

    @property
    def lds_bytes(self) -> int:
        return int(self.options["dynamic_lds"])

    def groups_to_fill(self) -> int:
        return groups_to_fill(self.peer, self.items, self.lds_bytes)

    def case(self, launch: Launch) -> Case:
        return Case(self.ir, self.peer, launch, self.options)
