"""Time the base-class table against an ordered search of the classes, over every register."""

import timeit

from wavesmith.target.classes import BaseClasses, RegisterClass, ordered_classes


def search(classes: list[RegisterClass], register: int) -> RegisterClass:
    for each in classes:
        if each.holds(register):
            return each
    raise LookupError(register)


def main() -> None:
    classes = ordered_classes()
    table = BaseClasses()
    registers = table.registers()
    searching = min(timeit.repeat(lambda: [search(classes, r) for r in registers], number=1))
    indexing = min(timeit.repeat(lambda: [table.of(r) for r in registers], number=1))
    building = min(timeit.repeat(BaseClasses, number=1))
    each = 1e9 / len(registers)
    print(
        f"registers={len(registers)} search={searching * each:.0f}ns table={indexing * each:.0f}ns",
        f"ratio={searching / indexing:.0f} build={building * 1e3:.1f}ms",
    )


if __name__ == "__main__":
    main()
