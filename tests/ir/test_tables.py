"""A long array of plain numbers is held as its bytes."""

import numpy as np
import pytest

import wavesmith
from benchmarks.families import kernel
from wavesmith.ir.printer import print_module
from wavesmith.ir.reader import read_module

COUNT = 300
TABLES = {
    "i8": np.arange(COUNT).astype(np.int8),
    "i16": np.arange(COUNT, dtype=np.int16) * -99,
    "i64": np.arange(COUNT, dtype=np.int64) * -(7**19),
    "float": np.arange(COUNT, dtype=np.float32) / -4,
    "double": np.arange(COUNT, dtype=np.float64) / 8 - 9,
}


def module(type, items):
    array = f"[{COUNT} x {type}]"
    lines = [
        f"%from = getelementptr {array}, ptr addrspace(4) @table, i32 0, i32 %id",
        f"%to = getelementptr {type}, ptr addrspace(1) %p, i32 %id",
        f"%item = load {type}, ptr addrspace(4) %from",
        f"store {type} %item, ptr addrspace(1) %to",
        f"%known = load {type}, ptr addrspace(4) getelementptr ({array}, ptr addrspace(4) @table, "
        "i32 0, i32 299)",
        f"%last = getelementptr {type}, ptr addrspace(1) %to, i32 256",
        f"store {type} %known, ptr addrspace(1) %last",
    ]
    table = ", ".join(f"{type} {item}" for item in items)
    body = kernel(lines, "0").replace("store i32 0, ptr addrspace(1) %at", "")
    return f"@table = addrspace(4) constant {array} [{table}]\n{body}"


@pytest.mark.parametrize("type", TABLES)
def test_a_kernel_reads_the_numbers_also_after_printing(type):
    numbers = TABLES[type]
    ir = module(type, numbers)
    for text in (ir, print_module(read_module(ir))):
        out = np.zeros(512, numbers.dtype)
        code = wavesmith.compile(text, "gfx942")
        wavesmith.run(code, "k", [out, np.int32(0)], global_size=(256,), local_size=(256,))
        assert np.array_equal(out[:256], numbers[:256])
        assert (out[256:] == numbers[299]).all()


def test_an_item_that_is_no_number_is_read_the_usual_way():
    items = [*range(COUNT - 1), "zeroinitializer"]
    plain = wavesmith.compile(module("i16", [*range(COUNT - 1), 0]), "gfx942")
    assert wavesmith.compile(module("i16", items), "gfx942").elf == plain.elf


@pytest.mark.parametrize(("count", "problem"), [(COUNT - 1, "too few"), (COUNT + 1, "too many")])
def test_the_count_is_checked(count, problem):
    with pytest.raises(wavesmith.Error, match=problem):
        read_module(module("i16", range(count)))
