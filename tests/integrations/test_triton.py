from importlib import import_module
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import wavesmith

pytestmark = pytest.mark.extras


@pytest.fixture
def kernels():
    return import_module("triton_kernels")


def vectors():
    return np.ones(500, np.float32), np.arange(500, dtype=np.float32)


def ahead_of_time(kernels, mcpu="gfx942", **options):
    import triton
    from triton.backends.compiler import GPUTarget

    types = {"y": "*fp32", "x": "*fp32", "a": "fp32", "n": "i32", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(kernels.saxpy, types, {"BLOCK": 256})
    return triton.compile(source, GPUTarget("hip", mcpu, 32 if "gfx11" in mcpu else 64), options)


def test_an_ahead_of_time_compile_is_ours_and_runs(ours, kernels):
    kernel = ahead_of_time(kernels)
    code = wavesmith.compile(kernel.asm["llir"], "gfx942", fp_contract="fast")
    assert (kernel.name, kernel.asm["hsaco"]) == ("saxpy", code.elf)
    assert kernel.asm["amdgcn"] == code.assembly
    y, x = vectors()
    assert ours.launch(kernel, (2,), y, x, 2, 500).waves == 8
    assert ours.launch(kernel, (0,), y, x, 2, 500, 256).waves == 0
    np.testing.assert_array_equal(y, 2 * x + 1)


def test_attributes_cannot_take_the_wave_size_from_triton(ours, kernels):
    pytest.importorskip("triton", "3.9", "older ones lack these options")
    code = wavesmith.load(ahead_of_time(kernels, "gfx1100", wgp_cu_mode="cu").asm["hsaco"])
    assert code.kernels["saxpy"].descriptor["workgroup_processor_mode"] == 0
    with pytest.raises(wavesmith.Error, match="the wave size is 64"):
        ahead_of_time(kernels, "gfx1100", llvm_fn_attrs="target-features=+wavefrontsize64")


def test_tritons_caches_tell_the_back_ends_and_their_options_apart(ours, kernels):
    def binary():
        y, x = vectors()
        ours.launch(kernels.saxpy, (2,), y, x, 2.0, 500, BLOCK=256, mcpu="gfx1100")
        np.testing.assert_array_equal(y, 2 * x + 1)
        return ours.compile_for(kernels.saxpy, y, x, 2.0, 500, BLOCK=256, mcpu="gfx1100").kernel

    first = binary()
    ours.enable(opt_level=0)
    unoptimised = binary()
    ours.disable()
    llvms = binary()
    ours.enable()
    assert binary() == first
    assert len({first, unoptimised, llvms}) == 3


@pytest.mark.parametrize("fuse", [False, True])
def test_fusion_is_tritons_choice(ours, kernels, fuse):
    a = 1 + 2**-13
    y, x = np.full(1, -1 - 2**-12, np.float32), np.full(1, a, np.float32)
    ours.launch(ahead_of_time(kernels, enable_fp_fusion=fuse), (1,), y, x, a, 1)
    assert y[0] == (2**-26 if fuse else 0)


def test_a_hook_that_was_there_still_runs_and_may_change_the_assembly(ours, kernels, monkeypatch):
    from triton import knobs

    def hook(backend=None, stages=None, *_):
        if stages is None:
            return "longer", "longer"
        make = stages["amdgcn"]
        stages["amdgcn"] = lambda *given: make(*given).replace("s_endpgm", "s_nop 7\ns_endpgm")
        return None

    ours.disable()
    monkeypatch.setattr(knobs.runtime, "add_stages_inspection_hook", hook)
    ours.enable()
    assert "s_nop 7" in wavesmith.load(ahead_of_time(kernels).kernel).assembly
    ours.disable()
    assert knobs.runtime.add_stages_inspection_hook is hook


def test_views_tuples_and_narrow_scalars(ours, kernels):
    source, out = np.arange(200, dtype=np.float32).reshape(20, 10), np.empty((3, 8), np.float32)
    view = source[2:18:2, 4:7].T
    ours.launch(kernels.copy_rows, (1, 3), out, view, (1, np.int32(20)), 0.5, mcpu="gfx90a")
    np.testing.assert_array_equal(out, view / 2)
    with pytest.raises(wavesmith.Error, match="strides"):
        ours.launch(kernels.copy_rows, (1, 3), out, view[::-1], (1, 20), 0.5, mcpu="gfx90a")


def test_each_kind_of_fp8_is_its_own_type(ours, kernels):
    for name in ("float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e5m2"):
        source, out = np.arange(8).astype(getattr(ml_dtypes, name)), np.empty(8, np.float32)
        ours.launch(kernels.copy_rows, (1, 1), out, source, (8, 1), 1.0, mcpu="gfx942")
        np.testing.assert_array_equal(out, np.arange(8))


@pytest.mark.parametrize("mcpu", ["gfx1201", "gfx1250"])
def test_tensor_descriptors(ours, kernels, mcpu):
    from triton.tools.tensor_descriptor import TensorDescriptor

    source, out = np.arange(40, dtype=np.float32).reshape(5, 8), np.empty((4, 4), np.float32)
    both = [TensorDescriptor.from_tensor(ours.DeviceArray(a), [4, 4]) for a in (source, out)]
    ours.launch(kernels.move_tile, (1,), *both, mcpu=mcpu)
    np.testing.assert_array_equal(out, np.pad(source[2:, 4:], ((0, 1), (0, 0))))


def test_the_autotuner_takes_the_fewest_modelled_cycles(ours, kernels):
    y, x = vectors()
    ours.launch(kernels.tuned, lambda meta: (512 // meta["BLOCK"],), y, x, 2.0, 500, mcpu="gfx942")
    assert kernels.tuned.best_config.kwargs == {"BLOCK": 512}
    np.testing.assert_array_equal(y, 2 * x + 1)


def test_printing_and_assertions(ours, kernels, capsys):
    x, options = np.arange(64, dtype=np.int32), {"mcpu": "gfx1100", "num_warps": 1, "debug": True}
    report = ours.launch(kernels.talk, (2,), x, 65, **options)
    lines = [f"pid ({n // 32}, 0, 0) idx ({n % 32:2}) half: {n / 2:f}" for n in range(64)]
    assert sorted(report.output.splitlines()) == sorted(lines)
    assert capsys.readouterr().out == report.output
    with pytest.raises(wavesmith.Fault, match=r"(?s)trapped.*it printed: .*too large"):
        ours.launch(kernels.talk, (2,), x, 63, **options)


@pytest.mark.parametrize(
    ("mcpu", "load"), [("gfx950", "ds.read.tr16"), ("gfx1250", "ds.load.tr16")]
)
def test_a_pipelined_matrix_multiply(ours, mcpu, load):
    from benchmarks.kernels.trial import Trial
    from benchmarks.kernels.triton_dots import matmul

    trial = Trial(mcpu)
    matmul(np.float16, trial, num_stages=3)  # it raises if the result is not NumPy's
    assert load in trial.modules[0]


def test_an_error_points_into_the_ir_that_triton_kept(ours, kernels):
    with pytest.raises(wavesmith.Error, match="v_nonsense") as caught:
        ours.compile_for(kernels.bad_assembly, np.zeros(1, np.int32), mcpu="gfx942")
    assert "v_nonsense" in Path(caught.value.file).read_text().splitlines()[caught.value.line - 1]


def test_mistakes(ours, kernels):
    kernel, (y, x) = ahead_of_time(kernels), vectors()
    for message, mistake in {
        "no option 'fp_contract'": lambda: ours.enable(fp_contract="off"),
        "name the processor": lambda: ours.launch(kernels.saxpy, (1,), y, x, 2.0, 5, 256),
        "a @triton.jit function": lambda: ours.launch(print, (1,), mcpu="gfx942"),
        "compiled for hip gfx942": lambda: ours.launch(kernel, (1,), y, x, 2, 5, mcpu="gfx90a"),
        r"takes 4 arguments \(y, x, a, n\), not 2": lambda: ours.launch(kernel, (1,), y, x),
        r"'n'\) has type i32, and cannot be 0.5": lambda: ours.launch(kernel, (1,), y, x, 2, 0.5),
        "cannot be 4294967296": lambda: ours.launch(kernel, (1,), y, x, 2, 2**32),
        "the grid must be": lambda: ours.launch(kernel, 4, y, x, 2, 5),
        "outside argument 1": lambda: ours.launch(kernel, (2,), y, x[:400], 2, 500),
    }.items():
        with pytest.raises(wavesmith.Error, match=message):
            mistake()


def test_the_compiler_is_told_of_shared_memory(ours, kernels, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    right, told = wavesmith.api.compile, []

    def spy(ir, **options):
        told.append(options["dynamic_lds"])
        return right(ir, **options)

    monkeypatch.setattr(wavesmith.api, "compile", spy)
    x = np.ones(256, np.float32)
    shared = [
        ours.compile_for(kernels.total, x, x, mcpu="gfx942", num_warps=waves).metadata.shared
        for waves in (2, 4)
    ]
    assert told == shared
    assert 0 < shared[0] < shared[1]
