"""Triton 3.7 to 3.9: `enable` compiles its kernels with Wavesmith, and `launch` emulates them."""

from wavesmith.integrations.triton.arguments import DeviceArray
from wavesmith.integrations.triton.driver import compile_for, launch
from wavesmith.integrations.triton.stages import disable, enable

__all__ = ["DeviceArray", "compile_for", "disable", "enable", "launch"]
