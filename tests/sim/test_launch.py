"""`wavesmith.run` and `wavesmith run`: arguments, grids and the launch file."""

import json

import numpy as np
import pytest

import wavesmith
from wavesmith import Error, Local
from wavesmith.cli.main import run as command

# Each work-item writes eight dwords: its ids, the scalar argument, and the address of the Local.
SOURCE = """
.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl ids
.p2align 8
.type ids,@function
ids:
  s_load_dwordx8 s[8:15], s[0:1], 0
  s_waitcnt lgkmcnt(0)
  v_mad_u32_u24 v10, s2, 4, v0
  v_mad_u32_u24 v11, s3, 2, v1
  v_mad_u32_u24 v10, v11, 6, v10
  v_lshlrev_b32 v10, 5, v10
  v_mov_b32 v2, s2
  v_mov_b32 v3, s3
  v_mov_b32 v4, s10
  v_mov_b32 v5, s11
  v_mov_b32 v6, s12
  v_mov_b32 v7, s14
  global_store_dwordx4 v10, v[0:3], s[8:9]
  global_store_dwordx4 v10, v[4:7], s[8:9] offset:16
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel ids
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_system_sgpr_workgroup_id_y 1
  .amdhsa_system_vgpr_workitem_id 1
  .amdhsa_group_segment_fixed_size 20
  .amdhsa_next_free_vgpr 12
  .amdhsa_next_free_sgpr 16
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: ids, .symbol: ids.kd, .kernarg_segment_size: 28, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 20, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 16, .vgpr_count: 12, .max_flat_workgroup_size: 64, .args: [
       {.name: out, .offset: 0, .size: 8, .value_kind: global_buffer},
       {.offset: 8, .size: 4, .value_kind: by_value},
       {.offset: 12, .size: 4, .value_kind: dynamic_shared_pointer, .pointee_align: 8},
       {.offset: 16, .size: 8, .value_kind: hidden_global_offset_y},
       {.offset: 24, .size: 4, .value_kind: hidden_block_count_x}]}
.end_amdgpu_metadata
"""
EXPECTED = [[[x % 4, y % 2, x // 4, y // 2, 7, 24, 9, 1] for x in range(6)] for y in range(3)]


@pytest.fixture(scope="module")
def code():
    return wavesmith.assemble(SOURCE)


def launch(code, kernel="ids", **changes):
    out = np.zeros((3, 6, 8), np.uint32)
    arguments = dict(enumerate([out, np.uint32(7), Local(4)]))
    arguments |= changes.pop("replace", {})
    options = {"global_size": (6, 3), "local_size": (4, 2), "global_offset": (0, 9)} | changes
    wavesmith.run(code, kernel, list(arguments.values()), **options)
    return out


def test_a_grid_with_partial_work_groups(code):
    assert launch(code).tolist() == EXPECTED


@pytest.mark.parametrize("value", [b"\7\0\0\0", (np.uint8(7), np.uint16(0))])
def test_other_ways_to_pass_a_value(code, value):
    assert launch(code, replace={1: value}).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": "other"}, "no kernel 'other'; the code object has: ids"),
        ({"replace": {3: np.uint32(0)}}, "takes 3 arguments, not 4"),
        ({"replace": {0: np.uint64(0)}}, r"an array as argument 0 \('out'\), not uint64"),
        ({"replace": {0: np.zeros((8, 99))[:, 1:]}}, "C-contiguous"),
        ({"replace": {0: np.frombuffer(bytes(999), np.uint8)}}, "read-only"),
        ({"replace": {0: None}}, "address 0x0 is in no buffer"),
        ({"replace": {1: 7}}, "takes 4 bytes .* as argument 1, not int"),
        ({"replace": {1: np.float64(7)}}, "not float64 of 8 bytes"),
        ({"replace": {2: np.uint32(0)}}, "takes a Local"),
        ({"replace": {2: Local(-1)}}, "number of bytes"),
        ({"step_limit": -1}, "step_limit must be"),
        ({"dynamic_lds": 65536}, "bytes of LDS"),
        ({"local_size": (16, 8)}, "allows 64 work-items"),
        ({"local_size": (4,)}, "local_size has 1 entries"),
        ({"global_size": (0, 3)}, "from 1 to"),
        ({"global_size": 6}, "one to three integers"),
    ],
)
def test_a_launch_that_does_not_fit(code, changes, message):
    with pytest.raises(Error, match=message):
        launch(code, **changes)


LAUNCH = {
    "version": 1,
    "global_size": [6, 3],
    "local_size": [4, 2],
    "global_offset": [0, 9],
    "arguments": [
        {"file": "in.npy", "save": "out.npy"},
        {"value": 7, "type": "uint32"},
        {"local": 4},
    ],
}


@pytest.fixture
def run_file(tmp_path, code):
    np.save(tmp_path / "in.npy", np.zeros((3, 6, 8), ">u4", order="F"))
    (tmp_path / "ids.hsaco").write_bytes(code.elf)
    (tmp_path / "ids.s").write_text(SOURCE)

    def run(text, *flags, kernel="ids.hsaco"):
        (tmp_path / "launch.json").write_text(text)
        return command(["run", str(tmp_path / kernel), str(tmp_path / "launch.json"), *flags])

    return run


def test_the_command_saves_buffers(run_file, tmp_path, capsys):
    assert run_file("\ufeff" + json.dumps(LAUNCH, indent="\t").replace("\n", "\r\n")) == 0
    assert np.load(tmp_path / "out.npy").tolist() == EXPECTED
    assert "ids: 4 waves, 60 instructions" in capsys.readouterr().out


def test_the_command_takes_source_and_traces(run_file, capsys):
    assert run_file(json.dumps(LAUNCH), "--mcpu=gfx900", "--json", "--trace", kernel="ids.s") == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["instructions"] == 60
    assert "v4=[7 7 7 7]" in output.err


def with_first(argument):
    return json.dumps(LAUNCH | {"arguments": [argument, *LAUNCH["arguments"][1:]]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1,\n oops}', "launch.json:2:2: error: this is not JSON"),
        ("[" * 100_000, "not a launch file"),
        (json.dumps(LAUNCH | {"version": 2}), '"version": 1'),
        (json.dumps(LAUNCH | {"globalsize": 1}), 'cannot have "globalsize"'),
        (with_first(3), "argument 0 must be null, or an object"),
        (with_first({"file": "missing.npy"}), "No such file"),
        (with_first({"file": "ids.s"}), 'bad "file" of argument 0'),
        (with_first({"zeros": 4}), 'needs "type"'),
        (with_first({"zeros": -4, "type": "int8"}), 'bad "zeros"'),
        (with_first({"value": 300, "type": "int8"}), 'bad "value"'),
        (with_first({"value": 1.5, "type": "int8"}), "cannot be 1.5"),
        (with_first({"zeros": 4, "type": "int8", "save": "out.npy"}), "is outside argument 0"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_bad_launch_file_gives_one_message_and_no_output(
    run_file, tmp_path, capsys, text, message
):
    assert run_file(text) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.npy").exists()
