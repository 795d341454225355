"""The two commands. Both take clang's flags; `wavesmith-hipcc` adds hipcc's flags and defaults."""

import os
import shlex
import shutil
import tempfile

from wavesmith.cli import tool
from wavesmith.cli.flags import with_response_files
from wavesmith.cli.hip.jobs import run_build
from wavesmith.cli.rocm import Rocm, find_rocm, newest_clang
from wavesmith.errors import Error
from wavesmith.target.processors import get_target

_HIP_ENDINGS = (".hip", ".cu", ".cuh", ".cpp", ".cxx", ".cc", ".C")
_ARCHITECTURE = ("--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target=")
_LIBRARY_PATH = ("--rocm-device-lib-path=", "--hip-device-lib-path=")
_TRANSLATIONS = {"--genco": "--cuda-device-only", "-use_fast_math": "-DHIP_FAST_MATH"}
_NO_LINK = ("-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--cuda-device-only")
# The word after one of these is no input.
_WITH_VALUE = (
    "-o", "-x", "-D", "-U", "-I", "-L", "-l", "-u", "-z", "-MF", "-MT", "-MQ", "-MJ", "-include",
    "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "-target", "-mllvm", "-rpath",
    "-Xclang", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xarch_host", "-Xarch_device",
    "-Xoffload-linker", "--sysroot", "-main-file-name",
)  # fmt: skip


def hipcc() -> int:
    return tool.run_process("wavesmith-hipcc", lambda arguments: run(arguments, True))


def clang() -> int:
    return tool.run_process("wavesmith-clang++", lambda arguments: run(arguments, False))


def run(arguments: list[str], is_hipcc: bool) -> int:
    arguments = with_response_files(arguments)
    root = _last(arguments, ("--rocm-path=", "--hip-path="))
    rocm = find_rocm(root, _last(arguments, _LIBRARY_PATH))
    version = "" if rocm is None else ".".join(map(str, rocm.version()))
    if is_hipcc and "--short-version" in arguments:
        print(version)
        return 0
    if is_hipcc:
        arguments = _from_hipcc(arguments, rocm)
    names = [name for each in _values(arguments, _ARCHITECTURE) for name in each.split(",")]
    targets = [get_target(name) for name in names if name != "native"]
    if "--version" in arguments:
        print(tool.version())
        if is_hipcc and rocm is not None:
            print(f"HIP version: {version}")
    if rocm is None:
        return run_build(os.environ.get("WAVESMITH_CLANG") or newest_clang("clang++"), arguments)
    compiler = rocm.clang(targets, "clang++")
    with tempfile.TemporaryDirectory() as scratch:
        ours = rocm.clang_flags(compiler, targets, scratch)
        if rocm.code_object_version():
            ours.append(f"-mcode-object-version={rocm.code_object_version()}")
        others = [each for each in arguments if not each.startswith(_LIBRARY_PATH)]
        return run_build(compiler, [*_unless_unused(ours), *others])


def _values(arguments: list[str], flags: tuple[str, ...]) -> list[str]:
    return [each.partition("=")[2] for each in arguments if each.startswith(flags)]


def _last(arguments: list[str], flags: tuple[str, ...]) -> str:
    return "".join(_values(arguments, flags)[-1:])


def _unless_unused(flags: list[str]) -> list[str]:
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]


def _from_hipcc(arguments: list[str], rocm: Rocm | None) -> list[str]:
    if "--genco" in arguments and not {"-S", "-E"} & {*arguments}:
        arguments = [*arguments, "-c"]
    arguments = [_TRANSLATIONS.get(each, each) for each in arguments]
    links = not any(flag in arguments for flag in _NO_LINK)
    for stage in ("COMPILE", *["LINK"] * links):
        arguments += _unless_unused(_flags_in(f"HIPCC_{stage}_FLAGS_APPEND"))
    lists = _values(arguments, _ARCHITECTURE) or [os.environ.get("HCC_AMDGPU_TARGET", "")]
    names = [name for each in lists for name in each.split(",") if name] or _present_gpus(rocm)
    defaults = [f"--offload-arch={name}" for name in names] + ["-O3", *["--hip-link"] * links]
    arguments = [each for each in arguments if not each.startswith(_ARCHITECTURE)]
    return [*_unless_unused(defaults), *_with_languages(arguments)]


def _flags_in(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise Error(f"cannot read {variable}: {error}") from None


def _present_gpus(rocm: Rocm | None) -> list[str]:
    lister = rocm and shutil.which("rocm_agent_enumerator", path=rocm.root / "bin")
    if not lister or not os.path.exists("/dev/kfd"):
        return []
    return sorted(
        {*tool.output_of([lister, "-t", "GPU"], "the GPUs").decode().split()} - {"gfx000"}
    )


def _with_languages(arguments: list[str]) -> list[str]:
    """C++ files are HIP, unless an `-x` says otherwise."""
    result: list[str] = []
    stated = current = "none"
    for before, word in zip(["", *arguments], arguments, strict=False):
        if before == "-x" or (word.startswith("-x") and len(word) > 2):
            stated = current = word.removeprefix("-x")
        elif not word.startswith("-") and before not in _WITH_VALUE and stated == "none":
            wanted = (
                "hip" if word.endswith(_HIP_ENDINGS) else "c" if word.endswith(".c") else "none"
            )
            result += ["-x", wanted] * (wanted != current)
            current = wanted
        result.append(word)
    return result
