"""Markers for the tests that need more than a checkout.

Such a test is skipped, with the reason shown, where its needs are not met. With CI=true it fails
instead, so that a broken set-up cannot pass for a green run.
"""

import gc
import os
import platform
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"
LLVM_TOOLS = ("llc-22", "llvm-mc-22", "llvm-objdump-22", "llvm-readelf-22", "ld.lld-22", "clang-22")
EXTRAS = ("distributed", "tinygrad", "torch", "triton")
BROWSER = ("chromium", "chromedriver")
TOOLS = {"llvm": LLVM_TOOLS, "browser": BROWSER, "hip": ("hipcc", "clang++-15", "clang++-22")}
ATTRIBUTES = Path("/usr/include/llvm-22/llvm/IR/Attributes.td")
MARKERS = {
    "browser": "needs Chromium and its driver on the PATH",
    "hip": "needs Debian's hipcc, and clang 22",
    "llvm": "needs the LLVM 22 tools on the PATH",
    "llvm_headers": "needs the headers of llvm-22-dev",
    "stand_in": "needs a C compiler, on Linux for x86-64",
    "shared": "needs the folder ../shared beside the checkout",
    "extras": "needs the optional packages, as from `make test EXTRAS=test-extras`",
}


@cache
def missing(marker):
    if marker in TOOLS:
        return [tool for tool in TOOLS[marker] if not shutil.which(tool)]
    if marker == "stand_in":
        is_possible = shutil.which("cc") and (sys.platform, platform.machine()) == (
            "linux",
            "x86_64",
        )
        return [] if is_possible else ["those"]
    if marker == "extras":
        return [package for package in EXTRAS if find_spec(package) is None]
    if marker == "llvm_headers":
        return [] if ATTRIBUTES.exists() else [str(ATTRIBUTES)]
    return [] if SHARED.is_dir() else ["../shared"]


def pytest_configure(config):
    for marker, need in MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: {need}")


def pytest_runtest_setup(item):
    for marker, need in MARKERS.items():
        if item.get_closest_marker(marker) and missing(marker):
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"{need}; not found: {', '.join(missing(marker))}")


@pytest.fixture(scope="module", autouse=True)
def settled_heap():
    """The tables that earlier tests loaded would slow collections and searches for arrays."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder ../shared, for a test marked `shared`."""
    return SHARED


@pytest.fixture(scope="session")
def llvm_attributes():
    """LLVM's table of attributes, for a test marked `llvm_headers`."""
    return ATTRIBUTES.read_text()
