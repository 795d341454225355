"""The whole compiler, in order. `passes/contract.py` says what the fields mean."""

from wavesmith.abi.footprints import Footprints
from wavesmith.abi.limits import check_limits
from wavesmith.abi.needs import CallGraph
from wavesmith.analysis.uniformity import Uniformity
from wavesmith.ir.values import Module
from wavesmith.machine.liveness import Liveness
from wavesmith.options import Options
from wavesmith.passes.cfg.lcssa import form_lcssa
from wavesmith.passes.cfg.shape import shape_cfg
from wavesmith.passes.cfg.waterfall import add_waterfalls
from wavesmith.passes.cfg.whole_quads import form_whole_quads
from wavesmith.passes.combine.buffer_offsets import fold_buffer_offsets
from wavesmith.passes.combine.delay_scalars import delay_scalars
from wavesmith.passes.combine.merge_accesses import merge_accesses
from wavesmith.passes.combine.pack_conversions import pack_conversions
from wavesmith.passes.combine.pair_operations import pair_operations
from wavesmith.passes.combine.reduce_strength import reduce_strength
from wavesmith.passes.combine.scalar_bases import use_scalar_bases
from wavesmith.passes.combine.shuffles import simplify_shuffles
from wavesmith.passes.combine.sink import rematerialise, sink
from wavesmith.passes.combine.split_pairs import split_pairs
from wavesmith.passes.contract import Form, ModulePass, Pass, Pipeline, Retry
from wavesmith.passes.finish.expand.branches import relax_branches
from wavesmith.passes.finish.expand.copies import lower_copies
from wavesmith.passes.finish.expand.frame import lower_frame
from wavesmith.passes.finish.expand.high_vgprs import name_high_vgprs
from wavesmith.passes.finish.expand.indexing import expand_indexing
from wavesmith.passes.finish.expand.layout import lay_out
from wavesmith.passes.finish.expand.literals import fold_compare_literals
from wavesmith.passes.finish.polish.dual_issue import pair_instructions
from wavesmith.passes.finish.polish.exec_masks import tidy_exec_masks
from wavesmith.passes.finish.polish.hints import add_hints
from wavesmith.passes.finish.polish.peepholes import apply_peepholes
from wavesmith.passes.finish.polish.shorten import shorten
from wavesmith.passes.finish.protect.hazards import avoid_hazards
from wavesmith.passes.finish.protect.memory_model import apply_memory_model
from wavesmith.passes.finish.protect.replays import guard_replays
from wavesmith.passes.finish.protect.waits import insert_waits
from wavesmith.passes.finish.protect.workarounds import work_around_faults
from wavesmith.passes.flags import apply_flags
from wavesmith.passes.legalise.expand_loops import expand_loops
from wavesmith.passes.legalise.legalise import legalise
from wavesmith.passes.legalise.memory.lds import lay_out_lds
from wavesmith.passes.lower.module import lower_module
from wavesmith.passes.optimise.accumulate import accumulate_in_registers
from wavesmith.passes.optimise.allocas import normalise_allocas
from wavesmith.passes.optimise.ballots import fold_ballots
from wavesmith.passes.optimise.controls import fold_target_queries
from wavesmith.passes.optimise.fold import fold_constants
from wavesmith.passes.optimise.forward import forward_memory
from wavesmith.passes.optimise.infer_spaces import infer_address_spaces
from wavesmith.passes.optimise.inline import drop_unused_functions, inline_calls
from wavesmith.passes.optimise.invariant import mark_invariant_loads
from wavesmith.passes.optimise.lds_variables import note_lds_variables
from wavesmith.passes.optimise.licm import hoist_invariants
from wavesmith.passes.optimise.narrow_fences import narrow_fences
from wavesmith.passes.optimise.rotate import rotate_loops
from wavesmith.passes.optimise.share_slots import share_slots
from wavesmith.passes.optimise.simplify_cfg import simplify_cfg
from wavesmith.passes.optimise.sroa import promote_allocas, promote_arrays
from wavesmith.passes.optimise.unroll import unroll_loops
from wavesmith.passes.optimise.unroll_partly import unroll_partly
from wavesmith.passes.optimise.unroll_streams import unroll_streams
from wavesmith.passes.regalloc.agprs import use_agprs
from wavesmith.passes.regalloc.allocate import would_spill
from wavesmith.passes.regalloc.budgets import allocate, fit_tightly
from wavesmith.passes.regalloc.spill_everywhere import spill_everywhere
from wavesmith.passes.requests import settle_options
from wavesmith.passes.schedule.expansion import expand_prefetches
from wavesmith.passes.schedule.groups import follow_groups
from wavesmith.passes.schedule.pipelining import pipeline_loops
from wavesmith.passes.schedule.pressure import reduce_pressure
from wavesmith.passes.schedule.schedule import schedule
from wavesmith.passes.schedule.unpack import unpack_shadowed
from wavesmith.passes.select.lds_limit import lift_lds_limit
from wavesmith.passes.select.selector import select_instructions
from wavesmith.target.processors import Target

