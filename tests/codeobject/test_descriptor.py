import random
import subprocess

import pytest

from wavesmith.assembler.assemble import assemble_object
from wavesmith.codeobject import descriptor, occupancy
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.errors import Error
from wavesmith.target.descriptor_fields import fields_of
from wavesmith.target.processors import get_target

PROCESSORS = "gfx600 gfx704 gfx802 gfx803 gfx900 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1201"
PROCESSORS += " gfx1250"


def random_settings(target, seed):
    generator = random.Random(seed)
    settings = {
        name: generator.getrandbits(field.width) for name, field in fields_of(target).items()
    }
    for name in ("user_sgpr_count", "reserve_xnack_mask", "wavefront_size32", "shared_vgpr_count"):
        settings.pop(name, None)
    settings |= {"next_free_vgpr": generator.randint(1, 256), "kernarg_size": 4096}
    settings["next_free_sgpr"] = generator.randint(0, 90)
    if target.processor.generation == 6:  # llvm-mc makes room for its missing flat_scratch
        settings["next_free_sgpr"] = settings["next_free_sgpr"] // 8 * 8 + 1
    if "accum_offset" in settings:
        settings["accum_offset"] = (settings["next_free_vgpr"] + 3) // 4 * 4
    if "user_sgpr_kernarg_preload_length" in settings:
        settings["user_sgpr_kernarg_preload_length"] = 1
    return settings


def test_bits_of_a_plain_kernel():
    target = get_target("gfx942")
    settings = {
        "group_segment_fixed_size": 0x100,
        "kernarg_size": 24,
        "user_sgpr_kernarg_segment_ptr": 1,
        "next_free_vgpr": 17,
        "next_free_sgpr": 11,
        "accum_offset": 20,
    }
    data = descriptor.encode_descriptor(descriptor.complete(settings, target), target)
    words = list(memoryview(data).cast("I"))
    assert words == [0x100, 0, 24, *[0] * 8, 4, 0xAC0082, 0x84, 8, 0]


@pytest.mark.parametrize("processor", PROCESSORS.split())
def test_decoding_gives_settings_that_encode_the_same(processor):
    target = get_target(processor)
    for seed in range(40):
        settings = descriptor.complete(random_settings(target, seed), target)
        if seed % 2 and processor != "gfx802":
            settings["next_free_sgpr"] = min(target.addressable_sgprs, 100 + seed % 4) - 4 * (
                target.processor.generation < 8
            )
        data = descriptor.encode_descriptor(settings, target)
        decoded = descriptor.decode_descriptor(data, target)
        assert descriptor.encode_descriptor(descriptor.complete(decoded, target), target) == data
        assert decoded["next_free_vgpr"] >= settings["next_free_vgpr"]
        assert decoded["next_free_sgpr"] >= settings["next_free_sgpr"]


@pytest.mark.llvm
@pytest.mark.parametrize("processor", PROCESSORS.split())
def test_every_field_is_where_llvm_puts_it(processor):
    target = get_target(processor)
    fields, text = fields_of(target), ".rodata\n"
    for seed in range(12):
        settings = random_settings(target, seed)
        lines = [f"{fields[name].directive} {value}" for name, value in settings.items()]
        text += "\n".join([f".amdhsa_kernel k{seed}", *lines, ".end_amdhsa_kernel\n"])
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={processor}", "-filetype=obj"]
    theirs = read_elf(subprocess.check_output(command, input=text.encode(), timeout=60))
    ours = assemble_object(text, "k.s", target, ())
    assert ours.sections[1].data == theirs.sections[1].data
    assert ours.flags == theirs.flags


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"next_free_vgpr": 513}, "but gfx942 has 512"),
        ({"next_free_sgpr": 103}, "at most 102"),
        ({"accum_offset": 12}, "within the VGPRs"),
        ({"wavefront_size32": 1}, "gfx942 has no .amdhsa_wavefront_size32"),
        ({"ieee_mode": 2}, "takes 0 to 1"),
        ({"user_sgpr_count": 1, "user_sgpr_dispatch_ptr": 1}, "2 user SGPRs are enabled"),
        ({"user_sgpr_kernarg_preload_length": 3, "kernarg_size": 8}, "reach past"),
    ],
)
def test_impossible_settings_are_refused(change, message):
    settings = {"next_free_vgpr": 8, "next_free_sgpr": 8, "accum_offset": 8} | change
    with pytest.raises(Error, match=message):
        descriptor.complete(settings, get_target("gfx942"))


@pytest.mark.parametrize(
    ("processor", "vgprs", "sgprs", "lds_bytes", "waves"),
    [
        ("gfx900", 24, 80, 0, 10),
        ("gfx900", 25, 80, 0, 9),
        ("gfx900", 24, 96, 0, 8),
        ("gfx942", 64, 16, 0, 8),
        ("gfx942", 129, 16, 0, 3),
        ("gfx942", 8, 16, 32768, 2),
        ("gfx1030", 65, 106, 0, 12),
        ("gfx1100", 96, 106, 0, 16),
        ("gfx1100", 97, 106, 0, 12),
        ("gfx1100", 8, 16, 65536, 4),
    ],
)
def test_occupancy(processor, vgprs, sgprs, lds_bytes, waves):
    assert occupancy.occupancy(get_target(processor), vgprs, sgprs, lds_bytes, 256) == waves


@pytest.mark.parametrize("processor", PROCESSORS.split())
def test_a_budget_is_the_most_that_keeps_the_occupancy(processor):
    target = get_target(processor)
    for waves in range(1, target.max_waves + 1):
        vgprs = occupancy.vgpr_budget(target, waves)
        assert occupancy.occupancy(target, vgprs) >= waves
        if vgprs < occupancy.vgpr_budget(target, 1):
            assert occupancy.occupancy(target, vgprs + 1) < waves
        if processor != "gfx802":  # its kernels all claim 96 SGPRs
            extra = occupancy.extra_sgprs(target, True, False, target.may_replay)
            sgprs = occupancy.sgpr_budget(target, waves) + extra
            assert occupancy.occupancy(target, 1, sgprs) >= waves
