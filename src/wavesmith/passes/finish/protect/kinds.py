"""The words of the hazard table: the kinds that an instruction is of, and its registers' roles.

Sets of kinds and sets of registers are both integers, with a bit for each.
"""

from wavesmith.abi.convention import ALL_AGPRS, ALL_VGPRS
from wavesmith.machine.code import Operand, Operation
from wavesmith.machine.places import register_set, span
from wavesmith.passes.finish import counters
from wavesmith.passes.finish.build import any_overlap, field_of_mode, is_declared
from wavesmith.passes.finish.counters import Counters
from wavesmith.target.hazards import DEPENDENCE_FIELDS, MOST_TENSORS
from wavesmith.target.instructions import Flag, Form, Variant
from wavesmith.target.registers import EXEC, EXECZ, M0, NULL, SCRATCH_BASE, VCC, VCCZ, VGPR0
from wavesmith.typed import Final

_BY_FLAG: Final = {
    "salu": Flag.SALU,
    "valu": Flag.VALU,
    "smem": Flag.SMEM,
    "lds": Flag.LDS,
    "vmem": Flag.VMEM,
    "buffer": Flag.BUFFER,
    "segment": Flag.BUFFER | Flag.GLOBAL | Flag.SCRATCH | Flag.IMAGE,
    "image": Flag.IMAGE,
    "export": Flag.EXPORT,
    "lds_direct": Flag.LDS_DIRECT,
    "branch": Flag.BRANCH,
    "trans": Flag.TRANSCENDENTAL,
    "matrix": Flag.MATRIX,
    "dot": Flag.DOT,
    "double": Flag.DOUBLE,
    "tensor": Flag.TENSOR,
    "copy": Flag.ASYNCHRONOUS,
}
# Those that rows of the instruction tables declare, and those that are worked out here.
DECLARED: Final = (
    "setreg getreg rfe sets_vskip div_fmas lane_access lane_read permlane late_m0 acc_read "
    "acc_write fma_f64 denorm_mode v_nop shifted_result byte_result takes_mask leaves call s_nop "
    "wait message invalidates xdl sgemm dgemm float_atomic"
)
_DERIVED: Final = (
    "any dpp scalar_buffer scalar_work no_store no_result keeps_sources wide_store sgpr_offset "
    "to_lds packed_high scalar_result two_vgprs sets_exec all_done scalars_done stores_done "
    "nsa long_nsa sparse any_format scratch_base few_tensors"
)
_NAMES: Final = [*_BY_FLAG, *DECLARED.split(), *_DERIVED.split(), *DEPENDENCE_FIELDS]
KINDS: Final = {name: 1 << index for index, name in enumerate(_NAMES)}

_SCALAR_RESULT: Final = KINDS["scalar_result"]
_TWO_VGPRS: Final = KINDS["two_vgprs"]
_PACKED_HIGH: Final = KINDS["packed_high"]
_WAIT: Final = KINDS["wait"]
_SETREG: Final = KINDS["setreg"]
_VSKIP_BIT: Final = 28
_DPP_VARIANTS: Final = (Variant.DPP, Variant.DPP8, Variant.E64_DPP, Variant.E64_DPP8)
_WHOLE_DWORD: Final = 6  # as SDWA's dst_sel
_FORM_KINDS: Final[dict[Form, int]] = {}


def kinds_of(operation: Operation, waits: Counters) -> int:
    form = operation.form
    if form is None:
        return 0
    kinds = _FORM_KINDS.get(form, 0)
    if not kinds:
        kinds = _FORM_KINDS[form] = _form_kinds(form)
    flags = operation.flags
    if flags & Flag.VALU:
        return _vector_kinds(operation, kinds)
    if not flags & Flag.SALU:
        return kinds | _memory_kinds(operation, form)
    if kinds & _WAIT:
        return kinds | _wait_kinds(operation, waits)
    if kinds & _SETREG and field_of_mode(operation) >> _VSKIP_BIT & 1:
        kinds |= KINDS["sets_vskip"]
    for source in operation.sources:
        if source.size and source.place & ~1 == SCRATCH_BASE:
            kinds |= KINDS["scratch_base"]
    writes_exec = flags & Flag.WRITES_EXEC or register_set(operation.results) & _EXEC
    return kinds | KINDS["sets_exec"] if writes_exec else kinds


