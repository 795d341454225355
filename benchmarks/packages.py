"""Packages from PyPI and Debian, unpacked into the cache but never installed."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("WAVESMITH_CORPUS", Path.home() / ".cache/wavesmith-corpus"))


def _once(name: str, unpack: Callable[[Path, Path], object]) -> Path:
    """`unpack` gets an empty folder to download to, and the one to fill."""
    folder = CACHE / "packages" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            unpack(Path(scratch), Path(scratch, name))
            if not folder.exists():  # another process may have been quicker
                Path(scratch, name).rename(folder)
    return folder


def from_pypi(name: str, version: str, source: bool = False) -> Path:
    """The contents of the wheel, or of the source archive."""

    def unpack(scratch: Path, folder: Path) -> None:
        kind = "--no-binary" if source else "--only-binary"
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", str(scratch)]
        subprocess.run([*pip, kind, name, f"{name}=={version}"], check=True)
        (archive,) = scratch.iterdir()
        if source:
            shutil.unpack_archive(archive, scratch / "all", filter="data")
            next((scratch / "all").iterdir()).rename(folder)
        else:
            shutil.unpack_archive(archive, folder, "zip")

    return _once(f"{name}-{version}{'' if source else '-wheel'}", unpack)


def from_debian(name: str, *members: str) -> Path:
    """The root under which the package's files lie: all, or those that match `members`."""

    def unpack(scratch: Path, folder: Path) -> None:
        subprocess.run(["apt-get", "-qq", "download", name], cwd=scratch, check=True)
        (deb,) = scratch.iterdir()
        folder.mkdir()
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", deb], stdout=subprocess.PIPE) as tar:
            extract = ["tar", "-x", "-C", str(folder), "--wildcards", *members]
            subprocess.run(extract, stdin=tar.stdout, check=True)

    return _once(name, unpack)
