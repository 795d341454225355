from wavesmith.sim.semantics.table import Array

def multiply_add(out: Array, a: Array, b: Array, c: Array, /) -> bool:
    """Of contiguous arrays of one type, f32 or f64. Returns whether any result is a NaN."""