def _form_kinds(form: Form) -> int:
    flags = form.instruction.flags
    names = [kind for kind, bits in _BY_FLAG.items() if flags & bits]
    names += ["any", *form.instruction.hazard_kinds]
    facts = {
        "dpp": form.variant in _DPP_VARIANTS,
        "to_lds": form.loads_to_lds,
        "late_m0": form.loads_to_lds or (flags & Flag.VMEM and flags & Flag.READS_M0),
        "scalar_buffer": any(each.name == "sbase" and each.type.dwords == 4 for each in form.slots),
        "scalar_work": flags & Flag.SALU and form.encoding != "sopp" and "wait" not in names,
        "nsa": form.address_count > 1,
        "long_nsa": form.address_count > 5,
        "sparse": flags & Flag.MATRIX and form.slots[0].tied,
        "any_format": flags & Flag.MATRIX and form.slots[1].variable,
        "no_store": not flags & Flag.STORES,
        "no_result": form.result_count == 0,
        "packed_high": "op_sel_hi" in form.modifiers and form.modifiers["op_sel_hi"].default & 1,
    }
    names += [kind for kind, holds in facts.items() if holds]
    return sum({KINDS[kind] for kind in names})


def _vector_kinds(operation: Operation, kinds: int) -> int:
    for result in operation.results:
        if result.place < VGPR0:
            kinds |= _SCALAR_RESULT
    vgprs = 0
    for source in operation.sources:
        if source.place >= VGPR0:
            vgprs += source.size
        elif source.size and source.place & ~1 == SCRATCH_BASE:
            kinds |= KINDS["scratch_base"]
    if vgprs > 1:
        kinds |= _TWO_VGPRS
    modifiers = operation.modifiers
    if modifiers:
        if "op_sel_hi" in modifiers:
            kinds = kinds | _PACKED_HIGH if modifiers["op_sel_hi"] & 1 else kinds & ~_PACKED_HIGH
        result_bits = 12 if kinds & KINDS["byte_result"] else 8
        is_part = modifiers.get("dst_sel", _WHOLE_DWORD) != _WHOLE_DWORD
        if is_part or modifiers.get("op_sel", 0) & result_bits:
            kinds |= KINDS["shifted_result"]
    return kinds


def _memory_kinds(operation: Operation, form: Form) -> int:
    kinds = 0 if any_overlap(operation.results, operation.sources) else KINDS["keeps_sources"]
    if operation.modifiers.get("gds", 0):
        kinds |= KINDS["late_m0"]
    if operation.flags & Flag.VMEM and form.instruction.flags & Flag.STORES:
        data = operand_named(operation, "vdata")
        offset = operand_named(operation, "soffset") if operation.flags & Flag.BUFFER else None
        if data is not None and data.size > 2 and not operation.flags & Flag.IMAGE:
            kinds |= KINDS["wide_store"]
        if offset is not None and offset.size:
            kinds |= KINDS["sgpr_offset"]
    return kinds


def _wait_kinds(operation: Operation, waits: Counters) -> int:
    if operation.name == "s_waitcnt_depctr":
        value = operation.sources[0].place
        return sum([KINDS[name] for name, bits in DEPENDENCE_FIELDS.items() if value & bits == 0])
    wait = waits.read(operation)
    kinds = KINDS["stores_done"] if wait[counters.STORE] == 0 else 0
    if wait[counters.TENSOR] <= MOST_TENSORS:
        kinds |= KINDS["few_tensors"]
    if wait[counters.LDS] == 0:
        kinds |= KINDS["scalars_done"]
        if wait[counters.LOAD] == 0 and wait[counters.EXPORT] == 0:
            kinds |= KINDS["all_done"]
    return kinds


