"""Control-flow statements. Every loop has a bounded counter, so every shader terminates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from irlower.ir.types import F32, I32, VOID_TYPE
from irlower.sim.generator.builder import GeneratedValue, ShaderBuilder, make_literal, register_statement
from irlower.sim.generator.results import (
    CHECKSUM,
    FIRST_VARIABLE,
    INEXACT_CHECKSUM,
    INEXACT_SUM,
    accumulate_unused,
    accumulate_value,
)

_MAX_NESTING_DEPTH = 4
_MAX_LOOP_DEPTH = 2
_CALLEE_FEATURES = {"floats", "halves", "narrow", "wide", "branches", "loops", "switches", "returns"}


def generate_body(builder: ShaderBuilder, max_statements: int = 5) -> None:
    """Generate up to `max_statements` nested statements, and accumulate their unused values before the scope ends."""
    outer_values = list(builder.pool)
    builder.depth += 1
    builder.generate_statements(builder.random.randint(1, max_statements))
    builder.depth -= 1
    accumulate_unused(builder, outer_values)


@contextmanager
def _suspend_convergence(builder: ShaderBuilder, applies: bool = True) -> Iterator[None]:
    """If `applies`, clear `builder.is_converged`: the IR does not define which lanes execute together."""
    was_converged, builder.is_converged = builder.is_converged, builder.is_converged and not applies
    yield
    builder.is_converged = was_converged


@register_statement("", 3)
def _generate_assignment(builder: ShaderBuilder) -> None:
    """Overwrite or swap variables, which creates mutually dependent phis."""
    variables = range(FIRST_VARIABLE, len(builder.variables) - len(builder.loops))
    first, second = builder.choose_item(*variables), builder.choose_item(*variables)
    if first != second and builder.variables[first].type is builder.variables[second].type:
        builder.variables[first], builder.variables[second] = (builder.variables[second], builder.variables[first])
    else:
        type = builder.variables[first].type
        builder.variables[first] = (
            builder.generate_constant(type) if builder.draw_boolean(0.15) else builder.generate_exact_value(type)
        )
        builder.variables[first].is_used = True


@register_statement("branches", 5)
def _generate_if(builder: ShaderBuilder) -> None:
    if builder.depth >= _MAX_NESTING_DEPTH:
        return
    branch_blocks, end = ([builder.create_block() for _ in range(builder.choose_item(1, 2))], builder.create_block())
    builder.emit_conditional_branch(builder.generate_condition(), *builder.random.sample([*branch_blocks, end][:2], 2))
    for block in branch_blocks:
        builder.begin_block(block)
        generate_body(builder)
        builder.emit_branch(end)
    builder.begin_block(end)


@register_statement("branches", 1)
def _generate_short_circuit(builder: ShaderBuilder) -> None:
    """`if (p && q) x; else y;`, whose else block has two predecessors."""
    if builder.depth >= _MAX_NESTING_DEPTH:
        return
    second, then_block, else_block, end = [builder.create_block() for _ in range(4)]
    builder.emit_conditional_branch(builder.generate_condition(), second, else_block)
    builder.begin_block(second)
    builder.emit_conditional_branch(builder.generate_condition(), then_block, else_block)
    for block in (then_block, else_block):
        builder.begin_block(block)
        with _suspend_convergence(builder, block is else_block):
            generate_body(builder, 3)
        builder.emit_branch(end)
    builder.begin_block(end)


@register_statement("switches", 2)
def _generate_switch(builder: ShaderBuilder) -> None:
    if builder.depth >= _MAX_NESTING_DEPTH:
        return
    branch_blocks, end = ([builder.create_block() for _ in range(builder.choose_item(2, 3, 4))], builder.create_block())
    cases = {
        number: builder.choose_item(*branch_blocks, end)
        for number in builder.random.sample(range(8), builder.choose_item(3, 4, 5))
    }
    default, selector = (
        builder.choose_item(*branch_blocks, end),
        builder.generate_bounded_index(8, builder.draw_boolean(0.3)),
    )
    case_text = " ".join(f"i32 {number}, label %{block.name}" for number, block in cases.items())
    builder.emit_terminator(f"switch {selector}, label %{default.name} [ {case_text} ]", default, *cases.values())
    for block, next_block in zip(branch_blocks, [*branch_blocks[1:], end], strict=True):
        if block.edges:
            builder.begin_block(block)
            with _suspend_convergence(builder, len(block.edges) > 1):
                generate_body(builder, 3)
            builder.emit_branch(next_block if builder.draw_boolean(0.25) else end)
    builder.begin_block(end)


def _increment_loop_counter(builder: ShaderBuilder, limit: GeneratedValue) -> GeneratedValue:
    """Increment the innermost loop's counter, and return the condition that it is below or at `limit`."""
    builder.variables[-1] = builder.add_to_pool(builder.emit_binary("add", builder.variables[-1], 1))
    if builder.draw_boolean(0.5):
        return builder.emit_binary("icmp ule", builder.variables[-1], limit)
    builder.add_to_pool(builder.emit_binary("and", builder.variables[-1], builder.choose_item(1, 3, 7)))
    return builder.emit_binary(builder.choose_item("icmp ult", "icmp slt"), builder.variables[-1], limit)


