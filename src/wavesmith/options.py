"""What the user asks of a compile."""

from typing import NamedTuple

from wavesmith.target.processors import Target


class Options(NamedTuple):
    target: Target
    opt_level: int = 2
    fp_contract: str = "on"  # "off", "on" (as the IR's flags allow) or "fast"
    max_vgprs: int = 0  # 0: as many as the work-group size allows
    min_occupancy: int = 0  # in waves per SIMD
    no_spill: bool = False
    code_object_version: int = 0  # 0: the module's flag, or else 6
    triple: str = ""
    verify: bool = False
    stop_after: str = ""
    run_pass: str = ""
    print_after: str = ""
    time_passes: bool = False

    @property
    def has_budgets(self) -> bool:
        return self.max_vgprs > 0 or self.min_occupancy > 0 or self.no_spill
