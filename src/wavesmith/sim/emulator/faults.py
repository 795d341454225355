"""How the emulator reports what hardware would punish, or let pass with a wrong result."""

from wavesmith.errors import Error


class Fault(Error):
    """The kernel did something that a correct program never does. The message says where."""

    is_bad_address = False


class Violation(Exception):
    """Raised inside an instruction. The scheduler adds the place and raises a `Fault`.

    `lane` counts through all the waves that were running together.
    """

    def __init__(self, message: str, lane: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.lane = lane


class BadAddress(Violation):
    """An access to memory that the kernel does not own, or may not write."""


def unsupported(what: str = "this instruction") -> Violation:
    return Violation(f"the emulator does not support {what}")
