"""Imports the packages that a compile uses, before any module in them.

Compiled, this makes each in a quarter of the time that Python takes to find and load it.
"""

from wavesmith import abi, analysis, codeobject, ir, machine, mc, passes, rewrite, target  # noqa: F401
from wavesmith.codeobject import dwarf  # noqa: F401
from wavesmith.ir import bitcode, syntax  # noqa: F401
from wavesmith.passes import (  # noqa: F401
    cfg,
    combine,
    emit,
    finish,
    legalise,
    lower,
    optimise,
    regalloc,
    schedule,
    select,
)
from wavesmith.passes.finish import expand, polish, protect  # noqa: F401
from wavesmith.passes.legalise import float, integer, intrinsics, memory  # noqa: F401
from wavesmith.target import forms  # noqa: F401
