"""Running a build as clang's driver plans it, with our own tools in place of LLVM's back end.

`clang -###` lists the jobs without running them. So clang alone reads the user's flags, and its
rules for names, dependency files and relocatable device code all hold.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import chain, pairwise

from wavesmith.cli import codegen_flags, link, tool
from wavesmith.cli.codegen_flags import is_for_back_end
from wavesmith.cli.flags import Flags
from wavesmith.cli.front_ends import read_module
from wavesmith.cli.hip.offload import (
    device_members,
    embed_fat_binary,
    is_bundling,
    linked_files,
    run_bundler,
)
from wavesmith.cli.rocm import for_older_rocm
from wavesmith.errors import Error
from wavesmith.interrupts import Immediate
from wavesmith.linking import Input
from wavesmith.target.processors import get_target

Job = list[str]

_WORD = r'"(?:[^"\\]|\\.)*"'
_JOB = re.compile(rf"^(?: {_WORD})+\n|^ \(in-process\)\n", re.MULTILINE | re.DOTALL)
_DIAGNOSTIC = re.compile(r"^\S+: (?:fatal error|error|warning|note): .*\n", re.MULTILINE)
_NEW_DRIVER = ("clang-linker-wrapper", "clang-offload-packager", "llvm-offload-binary")
_REFUSED = ("-MJ", "-fembed-bitcode", "-gen-cdb-fragment-path")
_MODES = ("xnack", "sramecc", "wavefrontsize32", "wavefrontsize64", "cumode", "tgsplit")
_LEVELS = {"-O": "1", "-Og": "1", "-Os": "2", "-Oz": "2", "-Ofast": "3", "-O4": "3"}
_TO_BACK_END = {
    "-ffunction-sections": "-function-sections",
    "-ffp-contract=fast": "-fp-contract=fast",
}


class _Failed(Exception):
    """A job has ended with this status, and has said why."""


def run_build(clang: str, arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            jobs, said = _plan(clang, arguments, scratch)
            if "-###" in arguments or not (jobs and "amdgcn" in " ".join(chain(arguments, *jobs))):
                _call([clang, *arguments])
                return 0
            for word in arguments:
                if word.startswith(_REFUSED):
                    raise Error(f"unsupported with device code: {word}")
            is_verbose = "-v" in arguments or bool(os.environ.get("HIPCC_VERBOSE"))
            sys.stderr.write(said if is_verbose else "".join(_DIAGNOSTIC.findall(said)))
            if re.search(r"^\S+: (fatal )?error: ", said, re.MULTILINE):
                return 1
            _Build(clang, arguments, jobs, scratch).run(is_verbose)
        except _Failed as failure:
            return int(failure.args[0])
    return 0


def _plan(clang: str, arguments: list[str], scratch: str) -> tuple[list[Job], str]:
    """The jobs, and all else that the driver says."""
    with Immediate():
        planned = subprocess.run(
            [clang, "-###", *arguments],
            env=os.environ | {"TMPDIR": scratch},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    said = re.sub(r"\x1b\[[0-9;]*m", "", os.fsdecode(planned.stderr))
    lines = [re.findall(_WORD, line, re.DOTALL) for line in _JOB.findall(said)]
    jobs = [[re.sub(r"\\(.)", r"\1", word[1:-1]) for word in line] for line in lines if line]
    if any(_tool(job).startswith(_NEW_DRIVER) for job in jobs):
        if "--offload-new-driver" in arguments or "--no-offload-new-driver" in arguments:
            raise Error(
                "unsupported: clang's new offload driver, which runs LLVM's back end itself"
            )
        return _plan(clang, [*arguments, "--no-offload-new-driver"], scratch)
    return jobs, _JOB.sub("", said)


def _tool(job: Job) -> str:
    return os.path.basename(job[0])


def _values(job: Job, flag: str) -> list[str]:
    return [value for word, value in pairwise(job) if word == flag]


def _call(job: Job) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    with Immediate():
        status = subprocess.call(job)
    if status:
        raise _Failed(status if status > 0 else 128 - status)


def _makes_code(job: Job) -> bool:
    return "-emit-obj" in job or "-S" in job


def _embeds(job: Job) -> bool:
    """clang writes this job's input as it plans, and removes it again."""
    return any(word.endswith(".mcin") for word in job)


