"""OpenCL C that needs the runtime's help, with Debian's ROCm."""

import numpy as np
import pytest

import wavesmith
from wavesmith.cli.clang import ir_of
from wavesmith.target.processors import get_target

pytestmark = pytest.mark.hip


def compiled(folder, body):
    path = folder / "k.cl"
    path.write_text(f"kernel void k(global int *p) {{ {body} }}")
    return wavesmith.compile(ir_of(str(path), get_target("gfx90a"), 0, [], "/usr"), "gfx90a")


def test_printf_and_the_hidden_arguments_of_the_librarys_version(tmp_path):
    code = compiled(tmp_path, 'printf("item %d\\n", (int)get_global_id(0));')
    assert wavesmith.run(code, "k", [np.int32([0])], [1], [1], [40]).output == "item 40\n"


def test_enqueue(tmp_path):
    code = compiled(
        tmp_path, "enqueue_kernel(get_default_queue(), 0, ndrange_1D(4), ^{ *p = 1; });"
    )
    parent, child = (each.metadata for each in code.kernels.values())
    assert "hidden_default_queue" in [each[".value_kind"] for each in parent[".args"]]
    assert child[".device_enqueue_symbol"].startswith(child[".name"])
