"""Compiles the core with mypyc, and installs the commands. All else is in pyproject.toml.

The result is plain Python if there is no C compiler, if WAVESMITH_PLAIN=1, or if the install is
editable. Both builds run the same source.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/wavesmith")
FOLDERS = "target ir analysis rewrite mc codeobject assembler machine abi passes"
# A compiled module imports others at a fraction of the cost, which matters most in the pipeline.
COMPILED = tuple(f"{folder}/**/*.py" for folder in FOLDERS.split())
COMPILED += ("ordered.py", "ticks.py", "options.py", "folders.py", "pipeline.py", "driver.py")
# The timing model's inner loop, which runs for each wave where the emulator runs all at once.
COMPILED += tuple(f"sim/timing/{name}.py" for name in ("work", "blocks", "memory", "unit"))
# Compiling these would lengthen the build and gain nothing: they are tables, or are seldom run.
PLAIN = (
    "assembler/graphics.py",
    "assembler/kernels.py",
    "assembler/lines.py",
    "passes/select/float_rules.py",
    "passes/select/rules.py",
    "codeobject/archives.py",
    "codeobject/bundles.py",
    "codeobject/code.py",
    "codeobject/disassembler.py",
    "codeobject/dwarf/line_reader.py",
    "codeobject/dwarf/source_map.py",
    "codeobject/elf_reader.py",
    "codeobject/host_elf.py",
    "codeobject/metadata_text.py",
    "codeobject/references.py",
    *(
        f"codeobject/{name}.py"
        for name in ("graphics", "kernel_code", "pal", "shaders", "unlinked")
    ),
    "ir/printer.py",
    "machine/printer.py",
    "machine/reader.py",
    "target/description.py",
)
# These take most of a compile. -O2 saves a fourteenth of their time, and is half as slow again.
HOT = ("ir___syntax", "ir___values", "analysis", "rewrite", "machine", "mc", "ordered")
HOT += ("passes___schedule", "passes___regalloc", "passes___select", "passes___finish___protect")
HOT += ("assembler___macros", "assembler___assemble", "assembler___control", "assembler___source")
IN_C = ("sim/semantics/loops", "cli/heap")
MODULE_PREFIX = "__native_wavesmith___"  # of the C files that mypyc writes
# The build environment has no third-party types, and only the compiled modules' errors matter.
MYPY_FLAGS = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
# mypyc checks all modules as one cycle, so it may meet a table before it has inferred its type.
MYPY_FLAGS += ["--disable-error-code=has-type"]
LONGEST_INTERPRETER = 125
BUILDING_COMMANDS = {"bdist_wheel", "build", "build_ext", "install"}


class ParallelBuild(build_ext):
    """setuptools compiles one extension's files one at a time, and mypyc's are all in one."""

    def build_extensions(self):
        compile_files = self.compiler.compile

        def compile_together(sources, extra_postargs, **options):
            largest_first = sorted(sources, key=os.path.getsize, reverse=True)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                jobs = [
                    pool.submit(
                        compile_files, [s], extra_postargs=extra_postargs + flags_for(s), **options
                    )
                    for s in largest_first
                ]
            return [path for job in jobs for path in job.result()]

        self.compiler.compile = compile_together
        self.parallel = os.cpu_count()
        super().build_extensions()


def flags_for(source):
    module = Path(source).name.partition(MODULE_PREFIX)[2]
    flags = ["-include", str(PACKAGE / "fast_paths.h")] if module else []
    return [*flags, "-O2"] if module.startswith(HOT) else flags


def has_c_compiler():
    from distutils import ccompiler, errors, sysconfig

    compiler = ccompiler.new_compiler()
    sysconfig.customize_compiler(compiler)
    with tempfile.TemporaryDirectory() as scratch:
        probe = Path(scratch, "probe.c")
        probe.write_text("#include <Python.h>\n")
        try:
            compiler.compile([str(probe)], scratch, include_dirs=[sysconfig.get_python_inc()])
        except (errors.CCompilerError, errors.DistutilsError):
            return False
    return True


def extensions():
    wanted = BUILDING_COMMANDS & set(sys.argv) and os.environ.get("WAVESMITH_PLAIN") != "1"
    if not wanted or not has_c_compiler():
        return []
    from mypyc.build import mypycify

    modules = {path for pattern in COMPILED for path in PACKAGE.glob(pattern)}
    modules -= {path for pattern in PLAIN for path in PACKAGE.glob(pattern)}
    compiled = mypycify(
        [*MYPY_FLAGS, *sorted(map(str, modules))],
        opt_level=os.environ.get("MYPYC_OPT_LEVEL", "1"),
        debug_level="0",
        multi_file=True,
        group_name="wavesmith",
    )
    compiled[0].depends.append(str(PACKAGE / "fast_paths.h"))
    compiled[0].extra_compile_args = [*compiled[0].extra_compile_args, "-fno-plt"]
    flags = {"libraries": ["m"], "extra_compile_args": ["-O3"], "optional": True}
    return compiled + [
        Extension(f"wavesmith.{path.replace('/', '.')}", [f"{PACKAGE}/{path}.c"], **flags)
        for path in IN_C
    ]


def commands():
    """The launcher that pip writes imports `re`, which adds a fifth to a small job. So the tools
    that builds run most often are plain scripts, unless `#!` cannot name this Python."""
    launched = {"wavesmith": "main:main", "wavesmith-clang++": "hip.main:clang"}
    launched["wavesmith-hipcc"] = "hip.main:hipcc"
    scripts = ["scripts/wavesmith-llc", "scripts/wavesmith-mc"]
    if " " in sys.executable or len(sys.executable) > LONGEST_INTERPRETER:
        scripts, launched = [], launched | {f"wavesmith-{n}": f"{n}:script" for n in ("llc", "mc")}
    entry_points = {
        "console_scripts": [f"{name} = wavesmith.cli.{path}" for name, path in launched.items()],
        "pytest11": ["wavesmith = wavesmith.integrations.pytest_plugin"],
    }
    return {"scripts": scripts, "entry_points": entry_points}


setup(ext_modules=extensions(), cmdclass={"build_ext": ParallelBuild}, **commands())
