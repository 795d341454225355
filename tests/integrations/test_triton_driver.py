import gc
import sys
from importlib import import_module

import numpy as np
import pytest

import wavesmith

pytestmark = pytest.mark.extras


@pytest.fixture
def emulate():
    started = []

    def start(mcpu="gfx942", **options):
        started.append(wavesmith.integrations.triton.emulate(mcpu, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def kernels():
    return import_module("triton_driver_kernels")


@pytest.fixture
def torch():
    return import_module("torch")


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float8_e4m3fnuz", "float8_e5m2", "int8"])
def test_the_usual_launch_on_tensors(emulate, kernels, torch, name):
    emulate()
    source, result = (torch.arange(64) % 7).to(getattr(torch, name)), torch.zeros(64)
    kernel = kernels.add_one[(2,)](source, result, 32)
    assert result.tolist() == [n % 7 + 1 for n in range(64)]
    assert kernel.kernel == wavesmith.compile(kernel.asm["llir"], "gfx942", fp_contract="fast").elf


def test_queries_follow_the_processor_and_closing_undoes_all(emulate, kernels, torch):
    from triton import knobs
    from triton.runtime import driver

    x = np.zeros(32, np.float32)
    for mcpu, lanes, units, capability in (
        ("gfx90a", 64, 110, (9, 0)),
        ("gfx1100", 32, 48, (11, 0)),
    ):
        device = emulate(mcpu, cuda=True)
        assert driver.active.get_current_target().warp_size == lanes
        assert driver.active.utils.get_device_properties(0)["multiprocessor_count"] == units
        assert torch.cuda.get_device_properties(0).gcnArchName == mcpu
        assert torch.cuda.get_device_capability() == capability
        assert kernels.add_one[(1,)](x, x, 32).metadata.target.arch == mcpu
    device.close()
    assert (x == 2).all() and driver._active is None
    assert not torch.cuda.is_available() and not torch.version.hip
    assert knobs.runtime.add_stages_inspection_hook is None


@pytest.mark.parametrize("as_array", [False, True])
def test_a_view_is_specialised_by_its_true_alignment(emulate, kernels, torch, as_array):
    emulate(check=True)
    for start, wide in ((4, True), (1, False)):
        whole = torch.zeros(1030)
        x = (whole.numpy() if as_array else whole)[start : start + 1024]
        assert ("load_dwordx4 v" in kernels.add_one[(1,)](x, x, 1024).asm["amdgcn"]) == wide
        assert whole.nonzero().ravel().tolist() == list(range(start, start + 1024))


def test_a_tensor_reaches_its_storage_and_no_further(emulate, kernels, torch):
    emulate()
    whole, result = torch.arange(5.0, 9.0), torch.zeros(1)
    kernels.previous[(1,)](whole[2:], result)
    assert result.item() == 6
    with pytest.raises(wavesmith.Fault, match=r"triton_driver_kernels.py:13.*'source'"):
        kernels.previous[(1,)](whole, result)


@pytest.mark.parametrize("as_array", [False, True])
def test_tables_of_pointers(emulate, kernels, torch, as_array):
    device = emulate(check=True)
    rows = [np.full(16, n, "f4") if as_array else torch.full((16,), n * 1.0) for n in (3, 4)]
    table = torch.tensor([row.ctypes.data if as_array else row.data_ptr() for row in rows])
    tables, result = torch.tensor([table.data_ptr()]), torch.zeros(2, 16)
    kernels.through_tables[(2,)](tables, result, 16)
    assert result.tolist() == [[3] * 16, [4] * 16]
    assert [check.verdict.value for _, check in device.checks] == ["agrees"]
    table[1] = 1 << 46
    with pytest.raises(wavesmith.Fault, match="is in no buffer"):
        kernels.through_tables[(2,)](tables, result, 16)


def test_an_address_that_one_kernel_stores_serves_the_next(emulate, kernels, torch):
    emulate()
    source, table, result = torch.tensor([1.0, 9.0])[1:], torch.zeros(1, dtype=int), torch.zeros(1)
    kernels.address_of[(1,)](source, table)
    assert table.item() == source.data_ptr()
    kernels.by_number[(1,)](table.item(), result)
    assert result.item() == 9


def test_a_race_is_a_fault_only_if_races_are_looked_for(emulate, kernels):
    emulate()
    kernels.racy[(4,)](np.zeros(1, "i4"))
    emulate(find_races=True)
    with pytest.raises(wavesmith.Fault, match="'total'"):
        kernels.racy[(4,)](np.zeros(1, "i4"))


def test_check_catches_wrong_code_in_a_launch(emulate, kernels, monkeypatch):
    from triton import knobs

    def spoil(backend=None, stages=None, *_):
        if stages is None:
            return "spoilt", "spoilt"
        make = stages["amdgcn"]
        stages["amdgcn"] = lambda *given: make(*given).replace("v_add_f32", "v_sub_f32")
        return None

    x = np.ones(32, "f4")
    device = emulate(check="once")
    for _ in range(2):
        kernels.add_one[(1,)](x, x, 32)
    assert (device.launches, len(device.checks)) == (2, 1)
    device.close()
    monkeypatch.setattr(knobs.runtime, "add_stages_inspection_hook", spoil)
    with (
        emulate(check=True),
        pytest.raises(wavesmith.Error, match=r"differs: element 0 .*'result'"),
    ):
        kernels.add_one[(1,)](x, x, 32)


def test_do_bench_gives_modelled_time_in_a_few_runs(emulate, kernels):
    import triton

    device, x = emulate(), np.zeros(4096, "f4")
    time = triton.testing.do_bench(lambda: kernels.add_one[(8,)](x, x, 512))
    assert time == pytest.approx(device.report.cycles / 1e6, rel=1e-3)
    assert device.launches < 10
    assert triton.testing.do_bench_cudagraph(
        lambda: kernels.add_one[(8,)](x, x, 512)
    ) == pytest.approx(time, rel=1e-3)


@pytest.mark.parametrize(("configs", "best"), [(0, 512), (1, 16), (2, 32)])
def test_autotuning_may_stop_early(emulate, kernels, configs, best):
    emulate(configs=configs)
    x, fill = np.zeros(512, "i4"), kernels.tuned()
    fill[(1,)](x)
    assert fill.best_config.kwargs == {"SIZE": best} and (x == 7).all()


def test_cuda_tensors_are_copies_and_say_where_they_are(emulate, kernels, torch):
    emulate(cuda=True)
    array = np.zeros(32, "f4")
    host = torch.from_numpy(array)
    for moved in (host.cuda(), host.to("cuda"), host.to(0), host.to(torch.ones(1, device="cuda"))):
        kernels.add_one[(1,)](moved, moved, 32)
        assert moved.is_cuda and (moved * 2).device == torch.device("cuda:0")
        back = moved.cpu()
        back += 1
        assert not back.is_cuda and (moved == 1).all()
    assert not array.any() and not (host + 1).is_cuda
    assert torch.nn.Linear(2, 2).to("cuda").half().weight.is_cuda
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda


def test_backward_operators_autocast_and_generators_on_cuda(emulate, torch):
    emulate(cuda=True, memory=1 << 20)

    @torch.library.custom_op("driver_test::twice", mutates_args=(), device_types="cuda")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * torch.full((), 2, device="cuda")

    twice.register_autograd(lambda _, gradient: gradient + torch.ones(1, device="cuda"))
    x = torch.ones(2, 2, device="cuda", requires_grad=True)
    twice(x).sum().backward()
    assert x.grad.is_cuda and (x.grad == 2).all()
    torch.utils.checkpoint.checkpoint(torch.sin, x, use_reentrant=False).sum().backward()
    with torch.autocast("cuda"):
        assert (x @ x).dtype == torch.float16
    halves = torch.full((1, 2), 256, dtype=torch.half, device="cuda")
    assert torch.mm(halves, halves.T, out_dtype=torch.float32).item() == 2 * 256 * 256
    assert torch.histc(torch.tensor([0, 1, 1], device="cuda"), 2, 0, 1).tolist() == [1, 2]
    draws = [
        torch.rand(2, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) for _ in "ab"
    ]
    assert torch.equal(*draws)
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 20, device="cuda")


def test_a_graph_changes_nothing_until_it_is_replayed(emulate, kernels, torch):
    emulate(cuda=True)
    x, graph = torch.zeros(32, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernels.add_one[(1,)](x, x, 32)
        x.mul_(3)
        y = x[:2] + 1
        assert torch.cuda.is_current_stream_capturing()
    assert not x.any() and not torch.cuda.is_current_stream_capturing()
    graph.replay()
    graph.replay()
    assert (x == 12).all() and y.tolist() == [13, 13]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("cuda", [False, True])
def test_torch_compile_runs_its_kernels_on_the_emulator(emulate, torch, cuda):
    def function(x):
        return torch.softmax(x * (2 if x.is_cuda else 3) + torch.arange(50, device=x.device), -1)

    device = emulate("gfx1100" if cuda else "gfx942", cuda=cuda, configs=1)
    torch.compiler.reset()
    x = torch.linspace(-9, 9, 200, device="cuda" if cuda else "cpu").reshape(4, 50).cos()
    torch.testing.assert_close(torch.compile(function, fullgraph=True)(x), function(x))
    assert device.launches == 1


def test_mistakes(emulate, kernels, torch):
    emulate()
    for message, mistake in {
        "gfx9999": lambda: emulate("gfx9999"),
        "check must be": lambda: emulate(check="twice"),
        "configs must be": lambda: emulate(configs=-1),
        "device 'meta'": lambda: kernels.racy[(1,)](torch.zeros(1, device="meta")),
        "the grid must be": lambda: kernels.racy[(1.5,)](torch.zeros(1)),
    }.items():
        with pytest.raises(wavesmith.Error, match=message):
            mistake()


def test_an_array_that_many_hold_is_looked_at_once():
    array = np.zeros(4)
    table = (array,) * 30
    holders = [[table] for _ in range(30)]
    gc.collect()  # which stops tracking the tuple
    buffers = import_module("wavesmith.integrations.triton.buffers")
    found = buffers.reachable_from([], [array.ctypes.data])
    assert [each.owner is holders[0][0][0] for each in found] == [True]


def test_a_search_for_arrays_keeps_nothing_alive():
    array = np.zeros(4)
    buffers = import_module("wavesmith.integrations.triton.buffers")
    buffers.reachable_from([], [array.ctypes.data])
    before = sys.getrefcount(array)
    buffers.reachable_from([], [array.ctypes.data])
    assert sys.getrefcount(array) == before