SOURCE, EXPANDED, LEGAL, SHAPED = Form.SOURCE, Form.EXPANDED, Form.LEGAL, Form.SHAPED
SELECTED, ASSIGNED, PHYSICAL, FINISHED = Form.SELECTED, Form.ASSIGNED, Form.PHYSICAL, Form.FINISHED
CLEAN_UP = ["fold-constants", "simplify-cfg"]

# fmt: off
PIPELINE = Pipeline(
    # Optimise.
    ModulePass("apply-flags", apply_flags, SOURCE, needs=[Options]),
    ModulePass("settle-target", settle_options, SOURCE, needs=[Options]),
    ModulePass("lower-module", lower_module, SOURCE, needs=[Options]),
    ModulePass("fold-target-queries", fold_target_queries, SOURCE, needs=[Options]),
    Pass("normalise-allocas", normalise_allocas, SOURCE),
    Pass("sroa", promote_allocas, SOURCE, optional=True),
    Pass("fold-constants", fold_constants, SOURCE, optional=True),
    Pass("simplify-cfg", simplify_cfg, SOURCE, optional=True, then=["fold-constants"]),
    ModulePass("inline", inline_calls, SOURCE, needs=[Options], then=["sroa", *CLEAN_UP]),
    Pass("fold-ballots", fold_ballots, SOURCE, needs=[Target], optional=True, then=CLEAN_UP),
    Pass("infer-address-spaces", infer_address_spaces, SOURCE, optional=True, then=CLEAN_UP),
    Pass("rotate-loops", rotate_loops, SOURCE, optional=True, then=CLEAN_UP),
    Pass("unroll-loops", unroll_loops, SOURCE, optional=True, then=CLEAN_UP, rounds=6),
    Pass("promote-allocas", promote_arrays, SOURCE, needs=[Options], optional=True,
         then=[*CLEAN_UP, "infer-address-spaces"]),
    Pass("share-slots", share_slots, SOURCE, optional=True, then=CLEAN_UP),
    Pass("forward-memory", forward_memory, SOURCE, optional=True, then=CLEAN_UP),
    Pass("licm", hoist_invariants, SOURCE, optional=True, then=CLEAN_UP),
    Pass("accumulate-in-registers", accumulate_in_registers, SOURCE, optional=True, then=CLEAN_UP),
    Pass("unroll-partly", unroll_partly, SOURCE, optional=True, then=CLEAN_UP),
    Pass("unroll-streams", unroll_streams, SOURCE, optional=True, then=CLEAN_UP),
    Pass("mark-invariant-loads", mark_invariant_loads, SOURCE, optional=True),
    Pass("narrow-fences", narrow_fences, SOURCE, optional=True),
    Pass("note-lds-variables", note_lds_variables, SOURCE, needs=[Module], optional=True),
    ModulePass("tidy", drop_unused_functions, SOURCE),
    # Legalise.
    ModulePass("lay-out-lds", lay_out_lds, SOURCE),
    Pass("check-limits", check_limits, SOURCE, needs=[Target]),
    Pass("expand-loops", expand_loops, SOURCE, EXPANDED, needs=[Target]),
    Pass("legalise", legalise, EXPANDED, LEGAL, needs=[Module, Options]),
    # Combine.
    Pass("shuffles", simplify_shuffles, LEGAL, needs=[Target], optional=True),
    Pass("reduce-strength", reduce_strength, LEGAL, optional=True),
    Pass("buffer-offsets", fold_buffer_offsets, LEGAL, needs=[Target], optional=True),
    Pass("merge-accesses", merge_accesses, LEGAL, needs=[Target]),
    Pass("pack-conversions", pack_conversions, LEGAL, needs=[Target], optional=True),
    Pass("split-pairs", split_pairs, LEGAL, needs=[Target], optional=True),
    Pass("pair", pair_operations, LEGAL, needs=[Target], optional=True),
    # Shape the CFG for divergence.
    Pass("shape", shape_cfg, LEGAL, SHAPED),
    Pass("whole-quads", form_whole_quads, SHAPED, needs=[Target]),
    Pass("lcssa", form_lcssa, SHAPED, needs=[Uniformity]),
    Pass("waterfall", add_waterfalls, SHAPED, needs=[Module, Uniformity, Target], then=["lcssa"]),
    Pass("scalar-bases", use_scalar_bases, SHAPED, needs=[Uniformity, Target], optional=True),
    Pass("sink", sink, SHAPED, needs=[Uniformity], keeps=[Uniformity], optional=True),
    Pass("delay-scalars", delay_scalars, SHAPED, needs=[Uniformity, Target], optional=True),
    # Select and schedule, and do so again if registers turn out to be short.
    Pass("rematerialise", rematerialise, SHAPED, needs=[Uniformity], optional=True,
         retry=Retry(after="use-agprs", when=would_spill)),
    Pass("select", select_instructions, SHAPED, SELECTED,
         needs=[CallGraph, Uniformity, Options, Footprints], keeps=[Uniformity]),
    Pass("lds-limit", lift_lds_limit, SELECTED, keeps=[Uniformity]),
    Pass("spill-everywhere", spill_everywhere, SELECTED, keeps=[Uniformity]),
    Pass("expand-prefetches", expand_prefetches, SELECTED, needs=[Liveness], keeps=[Uniformity],
         optional=True),
    Pass("follow-groups", follow_groups, SELECTED, needs=[Liveness], keeps=[Uniformity, Liveness],
         optional=True),
    Pass("reduce-pressure", reduce_pressure, SELECTED, needs=[Liveness],
         keeps=[Uniformity, Liveness], optional=True),
    Pass("use-agprs", use_agprs, SELECTED, needs=[Liveness], keeps=[Uniformity]),
    Pass("schedule", schedule, SELECTED, needs=[Liveness], keeps=[Liveness], optional=True),
    Pass("pipeline-loops", pipeline_loops, SELECTED, needs=[Liveness], optional=True,
         then=["schedule"]),
    Pass("unpack", unpack_shadowed, SELECTED, needs=[Liveness], optional=True),
    # Allocate registers.
    Pass("fit-tightly", fit_tightly, SELECTED, needs=[Liveness, Options], keeps=[Liveness]),
    Pass("allocate", allocate, SELECTED, ASSIGNED, needs=[Liveness, Module, Options]),
    # Finish: expand, polish and protect.
    Pass("indexing", expand_indexing, ASSIGNED),
    Pass("literals", fold_compare_literals, ASSIGNED),
    Pass("frame", lower_frame, ASSIGNED, PHYSICAL),
    Pass("copies", lower_copies, PHYSICAL),
    Pass("exec-masks", tidy_exec_masks, PHYSICAL),
    Pass("layout", lay_out, PHYSICAL),
    Pass("peepholes", apply_peepholes, PHYSICAL),
    Pass("shorten", shorten, PHYSICAL),
    Pass("workarounds", work_around_faults, PHYSICAL),
    Pass("memory-model", apply_memory_model, PHYSICAL),
    Pass("waits", insert_waits, PHYSICAL, FINISHED),
    Pass("dual-issue", pair_instructions, FINISHED),
    Pass("hazards", avoid_hazards, FINISHED),
    Pass("replays", guard_replays, FINISHED),
    Pass("high-vgprs", name_high_vgprs, FINISHED),
    Pass("hints", add_hints, FINISHED),
    Pass("branches", relax_branches, FINISHED),
)
# fmt: on

