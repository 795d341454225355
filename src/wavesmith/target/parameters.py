"""The numbers that differ between processors, one row each. `features.py` has the yes-or-no facts.

`since(gfx6=10, gfx90a=8)` is 10 from GFX6 on, and 8 from gfx90a on, in the catalog's order.
"""

from wavesmith.target.catalog import Processor
from wavesmith.target.features import Feature
from wavesmith.target.registers import AGPR_COUNT, LOW_VGPRS, VGPR_COUNT


class Parameters:
    """The part of a `Target` that only its processor and its wave size decide."""

    def __init__(self, processor: Processor, wave_size: int) -> None:
        since = processor.since

        # SGPRs. From GFX10 on, every wave has all of them, and they never limit occupancy.
        self.addressable_sgprs = since(gfx6=104, gfx8=102, gfx10=106)  # the numbered ones
        self.wave_sgprs = since(gfx6=104, gfx8=108, gfx10=108)  # with vcc and the like on top
        self.flat_scratch_sgprs = since(gfx6=4, gfx8=6, gfx10=0)  # on top, to reach that pair
        self.xnack_mask_sgprs = since(gfx6=0, gfx8=4, gfx10=0)  # likewise
        self.max_user_sgprs = since(gfx6=16, gfx12_5=32)  # that a wave can start with
        self.total_sgprs = since(gfx6=512, gfx8=800, gfx10=5120)  # of a SIMD
        self.sgpr_granule = since(gfx6=8, gfx8=16, gfx10=128)
        if processor.has(Feature.SGPR_INIT_BUG):
            self.wave_sgprs = 96

        # Vector registers, for each lane. A wave32 has twice as many as a wave64.
        self.addressable_vgprs = VGPR_COUNT if processor.has(Feature.HIGH_VGPRS) else LOW_VGPRS
        self.addressable_agprs = AGPR_COUNT if processor.has(Feature.AGPRS) else 0
        self.wave_vgprs = self.addressable_vgprs
        if processor.has(Feature.UNIFIED_VGPR_FILE):
            self.wave_vgprs += AGPR_COUNT
        total, granule = since(gfx6=256, gfx90a=512), since(gfx6=4, gfx90a=8, gfx10=4, gfx10_3=8)
        if processor.has(Feature.LARGE_VGPR_FILE):
            total, granule = 768, 12
        self.total_vgprs = total * 64 // wave_size  # of a SIMD
        self.vgpr_granule = granule * 64 // wave_size

        # The largest product. HIP counts a work-group processor, of two compute units, as one.
        self.compute_units = processor.compute_units
        self.multiprocessors = self.compute_units // (2 if processor.has(Feature.WGP_MODE) else 1)

        # A compute unit.
        self.simds = since(gfx6=4, gfx10=2, gfx12_5=4)
        self.max_waves = since(gfx6=10, gfx90a=8, gfx10=20, gfx10_3=16)  # on each SIMD
        # The most that a group may have.
        self.lds_bytes = since(gfx6=32, gfx7=64, gfx950=160, gfx10=64, gfx12_5=320) << 10
        self.lds_granule = since(gfx6=256, gfx7=512, gfx950=1280, gfx10=512, gfx12_5=2048)
        self.scratch_granule = since(gfx6=1024, gfx11=256)  # of a wave's share, in bytes
        granules = (1 << since(gfx6=13, gfx11=15, gfx12=18)) - 1
        self.max_scratch_bytes = granules * self.scratch_granule // wave_size  # for a work-item
        self.instruction_line_bytes = since(gfx6=64, gfx11=128)
        self.prefetched_lines = since(gfx6=0, gfx90a=16, gfx10=3)  # past the end of the code
        self.code_end = since(gfx6=0xBF800000, gfx10=0xBF9F0000)  # fills them: s_nop, s_code_end

        # Instructions.
        self.constant_bus_limit = 2 if processor.has(Feature.TWO_CONSTANT_BUS_READS) else 1
        self.max_nop_states = since(gfx6=8, gfx9=16)  # the wait states of one s_nop
        self.max_message = since(gfx6=0xF, gfx11=0xFF)  # the bits of s_sendmsg that number it
        self.max_buffer_offset = since(gfx6=0xFFF, gfx12=0x7FFFFF)
        self.image_row_bytes = since(gfx6=64, gfx9=256, gfx12=128)  # a linear row is a multiple
        # The most operands of an image's address that are safe: GFX10.1 has faults with more.
        self.max_nsa_operands = since(gfx6=1, gfx10=5, gfx10_3=12)
        self.permute_lanes = since(gfx6=64, gfx10=32, gfx12=64)  # how far ds_permute reaches
        # The format and range check in the last dword of a scratch buffer's descriptor.
        self.scratch_format = since(gfx6=0x8F000, gfx8=0x80000, gfx9=0, gfx10=0x31016000)
        # The wait states that `lint` asks for after s_setreg, and after a store of wide data.
        self.setreg_states = since(gfx6=1, gfx8=2, gfx10=0)
        self.store_data_states = since(gfx6=0, gfx7=1, gfx9_4=2, gfx10=0)
