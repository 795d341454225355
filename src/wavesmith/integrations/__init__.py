"""Wavesmith as the back end of other packages. Each is imported when it is first used."""

from importlib import import_module


def __getattr__(name: str) -> object:
    if name in ("tinygrad", "triton"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
