"""Helpers that run passes on machine IR given as text."""

from irlower.mir.parser import parse_functions
from irlower.mir.printer import print_inst
from irlower.mir.verifier import verify
from irlower.options import Options


def parse_mir(text, processor="gfx1100", verified=True):
    """Parse one function. `processor` may end in -mattr features: `gfx1100 +wavefrontsize64`."""
    mcpu, _, mattr = processor.partition(" ")
    (function,) = parse_functions(text, "test.mir", Options(mcpu=mcpu, mattr=mattr), verified)
    return function


def format_instructions(function):
    """Return the instructions of `function` as text, with a label for each block but the first."""
    lines = []
    for block in function.blocks:
        lines += [f"bb.{block.index}:"] if block.index else []
        lines += [print_inst(inst) for inst in block.insts]
    return lines


def assert_pass_output(run_pass, processor, text):
    """Assert that `run_pass` makes the changes that are marked in `text`.

    A line that starts with `+` must be inserted by the pass, and is not part of its input. A line
    of the form `old => new` gives an instruction before and after the pass.
    """
    before, after = [], []
    for line in [line.strip() for line in text.split("\n")]:
        old, arrow, new = line.partition("=>")
        before.append("" if line.startswith("+") else old)
        after.append(new if arrow else line.removeprefix("+"))
    function = parse_mir("\n".join(before), processor)
    original_insts = {inst for block in function.blocks for inst in block.insts}
    run_pass(function)
    verify(function)
    assert format_instructions(function) == format_instructions(parse_mir("\n".join(after), processor))
    for block in function.blocks:
        assert all(inst.reason for inst in block.insts if inst not in original_insts)
    return function


def generate_random_cfg(rng, make_instruction):
    """Return machine IR for up to 6 blocks of random instructions, with arbitrary branches."""
    block_count = rng.randint(1, 6)
    text = []
    for index in range(block_count):
        text.append(f"bb.{index}:")
        text += [make_instruction() for _ in range(rng.randrange(7))]
        if rng.random() < 0.7:
            text.append(f"s_cbranch_scc1 bb.{rng.randrange(block_count)}")
    return "\n".join(text)


def sample_execution_path(function, rng):
    """Return the instructions on one random path through the linear CFG of `function`."""
    block = function.blocks[0]
    insts = list(block.insts)
    for _ in range(12):
        if block.linear_succs:
            block = rng.choice(block.linear_succs)
            insts += block.insts
    return insts