def operand_named(operation: Operation, name: str) -> Operand | None:
    form = operation.form
    index = -1 if form is None else form.slot_index(name)
    if form is None or index < 0:
        return None
    first = form.result_count
    return operation.results[index] if index < first else operation.sources[index - first]


_EXEC: Final = span(EXEC, 2)
_SCALARS: Final = span(0, NULL) | _EXEC
FILES: Final = {
    "": _SCALARS | ALL_VGPRS | ALL_AGPRS,
    "scalar": _SCALARS,
    "numbered": span(0, M0) & ~span(VCC, 2),
    "vcc": span(VCC, 2),
    "m0": span(M0, 1),
    "s102": span(102, 2),
    "exec": _EXEC,
    "vector": ALL_VGPRS | ALL_AGPRS,
    "vgpr": ALL_VGPRS,
}
_EVEN_SGPRS: Final = span(0, M0) // 3

# Roles.
NO_ROLE: Final = 0
WRITES: Final = 1
READS: Final = 2
USES: Final = 3  # what it reads, with the `exec` that it runs under
TOUCHES: Final = 4  # what it reads or writes
FACTORS: Final = 5  # of a matrix or dot product: all sources but the addend
ADDEND: Final = 6
DATA: Final = 7  # of a store
LANE: Final = 8  # of v_readlane and v_writelane
LANE_MASK: Final = 9  # a carry in, or a select's condition
READ_PAIRS: Final = 10  # the aligned SGPR pairs of which it reads a half
READS_STATUS: Final = 11  # vcc for vccz, and exec for execz
REWRITES: Final = 12  # what it writes of those pairs that it reads
ROLES: Final = (
    "", "writes", "reads", "uses", "touches", "factors", "addend", "data", "lane", "lane_mask",
    "read_pairs", "reads_status", "rewrites",
)  # fmt: skip


def registers_in(operation: Operation, role: int) -> int:
    flags = operation.flags
    sources = operation.sources
    if role == WRITES:
        written = register_set(operation.results)
        if flags & (Flag.WRITES_EXEC | Flag.WRITES_M0):
            written |= _EXEC if flags & Flag.WRITES_EXEC else 1 << M0
        return written
    if role == READS:
        read = register_set(sources)
        return read | 1 << M0 if flags & Flag.READS_M0 else read
    if role == USES:
        under_exec = flags & (Flag.READS_EXEC | Flag.VALU | Flag.VMEM | Flag.LDS)
        return registers_in(operation, READS) | (_EXEC if under_exec else 0)
    if role == TOUCHES:
        return register_set(sources) | register_set(operation.results)
    if role == READ_PAIRS:
        read = register_set(sources)
        return ((read | read >> 1) & _EVEN_SGPRS) * 3
    if role == REWRITES:
        return registers_in(operation, READ_PAIRS) & register_set(operation.results)
    if role == READS_STATUS:
        places = [source.place for source in sources]
        return (FILES["vcc"] if VCCZ in places else 0) | (_EXEC if EXECZ in places else 0)
    return register_set(_operands_in(operation, role))


def _operands_in(operation: Operation, role: int) -> list[Operand]:
    sources = operation.sources
    addend = 2 if len(sources) == 5 else len(sources) - 1  # two scales may come after it
    if role == FACTORS:
        return sources[:addend] + sources[addend + 1 :]
    if role == ADDEND:
        return sources[addend : addend + 1]
    if role == LANE:
        return sources[1:2]
    if role == DATA:
        data = operand_named(operation, "vdata")
        return [] if data is None else [data]
    if operation.flags & Flag.READS_VCC:
        return sources[-1:]
    return sources[2:3] if is_declared(operation, "takes_mask") else []
