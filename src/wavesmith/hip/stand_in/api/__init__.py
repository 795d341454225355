"""HIP's functions, by subject. Importing this fills the table in `calls`."""

from wavesmith.hip.stand_in.api import (
    copies,
    devices,
    graphs,
    launches,
    memory,
    modules,
    streams,
    textures,
)

__all__ = ["copies", "devices", "graphs", "launches", "memory", "modules", "streams", "textures"]
