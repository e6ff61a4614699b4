"""The parity constraints that keep planned VOPD pairs legal."""

from mir_tools import parse_mir
from paths import CORPUS
from shader_tools import compile_ir

from irlower.passes.parity import UNKNOWN, ParityClasses

FUNCTION = """
%a:v32@v0(fixed), %b:v32@v1(fixed) = p_start
%c = v_mov_b32 0
%d = v_mov_b32 0
%e = v_mov_b32 0
%f:v64 = p_collect %d, %e
"""


def create_classes():
    function = parse_mir(FUNCTION)
    operands = [result for inst in function.blocks[0].insts for result in inst.dsts]
    return ParityClasses(function), operands[:5]


def test_contradictory_constraint_is_rejected():
    classes, (a, b, c, d, e) = create_classes()
    assert not classes.add_constraint(d, e, 0, is_for_pair=True)
    assert classes.add_constraint(a, c, 1, is_for_pair=True)
    assert not classes.add_constraint(b, c, 1, is_for_pair=True)


def test_parity_propagates_through_a_tuple():
    classes, (a, _, c, d, e) = create_classes()
    assert classes.add_constraint(c, d, 1, is_for_pair=True)
    assert classes.get_required_parity(e.temp) == UNKNOWN
    assert classes.add_constraint(a, c, 1, is_for_pair=True)
    assert [classes.get_required_parity(value.temp) for value in (c, d, e)] == [1, 0, 1]


def test_roll_back_undoes_uncommitted_constraints():
    classes, (a, b, c, d, _) = create_classes()
    assert classes.add_constraint(c, d, 1, is_for_pair=True)
    classes.commit()
    assert classes.add_constraint(a, c, 1, is_for_pair=True) and classes.add_constraint(b, d, 1, is_for_pair=True)
    classes.roll_back()
    assert classes.get_required_parity(c.temp) == UNKNOWN
    assert not classes.add_constraint(c, d, 0, is_for_pair=True)
    assert classes.add_constraint(a, c, 0, is_for_pair=True)


def test_most_planned_pairs_are_formed():
    formed = missed = 0
    for path in sorted((CORPUS / "shaders/gfx1100-w32").glob("*.ll"))[::4]:
        for block in compile_ir(path.read_text(), verify=False).functions[0].machine_function.blocks:
            formed += sum(bool(inst.components) for inst in block.insts)
            missed += sum(inst.is_vopd_candidate for inst in block.insts)
    assert formed > 5 * missed
