"""The message of a missed budget: where in the source, which budget, and what is live there."""

from wavesmith.errors import MissedBudget, printable
from wavesmith.ir.locations import text_line, users_position
from wavesmith.ir.values import Module
from wavesmith.machine.pressure import BANK_NAMES, Pressure, describe_line
from wavesmith.typed import Final

_ROWS_SHOWN: Final = 12
_WIDTH: Final = 80


def missed(problem: str, budgets: str, module: Module, line: int) -> MissedBudget:
    message = f"{problem}{_at(_source(module, line))}; the budget is {budgets}"
    return MissedBudget(message, module.file, text_line(line), 1)


def missed_at_peak(
    problem: str, budgets: str, pressure: Pressure, module: Module, line: int = 0
) -> MissedBudget:
    peak_line = text_line(pressure.lines[pressure.peak_point])
    count = f"{pressure.peak} {BANK_NAMES[pressure.bank]} are live at the peak"
    where = f", at line {peak_line}" if peak_line else ""
    rows = [problem + _at(_peak_source(pressure, module))]
    rows += [f"{count}{where}; the budget is {budgets}:", *_live_rows(pressure, module)]
    return MissedBudget("\n".join(rows), module.file, text_line(line) or peak_line, 1)


def _peak_source(pressure: Pressure, module: Module) -> str:
    """Of the nearest operation that has a position."""
    peak = pressure.peak_point
    for point in sorted(range(len(pressure.lines)), key=lambda each: abs(each - peak)):
        if source := _source(module, pressure.lines[point]):
            return source
    return ""


def _live_rows(pressure: Pressure, module: Module) -> list[str]:
    """One for each line of source, shown by the IR that takes most; without one, of IR."""
    counts: dict[str, int] = {}
    origins: dict[str, int] = {}
    for origin, count in pressure.live_at(pressure.peak_point):
        key = _source(module, origin) or f"line {origin}"
        counts[key] = counts.get(key, 0) + count
        origins.setdefault(key, origin)
    ir_lines = module.text.split("\n")
    keys = sorted(counts, key=lambda key: -counts[key])
    rows = []
    for key in keys[:_ROWS_SHOWN]:
        label = f"{key}: " if origins[key] > 0 else ""
        text = describe_line(origins[key], ir_lines)
        rows.append(f"{counts[key]:6}  {label}{text[:_WIDTH]}{'...' if len(text) > _WIDTH else ''}")
    rest = keys[_ROWS_SHOWN:]
    if rest:
        rows.append(f"{sum([counts[key] for key in rest]):6}  from {len(rest)} other lines")
    return rows


def _source(module: Module, line: int) -> str:
    frames = module.locations.at(line)
    if not frames:
        return ""
    place = users_position(frames)
    return printable(f"{place.file}:{place.line}") if place.file and place.line else ""


def _at(source: str) -> str:
    return f", at {source}" if source else ""
