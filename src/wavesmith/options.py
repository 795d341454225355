"""What the user asks of a compile."""

from typing import final

from wavesmith.errors import Error
from wavesmith.target.processors import Target


@final
class Options:
    def __init__(
        self,
        target: Target,
        opt_level: int = 2,
        fp_contract: str = "on",
        max_vgprs: int = 0,
        verify: bool = False,
        code_object_version: int = 0,
        triple: str = "",
        stop_after: str = "",
        run_pass: str = "",
        print_after: str = "",
        time_passes: bool = False,
        min_occupancy: int = 0,
        no_spill: bool = False,
    ) -> None:
        self.target = target
        self.opt_level = opt_level
        self.fp_contract = fp_contract  # "off", "on" (as the IR's flags allow) or "fast"
        self.max_vgprs = max_vgprs  # 0: as many as the work-group size allows
        self.verify = verify
        self.code_object_version = code_object_version  # 0: the module's flag, or else 6
        self.triple = triple
        self.stop_after = stop_after
        self.run_pass = run_pass
        self.print_after = print_after
        self.time_passes = time_passes
        self.min_occupancy = min_occupancy  # in waves per SIMD
        self.no_spill = no_spill
        if min_occupancy > target.max_waves:
            raise Error(f"{target.name} holds at most {target.max_waves} waves per SIMD")

    def settled(self, target: Target, code_object_version: int) -> "Options":
        """A copy, with what a module has decided."""
        return Options(
            target,
            self.opt_level,
            self.fp_contract,
            self.max_vgprs,
            self.verify,
            code_object_version,
            self.triple,
            self.stop_after,
            self.run_pass,
            self.print_after,
            self.time_passes,
            self.min_occupancy,
            self.no_spill,
        )

    def key(self) -> tuple[str | int, ...]:
        """All but the target that decides what a whole compile gives, for a cache."""
        budgets = (self.max_vgprs, self.min_occupancy, self.no_spill)
        form = (self.code_object_version, self.triple)
        return (self.opt_level, self.fp_contract, self.verify, *budgets, *form)

    @property
    def has_budgets(self) -> bool:
        return self.max_vgprs > 0 or self.min_occupancy > 0 or self.no_spill