def _generate_trip_count(builder: ShaderBuilder) -> GeneratedValue:
    return (
        make_literal(builder.choose_item(2, 3))
        if builder.draw_boolean(0.3)
        else builder.generate_bounded_index(4, builder.draw_boolean(0.3))
    )


@register_statement("loops", 4)
def _generate_loop(builder: ShaderBuilder) -> None:
    if builder.depth >= _MAX_NESTING_DEPTH or len(builder.loops) >= _MAX_LOOP_DEPTH:
        return
    header, latch, end, limit = (
        builder.create_block(),
        builder.create_block(),
        builder.create_block(),
        _generate_trip_count(builder),
    )
    variable_count, tests_first = len(builder.variables), builder.draw_boolean(0.4)
    builder.variables.append(make_literal(0))
    builder.emit_branch(header)
    builder.begin_block(header, has_pending_edges=True)
    continues = _increment_loop_counter(builder, limit)
    if tests_first:
        body_block = builder.create_block()
        builder.emit_conditional_branch(continues, body_block, end)
        builder.begin_block(body_block)
    builder.loops.append((latch, end))
    generate_body(builder, 7)
    builder.loops.pop()
    for value in builder.pool[-3:]:  # these may be used after the loop, without a phi
        value.is_used = value.is_used and builder.draw_boolean(0.5)
    builder.emit_branch(latch)
    builder.begin_block(latch)
    builder.emit_branch(header) if tests_first else builder.emit_conditional_branch(continues, header, end)
    builder.seal_block(header)
    builder.begin_block(end)
    del builder.variables[variable_count:]


@register_statement("loops", 4)
def _generate_break_or_continue(builder: ShaderBuilder) -> None:
    """Break or continue an enclosing loop, directly or through an intermediate block."""
    if not builder.loops:
        return
    target, continuation = (
        builder.choose_item(*builder.choose_item(builder.loops[-1], builder.choose_item(*builder.loops))),
        builder.create_block(),
    )
    exit_block = builder.create_block() if builder.draw_boolean(0.5) else target
    builder.emit_conditional_branch(builder.generate_condition(), *builder.random.sample([exit_block, continuation], 2))
    if exit_block is not target:
        builder.begin_block(exit_block)
        with _suspend_convergence(builder):
            generate_body(builder, 2)
        builder.emit_branch(target)
    builder.begin_block(continuation)


@register_statement("irreducible", 1.5)
def _generate_irreducible_loop(builder: ShaderBuilder) -> None:
    if builder.depth >= _MAX_NESTING_DEPTH or builder.loops:
        return
    blocks, end, limit = (
        [builder.create_block(), builder.create_block()],
        builder.create_block(),
        _generate_trip_count(builder),
    )
    condition = builder.generate_condition()
    builder.variables.append(make_literal(0))
    builder.emit_conditional_branch(condition, *blocks)
    outer_values = list(builder.pool)
    for block, other in (blocks, blocks[::-1]):
        builder.begin_block(block, has_pending_edges=True)
        builder.pool = [*outer_values, *builder.variables[FIRST_VARIABLE:]]
        continues = _increment_loop_counter(builder, limit)
        builder.loops += [(end, end)]
        with _suspend_convergence(builder):
            generate_body(builder, 3)
        builder.loops.pop()
        builder.emit_conditional_branch(continues, other, end)
    for block in blocks:
        builder.seal_block(block)
    builder.begin_block(end)
    builder.variables.pop()


