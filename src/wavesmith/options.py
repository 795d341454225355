"""What the user asks of a compile."""

from __future__ import annotations

from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

BUDGETS: Final = ("max_vgprs", "min_occupancy", "no_spill")


@final
class Source:
    """A module of IR, as text or as bitcode."""

    def __init__(self, file: str, content: str | bytes) -> None:
        self.file = file
        self.content = content

    def __repr__(self) -> str:
        """All of it, since a cache knows a compile by the text of its options."""
        return f"Source({self.file!r}, {self.content!r})"


@final
class Options:
    """Never changed once it is made."""

    opt_level: int = 2
    fp_contract: str = "on"  # "off", "on" (as the IR's flags allow) or "fast"
    max_vgprs: int = 0  # 0: as many as the work-group size allows
    min_occupancy: int = 0  # in waves per SIMD
    no_spill: bool = False
    kernel_budgets: tuple[tuple[str, str, int], ...] = ()  # a kernel, one of BUDGETS, its value
    dynamic_lds: int = 0  # the bytes that a launch adds, which limit occupancy
    code_object_version: int = 0  # 0: the module's flag, or else 6
    triple: str = ""
    modules: tuple[Source, ...] = ()  # to link whole with the first
    libraries: tuple[Source, ...] = ()  # to take from what those need
    required: tuple[str, ...] = ()  # the symbols that objects beside these modules name
    internalize: bool = False  # all other functions but kernels
    assumed_stack: int = 0  # bytes, for recursion and dynamic allocas; 0: the default
    inline_all: bool = False
    preloaded_arguments: int = 0
    denormals: tuple[tuple[str, str], ...] = ()  # attributes, for the functions that lack them
    function_sections: bool = False
    jobs: int = 0  # the most processes for a large module; 0: one for each core
    needs_text: bool = True  # without, a unit from several processes is only for an object
    verify: bool = False
    stop_after: str = ""
    run_pass: str = ""
    print_after: str = ""
    time_passes: bool = False

    def __init__(self, target: Target, **choices: object) -> None:
        self.target = target
        self.choices = choices
        for name, value in choices.items():
            assert hasattr(self, name), f"there is no option '{name}'"
            setattr(self, name, value)

    def replace(self, target: Target | None = None, **choices: object) -> Options:
        return Options(target or self.target, **(self.choices | choices))

    def key(self) -> list[tuple[str, object]]:
        """For a cache: all that may change the code, but for the target."""
        return [(name, value) for name, value in self.choices.items() if name != "jobs"]

    @property
    def has_budgets(self) -> bool:
        return bool(self.max_vgprs or self.min_occupancy or self.no_spill or self.kernel_budgets)

    def of_kernel(self, name: str) -> Options:
        own = {budget: value for kernel, budget, value in self.kernel_budgets if kernel == name}
        return self.replace(
            max_vgprs=own.get("max_vgprs", self.max_vgprs),
            min_occupancy=own.get("min_occupancy", self.min_occupancy),
            no_spill=bool(own.get("no_spill", self.no_spill)),
        )
