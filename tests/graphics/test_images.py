"""Image kernels give the answers that were worked out here, on the emulator and the interpreter."""

import json

import numpy as np
import pytest

import wavesmith
from wavesmith import Image, Sampler
from wavesmith.cli import main

PROCESSORS = ["gfx600", "gfx803", "gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201"]
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)  # texel (x, y) is x + 4y
KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %io, ptr addrspace(4) %i, ptr addrspace(4) %s) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr <4 x i32>, ptr addrspace(1) %io, i32 %lane
  %given = load <4 x {type}>, ptr addrspace(1) %own
  %x = extractelement <4 x {type}> %given, i32 0
  %y = extractelement <4 x {type}> %given, i32 1
  %z = extractelement <4 x {type}> %given, i32 2
  %image = load <8 x i32>, ptr addrspace(4) %i
  %sampler = load <4 x i32>, ptr addrspace(4) %s
  %r = call {result} @llvm.amdgcn.image.{name}({operands}, i32 {failure}, i32 0)
  store {result} %r, ptr addrspace(1) %own
  ret void
}}"""


def kernel(name, axes, result="<4 x float>", type="", first="i32 15", failure=0):
    samples = name.startswith(("sample", "gather"))
    type = type or ("float" if samples else "i32")
    operands = [first, *[f"{type} %{axis}" for axis in axes], "<8 x i32> %image"]
    operands += ["<4 x i32> %sampler", "i1 0"] * samples
    return KERNEL.format(
        name=name, type=type, result=result, operands=", ".join(operands), failure=failure
    )


def results(ir, mcpu, points, image, sampler=Sampler(), dtype=np.float32, given=None):  # noqa: B008
    """Four dwords for each point."""
    given = given or (np.float32 if "float> %given" in ir else np.int32)
    io = np.zeros((len(points), 16), np.uint8)
    io.view(given)[:, : len(points[0])] = points
    sizes = {"global_size": (len(points),), "local_size": (len(points),)}
    wavesmith.run(wavesmith.compile(ir, mcpu, verify=True), "k", [io, image, sampler], **sizes)
    return io.view(dtype)


@pytest.mark.parametrize("mcpu", PROCESSORS)
def test_a_load_gives_zeros_outside_and_fills_in_channels(mcpu):
    found = results(kernel("load.2d", "xy"), mcpu, [(3, 1), (0, 2), (4, 0), (-1, 0)], Image(GRID))
    assert found[:2].tolist() == [[7, 0, 0, 1], [8, 0, 0, 1]]
    assert not found[2:, :3].any()


@pytest.mark.parametrize("mcpu", PROCESSORS)
def test_levels_and_layers_are_where_the_descriptor_says(mcpu):
    levels = [np.arange(2 * n * n, dtype=np.float32).reshape(2, n, n) + 100 * n for n in (4, 2, 1)]
    image = Image(levels[0], "2darray", mipmaps=levels[1:])
    ir = kernel("load.mip.2darray", "xxyz")
    assert results(ir, mcpu, [(3, 1, 0), (1, 1, 1), (0, 1, 2)], image)[:, 0].tolist() == [
        431,
        207,
        101,
    ]


@pytest.mark.parametrize(
    ("texel", "settings", "expected"),
    [
        (np.uint8([255, 51, 0, 102]), {"normalised": True}, [1, 0.2, 0, 0.4]),
        (np.uint8([255, 51, 0, 102]), {"normalised": True, "order": "BGRA"}, [0, 0.2, 1, 0.4]),
        (np.uint8([255, 188, 0, 51]), {"order": "sRGBA"}, [1, 0.5029, 0, 0.2]),
        (np.int16([-32768, 32767]), {"normalised": True}, [-1, 1, 0, 1]),
        (np.float16([0.25]), {"order": "luminance"}, [0.25, 0.25, 0.25, 1]),
        (np.float32([3]), {"order": "A"}, [0, 0, 0, 3]),
    ],
)
@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1030", "gfx1100"])
def test_formats(mcpu, texel, settings, expected):
    found = results(kernel("load.1d", "x"), mcpu, [(0,)], Image(texel[None], "1d", **settings))
    assert found[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("addressing", "expected"),
    [
        ("repeat", [6, 7, 4, 5]),
        ("mirrored_repeat", [5, 4, 7, 6]),
        ("clamp_to_edge", [4, 4, 7, 7]),
        ("clamp", [0, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("mcpu", ["gfx803", "gfx1201"])
def test_addressing(mcpu, addressing, expected):
    points = [((x + 0.5) / 4, 0.5) for x in (-2, -1, 4, 5)]
    found = results(
        kernel("sample.lz.2d", "xy"), mcpu, points, Image(GRID), Sampler(True, addressing)
    )
    assert found[:, 0].tolist() == expected


@pytest.mark.parametrize("mcpu", PROCESSORS)
def test_linear_filters_blend_texels_and_levels(mcpu):
    image = Image(np.pad(GRID, ((0, 1), (0, 0))), mipmaps=[np.full((2, 2), 100, np.float32)])
    sampler = Sampler(True, filter="linear", mip_filter="linear")
    points = [(1.75 / 4, 1 / 4, 0), (1.5 / 4, 0.5 / 4, 0.25), (0.5, 0.5, 9)]
    found = results(kernel("sample.l.2d", "xyz"), mcpu, points, image, sampler)
    assert found[:, 0].tolist() == [3.25, 25.75, 100]


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1100"])
def test_gather_and_comparison(mcpu):
    ir = kernel("gather4.lz.2d", "xy", first="i32 1")
    assert results(ir, mcpu, [(2, 1)], Image(GRID)).tolist() == [[5, 6, 2, 1]]
    sampler = Sampler(filter="linear", comparison="<")
    found = results(kernel("sample.c.lz.2d", "zxy"), mcpu, [(2, 1, 5.5)], Image(GRID), sampler)
    assert found[0, 0] == 0.25


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx810", "gfx900", "gfx1100", "gfx1201"])
def test_halves_for_data_and_for_addresses(mcpu):
    image = Image(np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    type, given = ("i32", np.int32) if "gfx8" in mcpu else ("i16", np.int16)
    ir = kernel("load.2d", "xy", "<3 x half>", type, "i32 13")
    found = results(ir, mcpu, [(2, 1)], image, dtype=np.float16, given=given)
    assert found[0, :3].tolist() == [20, 22, 23]


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1100"])
def test_the_status_of_a_fetch_follows_its_data(mcpu):
    ir = kernel("load.2d", "xy", "{float, i32}", first="i32 1", failure=1)
    assert results(ir, mcpu, [(3, 2)], Image(GRID))[0, :2].tolist() == [11, 0]


@pytest.mark.parametrize("mcpu", PROCESSORS)
def test_atomics_and_queries(mcpu):
    counts = np.zeros((3, 4), np.uint32)
    ir = kernel("atomic.add.2d", "xy", "i32", first="i32 %z")
    before = results(ir, mcpu, [(1, 2, 5), (1, 2, 5), (3, 0, 7)], Image(counts), dtype=np.int32)
    assert sorted(before[:, 0]) == [0, 0, 5]
    assert (counts[2, 1], counts[0, 3], counts.sum()) == (10, 7, 17)
    sizes = results(kernel("getresinfo.2d", "x"), mcpu, [(0,)], Image(GRID), dtype=np.int32)
    assert sizes[0, :2].tolist() == [4, 3]


def test_a_launch_file_has_images_and_samplers(tmp_path):
    np.save(tmp_path / "grid.npy", GRID)
    np.save(tmp_path / "io.npy", np.float32([2, 1, 0, 0]))
    (tmp_path / "k.ll").write_text(kernel("sample.lz.2d", "xy"))
    arguments = [{"file": "io.npy", "save": "out.npy"}, {"image": "grid.npy"}]
    arguments.append({"sampler": {"filter": "linear"}})
    launch = {"version": 1, "global_size": [1], "local_size": [1], "arguments": arguments}
    (tmp_path / "k.json").write_text(json.dumps(launch))
    assert (
        main.run(["run", *[str(tmp_path / n) for n in ("k.ll", "k.json")], "--mcpu=gfx1100"]) == 0
    )
    assert np.load(tmp_path / "out.npy")[0] == 3.5


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (Image(np.zeros((2, 2))), "texels of float64"),
        (Image(np.zeros((2, 2, 3), np.uint8)), "1, 2 or 4 channels"),
        (Image(GRID, "3d"), "takes 3 axes"),
        (Image(GRID, "round"), "kind must be one of"),
        (Image(GRID, mipmaps=[GRID]), "level 1"),
    ],
)
def test_a_bad_image_is_refused(image, message):
    with pytest.raises(wavesmith.Error, match=message):
        results(kernel("load.2d", "xy"), "gfx1100", [(0, 0)], image)


def test_a_processor_without_images_refuses_them():
    with pytest.raises(wavesmith.Error, match=r"11:1: .*gfx942, which has no image_load"):
        wavesmith.compile(kernel("load.2d", "xy"), "gfx942")


@pytest.mark.parametrize("mcpu", ["gfx900", "gfx1100"])
def test_opencl_arguments_are_described_and_made_up(mcpu):
    notes = "!kernel_arg_type !0 !kernel_arg_base_type !0 !kernel_arg_access_qual !1"
    ir = kernel("sample.lz.2d", "xy").replace("%s) {", f"%s) {notes} {{")
    ir += '!0 = !{!"float4*", !"image2d_t", !"sampler_t"} !1 = !{!"none", !"read_only", !"none"}'
    described = wavesmith.compile(ir, mcpu).kernels["k"].metadata[".args"]
    assert [each[".value_kind"] for each in described[1:3]] == ["image", "sampler"]
    assert wavesmith.check(ir, mcpu)
