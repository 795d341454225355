"""The summary of a self-test, and the archive that a bug report needs."""

import io
import statistics
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator

from wavesmith.checking.selftest.trial import Outcome
from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error, escape_controls
from wavesmith.sim.launch_file import launch_files


def _ratios(outcomes: list[Outcome]) -> str:
    pairs = [each.milliseconds for each in outcomes if each.milliseconds]
    ratios = [ours / theirs for ours, theirs in pairs if ours > 0 and theirs > 0]
    if not ratios:
        return ""
    figures = statistics.geometric_mean(ratios), statistics.median(ratios), max(ratios)
    return "".join([f"{each:8.2f}" for each in figures])


def summary(heading: list[str], outcomes: list[Outcome]) -> str:
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for each in outcomes:
        groups[each.case.name.partition("/")[0]].append(each)
    is_timed = any(each.milliseconds for each in outcomes)
    times = f"{'Mean':>8}{'Median':>8}{'Worst':>8}  (our time over LLVM's)" * is_timed
    lines = [*heading, "", f"{'':13}{'Agree':>6}{'Differ':>7}{'No verdict':>11}{times}"]
    for name, members in groups.items():
        differ = sum(bool(each.difference) for each in members)
        undecided = sum(not each.was_compared for each in members)
        counts = f"{len(members) - differ - undecided:6}{differ:7}{undecided:11}"
        lines.append(f"{name:13}{counts}{_ratios(members)}")
    if is_timed:
        lines.append("Only the kernels of `speed` fill the chip; the others mostly time a launch.")
    lines += [f"\n{each.case.name}: {each.difference}" for each in outcomes if each.difference]
    return "\n".join(lines) + "\n"


def _details(outcomes: list[Outcome], flags: str) -> Iterator[str]:
    if any(each.difference for each in outcomes):
        yield "Each difference has a folder here. In it, this shows the difference again:\n"
        yield f"    wavesmith check reduced.ll launch.json {flags}\n"
        yield "One that the interpreter cannot run has no reduced.ll. To see that difference,"
        yield "give original.ll and launch.json to `wavesmith run`, with and without --device.\n"
    yield "Every case:"
    for each in outcomes:
        verdict = "differs" if each.difference else "agrees" if each.was_compared else "no verdict"
        times = (
            "{:.4f} ms, and LLVM's {:.4f} ms".format(*each.milliseconds)
            if each.milliseconds
            else ""
        )
        yield f"{each.case.name}: " + "; ".join(filter(None, [verdict, times, each.remark]))


def _evidence(outcome: Outcome, compiled: Callable[[str], CodeObject]) -> dict[str, str | bytes]:
    case, inputs = outcome.case, outcome.case.inputs
    files: dict[str, str | bytes] = {"original.ll": case.ir}
    files["difference.txt"] = escape_controls(f"{outcome.difference}\n{outcome.remark}\n")
    sizes = inputs.global_size, inputs.local_size, inputs.global_offset
    files |= launch_files("launch.json", None, inputs.arguments, *sizes, inputs.dynamic_lds)
    if outcome.reduced:
        files["reduced.ll"] = outcome.reduced
    try:
        code, stem = (
            compiled(outcome.reduced or case.ir),
            "reduced" if outcome.reduced else "original",
        )
    except Error:
        return files  # that is the difference
    return files | {f"{stem}.s": code.assembly, f"{stem}.hsaco": code.elf}


def archive(
    text: str,
    outcomes: list[Outcome],
    flags: str,
    compiled: Callable[[str], CodeObject],
) -> bytes:
    """A zip file. `text` is the summary, and `flags` tell `wavesmith check` where to run."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as files:
        whole = "\n".join([text, *_details(outcomes, flags), ""])
        files.writestr("report.txt", escape_controls(whole))
        for each in outcomes:
            for name, content in (_evidence(each, compiled) if each.difference else {}).items():
                files.writestr(f"{each.case.name}/{name}", content)
    return stream.getvalue()
