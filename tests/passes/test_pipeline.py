"""Functions go through the machine passes one at a time."""

import gc

import pytest

from benchmarks.families import many_functions
from wavesmith import driver
from wavesmith.machine.code import Operation
from wavesmith.options import Options
from wavesmith.target.processors import get_target

TARGET = get_target("gfx942")


@pytest.mark.parametrize("name", ["sink", "select", "waits"])
def test_print_after_shows_what_stop_after_gives(name, capsys):
    ir = many_functions(150)
    driver.compile_module(ir, "k.ll", Options(TARGET, print_after=name))
    assert capsys.readouterr().err == driver.dump(ir, "k.ll", Options(TARGET, stop_after=name))


def test_machine_code_is_freed_without_the_collector():
    def operations():
        return sum(type(each) is Operation for each in gc.get_objects())

    gc.disable()
    try:
        before = operations()
        unit = driver.compile_module(many_functions(1000), "k.ll", Options(TARGET))
        left = operations() - before
    finally:
        gc.enable()
    assert left < sum(len(function.body) for function in unit.functions) / 4
