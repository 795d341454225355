"""Clusters of work-groups: their ids, their metadata and their barrier."""

import numpy as np
import pytest
from both_compilers import COMPILERS, ours

import wavesmith

MCPU = "gfx1250"
GROUPS = (4, 6, 2)
QUERIES = [
    *[
        f"{query}.{axis}"
        for query in ("workgroup.id", "cluster.id", "cluster.workgroup.id")
        for axis in "xyz"
    ],
    *[f"cluster.workgroup.max.id.{axis}" for axis in "xyz"],
    "cluster.workgroup.flat.id",
    "cluster.workgroup.max.flat.id",
]


def kernel(body, dims):
    attribute = f'"amdgpu-cluster-dims"="{dims}"' if dims else ""
    return (
        f"define amdgpu_kernel void @k(ptr addrspace(1) %out) {attribute} {{\n{body}\nret void }}"
    )


def asking(dims):
    """Each work-group writes the answers to its own row."""
    lines = [f"%q{n} = call i32 @llvm.amdgcn.{query}()" for n, query in enumerate(QUERIES)]
    row = f"[{GROUPS[1]} x [{GROUPS[0]} x [16 x i32]]], ptr addrspace(1) %out"
    for n in range(len(QUERIES)):
        lines += [f"%p{n} = getelementptr {row}, i32 %q2, i32 %q1, i32 %q0, i32 {n}"]
        lines += [f"store i32 %q{n}, ptr addrspace(1) %p{n}"]
    return kernel("\n".join(lines), dims)


def answers(shape):
    ids = np.indices(GROUPS[::-1]).reshape(3, -1)[::-1].T
    places = ids % shape
    flat = places[:, 0] + shape[0] * (places[:, 1] + shape[1] * places[:, 2])
    last = np.broadcast_to(np.subtract(shape, 1), ids.shape)
    return np.c_[ids, ids // shape, places, last, flat, np.full(len(ids), np.prod(shape) - 1)]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(("dims", "shape"), [("2,3,2", (2, 3, 2)), ("4,1,1", (4, 1, 1))])
def test_ids(compiler, dims, shape):
    out = np.zeros((np.prod(GROUPS), 16), np.uint32)
    wavesmith.run(compiler(asking(dims), MCPU), "k", [out], GROUPS, (1, 1, 1))
    assert (out[:, : len(QUERIES)] == answers(shape)).all()


@pytest.mark.parametrize("dims", ["", "0,0,0"])
def test_a_launch_without_clusters(dims):
    out = np.zeros((np.prod(GROUPS), 16), np.uint32)
    wavesmith.run(ours(asking(dims), MCPU), "k", [out], GROUPS, (1, 1, 1))
    assert (out[:, : len(QUERIES)] == answers((1, 1, 1))).all()


MEETING = """%group = call i32 @llvm.amdgcn.workgroup.id.x()
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %other = xor i32 %group, 1
  %back = sub i32 63, %id
  %own = getelementptr [2 x [64 x i32]], ptr addrspace(1) %out, i32 %group, i32 0, i32 %id
  %theirs = getelementptr [2 x [64 x i32]], ptr addrspace(1) %out, i32 %other, i32 0, i32 %back
  %result = getelementptr [64 x i32], ptr addrspace(1) %own, i32 1
  %mark = add i32 %group, 1
  store i32 %mark, ptr addrspace(1) %own
  fence syncscope("cluster") release
  call void @llvm.amdgcn.s.cluster.barrier()
  fence syncscope("cluster") acquire
  %seen = load i32, ptr addrspace(1) %theirs
  store i32 %seen, ptr addrspace(1) %result"""


@pytest.mark.parametrize("compiler", COMPILERS)
def test_groups_meet_at_their_barrier(compiler):
    out = np.zeros((4, 2, 64), np.uint32)
    wavesmith.run(compiler(kernel(MEETING, "2,1,1"), MCPU), "k", [out], (256,), (64,))
    assert (out[:, 1].T == [2, 1, 4, 3]).all()


def test_a_launch_has_whole_clusters():
    code = ours(kernel("", "2,1,1"), MCPU)
    assert ".cluster_dims" in code.assembly
    with pytest.raises(wavesmith.Error, match="whole number of clusters"):
        wavesmith.run(code, "k", [np.zeros(1)], (3,), (1,))


@pytest.mark.parametrize("dims", ["2,2", "4,4,2", "1,0,1"])
def test_a_shape_that_cannot_be(dims):
    with pytest.raises(wavesmith.Error, match="three sizes"):
        wavesmith.compile(kernel("", dims), MCPU)