class _Build:
    def __init__(self, clang: str, arguments: list[str], jobs: list[Job], scratch: str) -> None:
        self.clang = clang
        self.jobs = [*sorted(jobs[:-1], key=_embeds), jobs[-1]]  # that one needs the host's objects
        self.scratch = scratch
        self.has_no_host = re.search(r"(^| )--?target[= ]amdgcn", " ".join(arguments)) is not None
        versions = re.findall(r"-mcode-object-version=(\d)\b", " ".join(arguments))
        self.version = int(versions[-1]) if versions else 0  # which clang does not tell its linker
        self.bundle = ""  # the last that was written

    def run(self, is_verbose: bool) -> None:
        for job in self.jobs:
            if is_verbose:
                print(f' "{job[0]}" {shlex.join(job[1:])}', file=sys.stderr)
                if self._is_ours(job):
                    print(
                        "wavesmith: that job's code generation or linking is ours", file=sys.stderr
                    )
            for path in (word.removeprefix("-output=") for word in job):
                if path.startswith(self.scratch + os.sep):
                    os.makedirs(os.path.dirname(path), exist_ok=True)
            self._runner(job)(job)

    def _is_ours(self, job: Job) -> bool:
        runner = self._runner(job)
        return runner in (self._link, _assemble) or (runner == self._compile and _makes_code(job))

    def _runner(self, job: Job) -> Callable[[Job], None]:
        is_device = any(triple.startswith("amdg") for triple in _values(job, "-triple"))
        if "-cc1" in job[1:2]:
            return self._compile if is_device else lambda host: _call(_completed(host, 64))
        if is_device:
            return _assemble
        if _tool(job).startswith(("ld", "lld")) and (
            self.has_no_host or "mcpu=gfx" in " ".join(job)
        ):
            return self._link
        if is_bundling(job):
            return self._bundle
        return self._embed if _embeds(job) else _call

    def _compile(self, job: Job) -> None:
        flags = _back_end_flags(job)
        job = _completed(job, get_target(flags.get("mcpu"), flags.get("mattr")).wave_size)
        if not _makes_code(job):
            _call(job)
            return
        from wavesmith.codeobject.elf_writer import write_elf
        from wavesmith.codeobject.emit import to_assembly, to_object
        from wavesmith.driver import compile_module

        place, bitcode = job.index("-o") + 1, os.path.join(self.scratch, "device.bc")
        front = ["-emit-llvm-bc" if word in ("-emit-obj", "-S") else word for word in job]
        _call([*front[:place], bitcode, *front[place + 1 :]])
        name = f"{''.join(_values(job, '-main-file-name'))} (IR for {flags.get('mcpu')})"
        text = read_module(bitcode)
        options = codegen_flags.options_of(flags, text).replace(needs_text="-S" in job)
        unit = compile_module(text, name, options)
        tool.write_output(
            job[place], to_assembly(unit) if "-S" in job else write_elf(to_object(unit))
        )

    def _link(self, job: Job) -> None:
        """Not every clang looks into archives, so those of the host's link are opened here."""
        others = [w for w in job if w.startswith("-plugin-opt=") and not is_for_back_end(w[12:])]
        flags = link.read_flags([word for word in job[1:] if word not in others])
        inputs = link.read_inputs(flags)
        if any(map(_embeds, self.jobs)):
            target = get_target(flags.get("mcpu"), ",".join(flags.every("mattr")))
            inputs += device_members(linked_files(self.jobs[-1]), target.id)
        inputs = [each for each in inputs if each.content] or [Input("<no device code>", "")]
        tool.write_output(flags.get("o"), link.linked(flags, inputs, self.version))

    def _bundle(self, job: Job) -> None:
        self.bundle = run_bundler(job) or self.bundle

    def _embed(self, job: Job) -> None:
        source = next(word for word in job if word.endswith(".mcin"))
        tool.write_output(source, embed_fat_binary(self.bundle, linked_files(self.jobs[-1])))
        triple = "".join(_values(job, "-triple") + _values(job, "-target"))
        flags = ["-target", triple, "-x", "assembler", "-c"]
        _call([self.clang, *flags, source, "-o", *_values(job, "-o")])


def _completed(job: Job, wave_size: int) -> Job:
    release = os.path.basename("".join(_values(job, "-resource-dir"))).partition(".")[0]
    is_lacking = release.isdecimal() and int(release) >= 22 and "hip" in _values(job, "-x")
    libraries = os.path.dirname("".join(_values(job, "-mlink-builtin-bitcode")[-1:]))
    return [*job[:-1], *for_older_rocm(wave_size, libraries) * is_lacking, job[-1]]


def _back_end_flags(job: Job) -> Flags:
    """An `-mllvm` flag that is not for this back end has had its effect in clang."""
    modes = [each for each in _values(job, "-target-feature") if each[1:] in _MODES]
    levels = [_LEVELS.get(word, word[2:]) for word in job if re.fullmatch(r"-O(\w?|fast)", word)]
    words = [f"-mcpu={''.join(_values(job, '-target-cpu'))}", f"-mattr={','.join(modes)}"]
    words += [
        f"-O{(levels or '0')[-1]}",
        *[_TO_BACK_END[word] for word in job if word in _TO_BACK_END],
    ]
    words += [each for each in _values(job, "-mllvm") if is_for_back_end(each)]
    return Flags(words, codegen_flags.FLAGS, codegen_flags.NO_EFFECT)


def _assemble(job: Job) -> None:
    from wavesmith.assembler.assemble import assemble_object
    from wavesmith.codeobject.elf_writer import write_elf

    flags = _back_end_flags(job)
    target = get_target(flags.get("mcpu"), flags.get("mattr"))
    file = assemble_object(tool.read_text(job[-1]), job[-1], target, _values(job, "-I"))
    tool.write_output(_values(job, "-o")[-1], write_elf(file))
