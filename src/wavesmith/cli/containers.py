"""Choosing device code from a file: an offload bundle, or an executable or library with some."""

from wavesmith.codeobject.bundles import Image, images, is_container, matches
from wavesmith.codeobject.code import load
from wavesmith.codeobject.elf_writer import MAGIC
from wavesmith.errors import Error


def holds_code(data: bytes) -> bool:
    return data.startswith(MAGIC) or is_container(data)


def images_for(data: bytes, file: str, mcpu: str) -> list[Image]:
    """All for that processor, or for any. A file that is no container is its own one image."""
    if not is_container(data):
        return [Image(file, "", data)]
    targets, found = set(), []
    for image in images(data, file):
        targets.add(image.target)
        if not mcpu or not image.target or matches(image.target, mcpu):
            found.append(image._replace(name=image.name + f"[{image.target}]" * bool(image.target)))
    if not found:
        others = f" for {mcpu}, only for {', '.join(sorted(targets))}" * bool(targets)
        raise Error(f"this holds no AMD GPU code{others}", file)
    return found


def one_code_object(data: bytes, file: str, mcpu: str, kernel: str | None) -> Image:
    """Of several translation units, the first that has the kernel."""
    if not is_container(data):
        return Image(file, "", data)
    found = [each for each in images_for(data, file, mcpu) if each.data.startswith(MAGIC)]
    if not found:
        raise Error("its device code is bitcode that is yet to be linked", file)
    targets = sorted({each.target for each in found})
    if not all(matches(each, other) for each in targets for other in targets):
        raise Error(f"say which code with --mcpu: {', '.join(targets)}", file)
    if len(found) == 1:
        return found[0]
    kernels = {
        name: each for each in reversed(found) for name in load(each.data, each.name).kernels
    }
    if kernel in kernels:
        return kernels[kernel]
    if not kernel and len({*kernels.values()}) == 1:
        return next(iter(kernels.values()))
    problem = f"there is no kernel '{kernel}'; there are" if kernel else "name one of its kernels"
    raise Error(f"{problem}: {', '.join(sorted(kernels)[:40])}", file)
