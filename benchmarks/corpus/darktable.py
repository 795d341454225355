"""The OpenCL programs of darktable, a photo editor. Nearly all of their kernels take images."""

from collections.abc import Iterator

from benchmarks.packages import from_debian


def programs() -> Iterator[tuple[str, str, list[str]]]:
    """Each one's name, its source, and the options with which darktable builds it for AMD."""
    folder = from_debian("darktable", "*/darktable/kernels") / "usr/share/darktable/kernels"
    for path in sorted(folder.glob("*.cl")):
        yield path.stem, path.read_text(), [f"-I{folder}", "-DAMD=1"]
