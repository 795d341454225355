import msgpack
import pytest

from wavesmith.codeobject.metadata import pack_note

HEADER = 20
EDGES = [(1 << bits) + step for bits in (4, 5, 7, 8, 16) for step in (-1, 0)]


@pytest.mark.parametrize("size", [0, *EDGES])
def test_every_kind_is_packed_as_msgpack_does_at_each_change_of_width(size):
    document = {
        "list": [True] * size,
        "map": {f"{n:05}": False for n in range(size)},
        "numbers": [size, -size, size << 16, size << 40, 0.0],
        "text": "é" * (size // 2) + "e" * (size % 2),
    }
    packed = msgpack.packb(document)
    assert pack_note(document)[HEADER:] == packed + bytes(-len(packed) % 4)