@register_statement("returns", 0.7)
def _generate_early_return(builder: ShaderBuilder) -> None:
    return_block, continuation = builder.create_block(), builder.create_block()
    always_false = (
        builder.emit_binary("icmp ugt", builder.generate_bounded_index(8), 7) if builder.draw_boolean(0.2) else None
    )
    builder.emit_conditional_branch(
        always_false or builder.emit_binary("and", builder.generate_condition(), builder.generate_condition()),
        return_block,
        continuation,
    )
    builder.begin_block(return_block)
    builder.emit_instruction(VOID_TYPE, "unreachable") if always_false else builder.emit_epilogue()
    builder.begin_block(continuation)


@register_statement("kills", 1.5)
def _generate_kill(builder: ShaderBuilder) -> None:
    if builder.stage != "ps":
        return
    name = builder.choose_word("amdgcn.kill amdgcn.wqm.demote")
    if builder.draw_boolean(0.2):
        builder.add_to_pool(
            builder.emit_intrinsic("amdgcn.live.mask", builder.generate_condition().type), is_uniform=False
        )
    elif builder.depth and builder.draw_boolean(0.2):
        builder.emit_intrinsic(name, VOID_TYPE, False)
    else:
        builder.emit_intrinsic(
            name,
            VOID_TYPE,
            builder.emit_binary("or", builder.generate_condition(), builder.generate_condition())
            if builder.draw_boolean(0.6)
            else builder.generate_condition(),
        )


@register_statement("kills", 0.7)
def _generate_discard(builder: ShaderBuilder) -> None:
    """`if (p && q) discard;`, with the kill in a block of its own."""
    if builder.stage != "ps":
        return
    kill_block, continuation = builder.create_block(), builder.create_block()
    condition = builder.emit_binary("and", builder.generate_condition(), builder.generate_condition())
    builder.emit_conditional_branch(condition, kill_block, continuation)
    builder.begin_block(kill_block)
    builder.emit_intrinsic(builder.choose_word("amdgcn.kill amdgcn.wqm.demote"), VOID_TYPE, False)
    builder.emit_branch(builder.choose_item(continuation, *[end for _, end in builder.loops]))
    builder.begin_block(continuation)


def initialize_variables(builder: ShaderBuilder) -> None:
    variables = [
        builder.choose_item(builder.choose_any_type(), I32, builder.generate_condition().type)
        for _ in range(builder.choose_item(2, 3, 4))
    ]
    builder.variables = [
        builder.generate_exact_value(I32),
        make_literal(1),
        replace(make_literal(0.0, F32), is_inexact=True),
        replace(make_literal(0), is_inexact=True),
    ]
    builder.variables += [builder.generate_exact_value(type) for type in [*variables, variables[0]]]


@register_statement("calls", 1)
def _generate_call(builder: ShaderBuilder) -> None:
    arguments = [builder.generate_exact_value(type) for type in (I32, F32, builder.choose_any_type())]
    callee = ShaderBuilder(builder.random, builder.target, builder.features & _CALLEE_FEATURES, 8)
    callee.pool = [GeneratedValue(f"%a{number}", argument.type) for number, argument in enumerate(arguments)]
    name, callee.parameters = builder.create_name("helper"), list(map(str, callee.pool))

    def emit_return() -> None:
        for value in callee.variables[CHECKSUM + 1 :]:
            if value not in (callee.variables[INEXACT_SUM], callee.variables[INEXACT_CHECKSUM]):
                accumulate_value(callee, replace(value, is_uniform=False))
        callee.emit_instruction(VOID_TYPE, f"ret {callee.variables[CHECKSUM]}")

    callee.emit_epilogue = emit_return
    initialize_variables(callee)
    generate_body(callee, 6)
    emit_return()
    builder.preamble.append(callee.format_definition("i32", name, "internal", "alwaysinline #0"))
    builder.add_to_pool(
        builder.emit_instruction(I32, f"call i32 @{name}({', '.join(map(str, arguments))})", *arguments)
    )
