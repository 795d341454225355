"""Clusters of work-groups: where a group is in its own, and their barrier.

Where there are clusters, what other processors give as a group's id is its cluster's. One more
input has fields of four bits: the group's place by axis, the last by axis, and the last in all.
"""

from wavesmith.abi.budget import ANY_CLUSTER, cluster_shape
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32, VOID
from wavesmith.ir.values import Value
from wavesmith.passes.legalise.context import Context, Handler
from wavesmith.passes.legalise.intrinsics.amdgpu import short_name
from wavesmith.passes.legalise.intrinsics.statements import statement
from wavesmith.target.features import Feature
from wavesmith.typed import Final

_WORK_GROUP: Final = -1
_CLUSTER: Final = -3


def _field(context: Context, number: int) -> Value:
    """Outside any cluster the input is not set, and every field counts as 0."""
    build, fields = context.build, context.input("cluster.place", 32)
    if not cluster_shape(context.function):
        fields = build.select(
            build.compare(op.EQ, context.input("cluster.number", 32), 0), 0, fields
        )
    return build.and_(build.lshr(fields, 4 * number), 15)


def _last(context: Context, axis: int) -> Value:
    shape = cluster_shape(context.function)
    if shape and shape != ANY_CLUSTER:
        return context.build.const(shape[axis] - 1)
    return _field(context, 3 + axis)


def _place(context: Context, axis: int) -> Value:
    is_alone = cluster_shape(context.function)[axis : axis + 1] == [1]
    return context.build.const(0) if is_alone else _field(context, axis)


def _join(context: Context, outer: Value, axis: int) -> Value:
    build = context.build
    return build.add(build.mul(outer, build.add(_last(context, axis), 1)), _place(context, axis))


def group_id(context: Context, axis: int) -> Value:
    return _join(context, context.input(f"workgroup.id.{'xyz'[axis]}", 32), axis)


def _lower_query(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    _require(context, source, Feature.CLUSTERS)
    name, shape = short_name(source).removeprefix("cluster."), cluster_shape(context.function)
    if name == "workgroup.flat.id":
        return [_join(context, _join(context, _place(context, 2), 1), 0)]
    if name == "workgroup.max.flat.id":
        if shape and shape != ANY_CLUSTER:
            return [context.build.const(shape[0] * shape[1] * shape[2] - 1)]
        return [_field(context, 6)]
    if name.startswith("id."):
        return [context.input(f"workgroup.{name}", 32)]
    return [(_last if ".max." in name else _place)(context, "xyz".index(name[-1]))]


def _require(context: Context, source: Value, feature: int) -> None:
    if not context.target.has(feature):
        raise context.unsupported(f"intrinsic {source.symbol} on {context.target.name}")


def _signal_and_ask(barrier: int) -> list[str]:
    """In a group of one wave the signal does nothing, so scc is set beforehand."""
    return ["s_cmp_eq_u32 0, 0", f"s_barrier_signal_isfirst {barrier}"]


def _lower_is_first(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    _require(context, source, Feature.SPLIT_BARRIERS)
    if args[0][0].imm != _WORK_GROUP & 0xFFFFFFFF:
        raise context.unsupported(f"{source.symbol} of any barrier but the work-group's")
    lines = [*_signal_and_ask(_WORK_GROUP), "s_wait_kmcnt 0", "s_cselect_b32 $0, 1, 0"]
    return [context.build.compare(op.NE, statement(context, lines, ["=s"], I32, []), 0)]


def _lower_barrier(context: Context, source: Value, args: list[list[Value]]) -> list[Value]:
    """Once a group's waves have met, the first of them signals for all."""
    _require(context, source, Feature.CLUSTERS)
    lines = [*_signal_and_ask(_WORK_GROUP), f"s_barrier_wait {_WORK_GROUP}", "s_wait_kmcnt 0"]
    lines += ["s_cbranch_scc0 1f", f"s_barrier_signal {_CLUSTER}", "1:"]
    statement(context, [*lines, f"s_barrier_wait {_CLUSTER}"], [], VOID, [])
    return []


_BY_AXIS: Final = ("id", "workgroup.id", "workgroup.max.id")
CLUSTERS: Final[dict[str, Handler]] = {
    **{f"cluster.{name}.{axis}": _lower_query for name in _BY_AXIS for axis in "xyz"},
    "cluster.workgroup.flat.id": _lower_query,
    "cluster.workgroup.max.flat.id": _lower_query,
    "s.barrier.signal.isfirst": _lower_is_first,
    "s.cluster.barrier": _lower_barrier,
}
