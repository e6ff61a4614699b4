"""Generates shaders of any size, with structures that expose quadratic behavior in passes."""

import random

HEADER = "define amdgpu_ps void @{}(<8 x i32> inreg %t, <4 x i32> inreg %s, i32 inreg %m, i32 inreg %k, float %i, float %j) {{\nentry:"  # noqa: E501
EXPORT = "  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float {0}, float {0}, float {0}, float {0}, i1 true, i1 true)\n  ret void\n}}"  # noqa: E501


class ShaderBuilder:
    def __init__(self, name="main"):
        self.random = random.Random(name)
        self.lines = [HEADER.format(name)]
        self.block = "entry"

    def emit_value(self, text):
        self.lines.append(f"  %v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def start_block(self, name):
        self.lines.append(f"{name}:")
        self.block = name

    def emit_interpolation(self):
        attribute_operands = f"i32 {self.random.randrange(4)}, i32 {self.random.randrange(32)}"
        parameter = self.emit_value(f"call float @llvm.amdgcn.lds.param.load({attribute_operands}, i32 %m)")
        call = "call float @llvm.amdgcn.interp.inreg"
        partial_result = self.emit_value(f"{call}.p10(float {parameter}, float %i, float {parameter})")
        return self.emit_value(f"{call}.p2(float {parameter}, float %j, float {partial_result})")

    def emit_sample(self, u, v):
        operands = f"i32 1, float {u}, float {v}, <8 x i32> %t, <4 x i32> %s, i1 0, i32 0, i32 0"
        return self.emit_value(f"call float @llvm.amdgcn.image.sample.2d.f32.f32({operands})")

    def emit_arithmetic(self, a, b):
        return self.emit_value(f"{self.random.choice(['fadd', 'fmul', 'fsub'])} float {a}, {b}")

    def emit_sum(self, values):
        total = values[0]
        for value in values[1:]:
            total = self.emit_value(f"fadd float {total}, {value}")
        return total

    def finish_shader(self, value):
        return "\n".join([*self.lines, EXPORT.format(value), ""])


def generate_mixed_shader(size, live_count=24, name="main"):
    """Generate arithmetic, interpolation and samples on `live_count` simultaneously live values."""
    builder = ShaderBuilder(name)
    live_values = [builder.emit_interpolation() for _ in range(min(live_count, 24))]
    while len(live_values) < live_count:
        live_values.append(builder.emit_arithmetic(live_values[-1], builder.random.choice(live_values)))
    while len(builder.lines) < size - live_count:
        index, operand, random_value = (
            builder.random.randrange(live_count),
            builder.random.choice(live_values),
            builder.random.random(),
        )
        if random_value < 0.02:
            operand = builder.emit_sample(operand, live_values[index])
        elif random_value < 0.05:
            operand = builder.emit_interpolation()
        elif random_value < 0.1:
            operand = builder.emit_value(f"call float @llvm.amdgcn.rcp.f32(float {operand})")
        live_values[index] = builder.emit_arithmetic(live_values[index], operand)
    return builder.finish_shader(builder.emit_sum(live_values))


def generate_independent_terms(size):
    """Generate independent terms, which maximize the scheduler's ready list."""
    builder = ShaderBuilder()
    total = "%j"
    for index in range(size // 2):
        term = builder.emit_value(f"fmul float %i, {index + 3}.0")
        total = builder.emit_value(f"fadd float {total}, {term}")
    return builder.finish_shader(total)


def _emit_condition(builder, x, index):
    uniform, divergent = f"icmp slt i32 %k, {index}", f"fcmp olt float {x}, {index}.0"
    return builder.emit_value(uniform if index % 3 == 0 else divergent)


def _emit_if_statements(builder, x, count):
    for index in range(count):
        predecessor = builder.block
        builder.lines.append(f"  br i1 {_emit_condition(builder, x, index)}, label %then{index}, label %join{index}")
        builder.start_block(f"then{index}")
        y = builder.emit_arithmetic(builder.emit_sample(x, "%j"), x)
        builder.lines.append(f"  br label %join{index}")
        builder.start_block(f"join{index}")
        x = builder.emit_value(f"phi float [{x}, %{predecessor}], [{y}, %then{index}]")
    return x


def generate_branches(size):
    """Generate `size` blocks of sequential if statements, each with an image sample."""
    builder = ShaderBuilder()
    return builder.finish_shader(_emit_if_statements(builder, builder.emit_interpolation(), size // 2))


def generate_loops(size):
    """Generate `size` blocks of sequential loops."""
    builder = ShaderBuilder()
    x = builder.emit_interpolation()
    for index in range(size // 2):
        predecessor = builder.block
        builder.lines.append(f"  br label %loop{index}")
        builder.start_block(f"loop{index}")
        y = builder.emit_value(f"phi float [{x}, %{predecessor}], [%next{index}, %loop{index}]")
        builder.lines.append(f"  %next{index} = fadd float {y}, {builder.emit_sample(y, '%j')}")
        x = f"%next{index}"
        builder.lines.append(f"  br i1 {_emit_condition(builder, x, index)}, label %loop{index}, label %after{index}")
        builder.start_block(f"after{index}")
    return builder.finish_shader(x)


def generate_early_exits(size):
    """Generate a chain of `size` conditional branches to the exit block."""
    builder = ShaderBuilder()
    x = builder.emit_interpolation()
    incoming = []
    for index in range(size):
        incoming.append(f"[{x}, %{builder.block}]")
        builder.lines.append(f"  br i1 {_emit_condition(builder, x, index)}, label %end, label %step{index}")
        builder.start_block(f"step{index}")
        x = builder.emit_arithmetic(builder.emit_sample(x, "%j"), x)
    incoming.append(f"[{x}, %{builder.block}]")
    builder.lines.append("  br label %end")
    builder.start_block("end")
    return builder.finish_shader(builder.emit_value("phi float " + ", ".join(incoming)))


def generate_switch(size):
    """Generate a switch of `size` cases on a divergent value."""
    builder = ShaderBuilder()
    x = builder.emit_interpolation()
    selector = builder.emit_value(f"fptosi float {x} to i32")
    cases = " ".join(f"i32 {index}, label %case{index}" for index in range(size))
    builder.lines.append(f"  switch i32 {selector}, label %end [{cases}]")
    incoming = [f"[{x}, %entry]"]
    for index in range(size):
        builder.start_block(f"case{index}")
        y = builder.emit_value(f"fmul float {x}, {index + 3}.0")
        incoming.append(f"[{builder.emit_sample(y, '%j')}, %case{index}]")
        builder.lines.append("  br label %end")
    builder.start_block("end")
    return builder.finish_shader(builder.emit_value("phi float " + ", ".join(incoming)))


def generate_fallthrough_switch(size):
    """Generate a divergent switch of `size` cases that each fall through, so that each has a live lane mask."""
    builder = ShaderBuilder()
    selector = builder.emit_value("bitcast float %j to i32")
    cases = " ".join(f"i32 {index}, label %case{index}" for index in range(size))
    builder.lines.append(f"  switch i32 {selector}, label %case{size} [{cases}]")
    incoming = "[%i, %entry]"
    for index in range(size + 1):
        builder.start_block(f"case{index}")
        x = builder.emit_value(f"fmul float {builder.emit_value(f'phi float {incoming}')}, {index + 3}.0")
        incoming = f"[%i, %entry], [{x}, %case{index}]"
        builder.lines += [f"  br label %case{index + 1}"] if index < size else []
    return builder.finish_shader(x)


def generate_nested_branches(size):
    """Generate `size` blocks of if statements, each nested in the previous one."""
    builder = ShaderBuilder()
    x = builder.emit_interpolation()
    incoming = []
    for index in range(size // 2):
        incoming.append(f"[{x}, %{builder.block}]")
        builder.lines.append(f"  br i1 {_emit_condition(builder, x, index)}, label %then{index}, label %join{index}")
        builder.start_block(f"then{index}")
        x = builder.emit_arithmetic(builder.emit_sample(x, "%j"), x)
    for index in reversed(range(size // 2)):
        builder.lines.append(f"  br label %join{index}")
        phi = f"phi float {incoming[index]}, [{x}, %{builder.block}]"
        builder.start_block(f"join{index}")
        x = builder.emit_arithmetic(builder.emit_value(phi), "%j")
    return builder.finish_shader(x)


def generate_functions(size):
    return "".join(generate_mixed_shader(40, 4, f"shader{index}") for index in range(size))


def generate_live_across_blocks(size):
    """Generate `size` values that are all live across `size` blocks."""
    builder = ShaderBuilder()
    x = builder.emit_interpolation()
    values = [builder.emit_sample(builder.emit_value(f"fmul float {x}, {index + 3}.0"), "%j") for index in range(size)]
    x = _emit_if_statements(builder, builder.emit_sum(values), size // 2)
    for value in values:
        x = builder.emit_arithmetic(x, value)
    return builder.finish_shader(x)


def generate_helper_chain(size):
    """Generate a shader that calls the first of `size` helper functions, each of which calls the next."""
    builder = ShaderBuilder()
    functions = [builder.finish_shader(builder.emit_value("call float @helper0(float %i)"))]
    for index in range(size):
        result = f"call float @helper{index + 1}(float %y)" if index + 1 < size else "fmul float %y, %x"
        functions.append(
            f"define internal float @helper{index}(float %x) {{\n"
            f"  %y = fadd float %x, {index + 3}.0\n  %z = {result}\n  ret float %z\n}}\n"
        )
    return "".join(functions)


def generate_operation_chain(size):
    """Generate `size` integer operations, each of which uses the previous result."""
    builder = ShaderBuilder()
    first = x = builder.emit_value("bitcast float %i to i32")
    for index in range(size):
        x = builder.emit_value(f"{('add', 'xor', 'mul')[index % 3]} i32 {x}, {first if index % 2 else 2 * index + 3}")
    return builder.finish_shader(builder.emit_value(f"uitofp i32 {x} to float"))


SHADER_GENERATORS = {
    "mixed": ("instructions", generate_mixed_shader),
    "independent terms": ("instructions", generate_independent_terms),
    "spilling": ("instructions", lambda size: generate_mixed_shader(size, 400)),
    "branches": ("blocks", generate_branches),
    "loops": ("blocks", generate_loops),
    "early exits": ("blocks", generate_early_exits),
    "live across blocks": ("blocks", generate_live_across_blocks),
    "divergent switch": ("cases", generate_switch),
    "fallthrough switch": ("cases", generate_fallthrough_switch),
    "nested branches": ("blocks", generate_nested_branches),
    "small shaders": ("functions", generate_functions),
    "helper chain": ("helpers", generate_helper_chain),
}
