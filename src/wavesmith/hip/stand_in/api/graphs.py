"""Graphs, captured or built. One is launched as its nodes, one after the other."""

from collections.abc import Callable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.api.copies import copying, filling, flat, sides_3d
from wavesmith.hip.stand_in.api.launches import in_blocks, launching
from wavesmith.hip.stand_in.api.modules import function
from wavesmith.hip.stand_in.api.streams import calling
from wavesmith.hip.stand_in.calls import Dim3, Extent, Pitched, exported
from wavesmith.hip.stand_in.client import Refusal, require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.queues import Graph, Node, Object, Operation, Stream


@dataclass(eq=False)
class Executable(Object):
    operations: dict[Node, Operation]  # in an order that may be run


@exported("hipStreamBeginCapture")
def _begin_capture(hip: Device, stream: Stream) -> None:
    require(stream is not hip.queues.null, Status.STREAM_CAPTURE_UNSUPPORTED)
    require(not stream.is_captured, Status.ILLEGAL_STATE)
    stream.capture = Graph(origin=stream)


@exported("hipStreamEndCapture")
def _end_capture(hip: Device, stream: Stream, out: int) -> None:
    require(stream.is_captured, Status.ILLEGAL_STATE)
    graph = stream.capture
    assert graph
    require(graph.origin is stream, Status.STREAM_CAPTURE_UNMATCHED)
    graph.origin = None
    hip.client.put(out, "P", hip.remember(graph).handle)


@exported("hipStreamGetCaptureInfo")
def _capture_info(hip: Device, stream: Stream, status: int, number: int) -> None:
    hip.client.put(status, "i", stream.is_captured)
    if number and stream.capture:
        hip.client.put(number, "Q", stream.capture.handle)


@exported("hipGraphCreate")
def _create(hip: Device, out: int) -> None:
    hip.client.put(out, "P", hip.remember(Graph()).handle)


@exported("hipGraphDestroy")
def _destroy(hip: Device, graph: Graph) -> None:
    for each in (graph, *graph.nodes):
        hip.objects.pop(each.handle, None)


@exported("hipGraphGetNodes")
def _get_nodes(hip: Device, graph: Graph, out: int, count: int) -> None:
    nodes = graph.nodes[: hip.client.get(count, "N")[0]] if out else graph.nodes
    if out:
        hip.client.put(out, f"{len(nodes)}P", *[hip.remember(each).handle for each in nodes])
    hip.client.put(count, "N", len(nodes))


def _nodes(hip: Device, address: int, count: int) -> list[Node]:
    require(count <= len(hip.objects))
    handles = hip.client.get(address, f"{count}P") if count else ()
    return [hip.find(Node, each, Status.INVALID_VALUE) for each in handles]


@exported("hipGraphAddDependencies")
def _add_dependencies(hip: Device, graph: Graph, earlier: int, later: int, count: int) -> None:
    for first, second in zip(_nodes(hip, earlier, count), _nodes(hip, later, count), strict=True):
        second.dependencies.append(first)


def _add(hip: Device, out: int, graph: Graph, earlier: list[Node], operation: Operation) -> None:
    graph.nodes.append(hip.remember(Node(operation, earlier)))
    hip.client.put(out, "P", graph.nodes[-1].handle)


@exported("hipGraphAddEmptyNode")
def _add_empty(hip: Device, out: int, graph: Graph, earlier: int, count: int) -> None:
    _add(hip, out, graph, _nodes(hip, earlier, count), lambda: None)


@exported("hipGraphAddMemcpyNode1D")
def _add_copy(
    hip: Device, out: int, graph: Graph, earlier: int, count: int, to: int, source: int, size: int
) -> None:
    work, _ = copying(hip, flat(to, size), flat(source, size), Extent(size, 1, 1))
    _add(hip, out, graph, _nodes(hip, earlier, count), hip.operation(work))


def _export_node(kind: str, made: Callable[[Device, int], Operation]) -> None:
    """`made` takes the address of the node's parameters."""

    @exported(f"hipGraphAdd{kind}Node")
    def add(hip: Device, out: int, graph: Graph, earlier: int, count: int, parameters: int) -> None:
        _add(hip, out, graph, _nodes(hip, earlier, count), made(hip, parameters))

    @exported(f"hipGraph{kind}NodeSetParams")
    def change(hip: Device, node: Node, parameters: int) -> None:
        node.operation = made(hip, parameters)

    @exported(f"hipGraphExec{kind}NodeSetParams")
    def change_in(hip: Device, executable: Executable, node: Node, parameters: int) -> None:
        require(node in executable.operations)
        executable.operations[node] = made(hip, parameters)


def _kernel_node(hip: Device, parameters: int) -> Operation:
    fields = hip.client.get(parameters, "3IPP3IPI")
    block, (extra, kernel), grid, (pointers, lds) = fields[:3], fields[3:5], fields[5:8], fields[8:]
    shape = in_blocks(Dim3(*grid), Dim3(*block), lds)
    return launching(hip, function(hip, kernel), shape, pointers, extra)


def _fill_node(hip: Device, parameters: int) -> Operation:
    to, unit, height, pitch, value, count = hip.client.get(parameters, "PINNIN")
    require(unit in (1, 2, 4))
    width = count * unit
    rows = Pitched(to, pitch if height > 1 else width, width, height)
    return hip.operation(filling(hip, rows, Extent(width, height, 1), value, unit))


def _host_node(hip: Device, parameters: int) -> Operation:
    address, data = hip.client.get(parameters, "PP")
    return calling(hip, address, lambda: (data, 0, 0))


_export_node("Kernel", _kernel_node)
_export_node("Memset", _fill_node)
_export_node("Host", _host_node)
_export_node("Memcpy", lambda hip, at: hip.operation(copying(hip, *sides_3d(hip, at)[:3])[0]))


@exported("hipGraphInstantiate hipGraphInstantiateWithFlags")
def _instantiate(hip: Device, out: int, graph: Graph) -> None:
    try:
        order = TopologicalSorter({node: node.dependencies for node in graph.nodes}).static_order()
        executable = Executable({node: node.operation for node in order})
    except CycleError:
        raise Refusal(Status.INVALID_VALUE) from None
    hip.client.put(out, "P", hip.remember(executable).handle)


@exported("hipGraphLaunch")
def _launch(hip: Device, executable: Executable, stream: Stream) -> None:
    for operation in executable.operations.values():
        hip.queues.enqueue(stream, operation)


@exported("hipGraphUpload")
def _upload(hip: Device, executable: Executable, stream: Stream) -> None:
    """It is ready as it is."""


@exported("hipGraphExecDestroy")
def _destroy_executable(hip: Device, executable: Executable) -> None:
    del hip.objects[executable.handle]
