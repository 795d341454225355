"""tinygrad 0.14: `enable` compiles a GPU's kernels with Wavesmith, and `emulate` needs no GPU."""

from wavesmith.integrations.tinygrad.device import emulate
from wavesmith.integrations.tinygrad.renderer import WavesmithRenderer, enable

__all__ = ["WavesmithRenderer", "emulate", "enable"]
