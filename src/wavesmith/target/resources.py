"""The fields of an image's descriptor (T#) and of a sampler's (S#): first bit and width.

They are those of "Image Resource Definition" and "Image Sampler Definition" in AMD's manuals.
"""

from wavesmith.lazy import cache
from wavesmith.target.catalog import on
from wavesmith.target.processors import Target
from wavesmith.typed import Final

Fields = dict[str, tuple[int, int]]

# Later rows replace earlier ones.
_IMAGE: Final = [
    ("gfx6+", "base:0:40 selects:96:12 base_level:108:4 last_level:112:4 tiling:116:5 type:124:4"),
    ("gfx6+", "depth:128:13 compressed:213:1"),
    ("gfx6..gfx9", "min_lod:40:12 data_format:52:6 number_format:58:4 width:64:14 height:78:14"),
    ("gfx6..gfx9", "base_layer:160:13"),
    ("gfx6..gfx8", "pitch:141:14 last_layer:173:13"),
    ("gfx9", "pitch:141:16 max_level:188:4"),
    ("gfx10+", "width:62:14 height:78:14 base_layer:144:13"),
    ("gfx10", "min_lod:40:12 format:52:9 is_resource:95:1 max_level:164:4"),
    ("gfx10.3+", "depth:128:14"),
    ("gfx11", "max_level:48:4 format:52:8 min_lod:187:12"),
    ("gfx12+", "max_level:44:5 format:49:8 base_level:57:5 width:62:16 height:78:16"),
    ("gfx12+", "last_level:111:5 depth:128:16 min_lod:186:13 compressed:213:0"),
]
_SAMPLER: Final = [
    ("gfx6+", "mode_x:0:3 mode_y:3:3 mode_z:6:3 anisotropy:9:3 comparison:12:3 unnormalised:15:1"),
    ("gfx6+", "truncates:27:1 reduction:29:2 min_lod:32:12 max_lod:44:12 bias:64:14"),
    ("gfx6+", "magnify:84:2 minify:86:2 depth_filter:88:2 level_filter:90:2 border:126:2"),
    ("gfx12+", "min_lod:32:13 max_lod:45:13"),
]


def _fields(rows: list[tuple[str, str]], target: Target) -> Fields:
    words = [word for where, text in rows if target.has(on(where)) for word in text.split()]
    parts = [word.split(":") for word in words]
    return {name: (int(first), int(width)) for name, first, width in parts}


@cache
def image_fields(target: Target) -> Fields:
    return _fields(_IMAGE, target)


@cache
def sampler_fields(target: Target) -> Fields:
    return _fields(_SAMPLER, target)
