"""The features that a function asks for."""

from wavesmith.errors import Error
from wavesmith.ir.values import Function
from wavesmith.target.processors import asked_wave_size
from wavesmith.target.switches import parse_switches


def stated_features(function: Function) -> str:
    """As `-mattr` would say them."""
    words = function.attributes.words
    text = words.get("target-features", "")
    return text if words.get("amdgpu-tg-split", "false") == "false" else text + ",+tgsplit"


def stated_wave_size(function: Function) -> int:
    """0 if it does not say."""
    text = stated_features(function)
    try:
        return asked_wave_size(parse_switches(text)) if "wavefrontsize" in text else 0
    except Error as error:
        raise function.error(error.message) from None


def has_denormal_mode(function: Function, mode: str) -> bool:
    """Whether both the inputs and the outputs of `float` operations have this mode."""
    words = function.attributes.words
    given = words.get("denormal-fp-math-f32") or words.get("denormal-fp-math", "ieee")
    return given == mode or given == f"{mode},{mode}"