before = PIPELINE.before
before("settle-target", "inline", "inlining loses what the callees ask for")
before("settle-target", "lower-module", "hidden arguments lie where the version has them")
before("normalise-allocas", "sroa", "only private allocas of a fixed size are promoted")
before("simplify-cfg", "inline", "a callee is copied many times, and counts by its size")
before("inline", "infer-address-spaces", "a flat parameter has a space only in its caller")
before("rotate-loops", "unroll-loops", "only loops that test at the bottom are unrolled")
before("unroll-loops", "promote-allocas", "unrolling makes variable indices constant")
before("promote-allocas", "share-slots", "an alloca that is shared can no longer be promoted")
before("share-slots", "forward-memory", "from there on, accesses move past lifetime markers")
before("infer-address-spaces", "forward-memory", "flat accesses may alias any other")
before("licm", "accumulate-in-registers", "the address must be made outside the loop")
before("licm", "unroll-partly", "or each copy of the body would have the invariants")
before("inline", "mark-invariant-loads", "a kernel may be inlined into one that has written more")
before("inline", "narrow-fences", "it must see all that a kernel does between barriers")
before("note-lds-variables", "lay-out-lds", "addresses do not tell variables apart")
before("tidy", "lay-out-lds", "functions that nothing calls must take no LDS")
before("lay-out-lds", "check-limits", "a kernel's LDS is one of the limits")
before("reduce-strength", "merge-accesses", "it shows addresses to be a constant apart")
before("merge-accesses", "pack-conversions", "merged stores pack what they store")
before("split-pairs", "pair", "the parts may find better partners")
before("reduce-strength", "buffer-offsets", "it shows offsets to be a constant apart")
before("merge-accesses", "pair", "operands that are side by side make pairing pay")
before("whole-quads", "lcssa", "a kill is another way out of a loop")
before("lcssa", "waterfall", "a value that leaves a loop is divergent only as its copy")
before("sink", "delay-scalars", "a scalar can go no further down than its vector users")
before("spill-everywhere", "expand-prefetches", "live sets cost blocks times values until then")
before("expand-prefetches", "reduce-pressure", "which would put a prefetch off, to save registers")
before("follow-groups", "reduce-pressure", "a group takes instructions in the program's order")
before("reduce-pressure", "use-agprs", "a better order may make AGPRs needless")
before("reduce-pressure", "schedule", "it shows which occupancy is in reach")
before("schedule", "pipeline-loops", "only the order shows the gap, and what could fill it")
before("pipeline-loops", "unpack", "only the order tells what is in a shadow")
before("schedule", "allocate", "a better order may make spilling needless")
before("frame", "copies", "calls and spills expand into parallel copies")
before("copies", "exec-masks", "it must know which edges have no moves")
before("copies", "layout", "a block is empty only once its phis have become moves")
before("shorten", "dual-issue", "only the short forms can be paired")
before("waits", "dual-issue", "pairing must not make a wait any earlier")
before("dual-issue", "hazards", "pairing changes the distances between instructions")
before("memory-model", "waits", "its fences say which counters to drain")
before("waits", "hazards", "a wait counts towards the wait states of a hazard")
before("hazards", "replays", "a remedy may write a register")
before("dual-issue", "high-vgprs", "nothing may move past a change of mode")
before("high-vgprs", "hints", "a clause cannot start with a change of mode")
before("hazards", "hints", "a hint states a distance in instructions")
before("hints", "branches", "a branch's reach depends on the size of all that it passes")
