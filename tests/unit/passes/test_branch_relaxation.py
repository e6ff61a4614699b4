"""Branch relaxation: out-of-range offsets, and the gfx1010 bug with offset 0x3f."""

import random
import struct

import pytest
from llvm_tools import assemble_text_section
from mc_tools import encode_function, encode_instruction

from irlower.emit.asm_printer import format_module
from irlower.emit.elf import build_object_file
from irlower.errors import InternalError, UnsupportedError
from irlower.mir.function import Block, Function
from irlower.mir.mc_lowering import get_instruction_size
from irlower.mir.operands import FIRST_VGPR, get_physical
from irlower.passes.branch_relaxation import relax_branches
from irlower.target.subtarget import make_target

BRANCH_RANGE = 1 << 15  # dwords


def build_function(gpu, *blocks):
    """Each of `blocks` is a padding size in dwords, then (opcode, target block index) pairs."""
    function = Function("main", make_target(gpu))
    function.info.sgpr_count = 7
    function.blocks = [Block(f"b{i}") for i in range(len(blocks) + 1)]
    v0 = get_physical(FIRST_VGPR, 2)
    for block, (dword_count, *branches) in zip(function.blocks, blocks, strict=False):
        block.insts = [function.create_instruction("v_mov_b32", [v0], [v0], -1, "") for _ in range(dword_count // 2)]
        block.insts += [function.create_instruction("s_sleep", [], [], -1, "") for _ in range(dword_count % 2)]
        for name, block_index in branches:
            block.insts.append(function.create_instruction(name, [], [], -1, ""))
            block.insts[-1].target = function.blocks[block_index]
    function.blocks[-1].insts = [function.create_instruction("s_endpgm", [], [], -1, "")]
    function.compute_linear_cfg()
    return function


def get_opcode_names(function):
    return [inst.op.name for block in function.blocks for inst in block.insts]


def decode_successors(function):
    """Map each original block and SCC/EXEC state to the successor that the encoded offsets select."""
    code = encode_function(function)
    inst_by_address, block_by_address, address = {}, {}, 0
    for block in function.blocks:
        if block.name:
            block_by_address[address] = block.name
        for inst in block.insts:
            inst_by_address[address] = inst
            address += get_instruction_size(inst, function)

    def get_next_address(address, true_conditions):
        inst = inst_by_address[address]
        if inst.op.name == "s_getpc_b64":
            low, high = struct.unpack_from("<I4xi", code, address + 8)
            return address + 4 + low + (high << 32)
        if inst.op.name == "s_branch" or inst.op.name.removeprefix("s_cbranch_") in true_conditions:
            return address + 4 + 4 * struct.unpack_from("<h", code, address)[0]
        return address + get_instruction_size(inst, function)

    successors = {}
    for start, name in list(block_by_address.items())[:-1]:
        for true_conditions in [(scc, exec) for scc in ("scc0", "scc1") for exec in ("execz", "execnz")]:
            address = get_next_address(start, true_conditions)
            while address not in block_by_address:
                address = get_next_address(address, true_conditions)
            successors[name, true_conditions] = block_by_address[address]
    return successors


def get_expected_successors(blocks):
    successors = {}
    for block_index, (_, *branches) in enumerate(blocks):
        for true_conditions in [(scc, exec) for scc in ("scc0", "scc1") for exec in ("execz", "execnz")]:
            taken = [
                target_index for name, target_index in branches if name == "s_branch" or name[10:] in true_conditions
            ]
            successors[f"b{block_index}", true_conditions] = f"b{taken[0] if taken else block_index + 1}"
    return successors


@pytest.mark.parametrize(("dword_count", "long_branch_count"), [(BRANCH_RANGE - 1, 0), (BRANCH_RANGE, 1)])
def test_forward_branch_range(dword_count, long_branch_count):
    function = build_function("gfx1100", (0, ("s_cbranch_scc0", 2)), (dword_count,))
    relax_branches(function)
    assert get_opcode_names(function).count("s_setpc_b64") == long_branch_count
    assert function.info.sgpr_count == (10 if long_branch_count else 7)


@pytest.mark.parametrize(("dword_count", "long_branch_count"), [(BRANCH_RANGE - 1, 0), (BRANCH_RANGE, 1)])
def test_backward_branch_range(dword_count, long_branch_count):
    function = build_function("gfx1100", (dword_count, ("s_cbranch_scc0", 0)))
    relax_branches(function)
    assert get_opcode_names(function).count("s_setpc_b64") == long_branch_count


def test_encoder_rejects_out_of_range_branch():
    function = build_function("gfx1100", (0, ("s_branch", 2)), (BRANCH_RANGE,))
    with pytest.raises(InternalError, match="32768 does not fit"):
        encode_instruction(function.blocks[0].insts[0], function)


@pytest.mark.parametrize("gpu", ["gfx600", "gfx1010", "gfx1200"])
def test_relaxed_branches_keep_targets_and_assemble(gpu):
    blocks = [
        (1, ("s_cbranch_execz", 4), ("s_branch", 3)),
        (1, ("s_cbranch_scc1", 3), ("s_branch", 0)),
        (BRANCH_RANGE,),
        (1, ("s_cbranch_scc0", 4), ("s_cbranch_execnz", 1)),
    ]
    function = build_function(gpu, *blocks)
    relax_branches(function)
    assert get_opcode_names(function).count("s_setpc_b64") == 4
    assert decode_successors(function) == get_expected_successors(blocks)
    assert assemble_text_section(format_module([function], []), gpu) == encode_function(function)
    assert b".rel.text" not in build_object_file([function], [])


def test_relaxation_iterates_to_fixed_point():
    """Only the last branch starts out of range. Relaxing a branch puts the previous one out of range."""
    branch_count = 8
    blocks = [(0, ("s_cbranch_scc0", branch_count + 1 + i)) for i in range(branch_count)]
    blocks += [
        (BRANCH_RANGE - branch_count - 6 * (branch_count - 1) + 1,),
        *[(7,)] * (branch_count - 1),
    ]
    function = build_function("gfx1100", *blocks)
    relax_branches(function)
    assert get_opcode_names(function).count("s_setpc_b64") == branch_count
    assert decode_successors(function) == get_expected_successors(blocks)


def test_long_branch_requires_two_free_sgprs():
    function = build_function("gfx1100", (0, ("s_branch", 2)), (BRANCH_RANGE,))
    function.info.sgpr_count = 105
    with pytest.raises(UnsupportedError, match="SGPRs"):
        relax_branches(function)


@pytest.mark.parametrize(("gpu", "nop_count"), [("gfx1010", 1), ("gfx1030", 0)])
def test_offset_0x3f_inserts_nop_on_affected_gpu(gpu, nop_count):
    function = build_function(gpu, (1, ("s_cbranch_scc0", 2)), (0x3F,))
    relax_branches(function)
    assert get_opcode_names(function).count("s_nop") == nop_count


def test_overlapping_branches_never_have_offset_0x3f():
    """llvm-mc inserts an `s_nop` after a branch with offset 0x3f, so its bytes would differ."""
    choose = random.Random(0).choice
    count = 300
    blocks = []
    for block_index in range(count):
        targets = [min(block_index + choose([3, 4, 5]), count) for _ in range(2)]
        branches = [("s_cbranch_scc0", targets[0]), ("s_cbranch_execz", targets[1])]
        blocks.append((choose([18, 19, 20]), *branches[: choose([1, 2])]))
    function = build_function("gfx1010", *blocks)
    relax_branches(function)
    assert get_opcode_names(function).count("s_nop") > 10
    assert decode_successors(function) == get_expected_successors(blocks)
    assert assemble_text_section(format_module([function], []), "gfx1010") == encode_function(function)


def test_nop_is_inserted_before_long_branch():
    blocks = [(1, ("s_cbranch_scc0", 2), ("s_branch", 3)), (0x3F - 6,), (BRANCH_RANGE,)]
    function = build_function("gfx1010", *blocks)
    relax_branches(function)
    assert get_opcode_names(function)[1:4] == ["s_cbranch_scc0", "s_nop", "s_getpc_b64"]
    assert decode_successors(function) == get_expected_successors(blocks)
    assert assemble_text_section(format_module([function], []), "gfx1010") == encode_function(function)
