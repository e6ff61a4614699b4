"""The entry point of the SPIR-V reader."""

from typing import Final, NamedTuple

from irlower.errors import Error, OptionError
from irlower.ir import types
from irlower.ir.builder import OperandTypeError
from irlower.ir.module import Function, Module, SourceLocation
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import Instruction, SpirvModule, decode_string, parse_module
from irlower.ir.spirv.capabilities import check_capabilities
from irlower.ir.spirv.context import Context, Placement
from irlower.ir.spirv.control_flow import ControlFlowTranslator
from irlower.ir.spirv.descriptors import define_resources
from irlower.ir.spirv.dispatch import GLOBAL_HANDLERS, lower_instruction
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.float_controls import apply_execution_modes
from irlower.ir.spirv.inputs import SAMPLE_COUNTS, assign_attribute_numbers
from irlower.ir.spirv.interface import DESCRIPTOR_ADDRESS_HIGH_BITS, PipelineOptions, ShaderInterface
from irlower.ir.spirv.outputs import ColorFormat, Outputs, emit_exports
from irlower.ir.types import VOID_TYPE
from irlower.target import processors
from irlower.target.attributes import F16_ROUND_TO_ZERO
from irlower.target.subtarget import Target

TRIPLE: Final = "amdgcn-mesa-mesa3d"
_MAX_TRANSLATIONS: Final = 6  # a shader needs a second one for scratch, and for push constants
_PER_SAMPLE_BUILT_INS: Final = (
    spv.BuiltInSampleId,
    spv.BuiltInSamplePosition,
    spv.BuiltInBaryCoordSmoothSampleAMD,
    spv.BuiltInBaryCoordNoPerspSampleAMD,
)


class SpirvShader(NamedTuple):
    module: Module
    interface: ShaderInterface


def read_spirv(
    data: bytes,
    target: Target,
    options: PipelineOptions,
    filename: str = "<input>",
    assembly_locations: list[SourceLocation] | None = None,
) -> SpirvShader:
    """Translate a fragment shader for `target`. Raises `Error` if that is not possible."""
    module = SpirvModule()
    _check_options(options)
    try:
        parse_module(data, module, assembly_locations or [])
        entry_point = _find_entry_point(module, options.entry_point)
        check_capabilities(module)
        placement = Placement()
        for _ in range(_MAX_TRANSLATIONS):
            placement.has_changed = False
            shader = _translate_shader(Context(module, target, options, placement), entry_point)
            if shader is not None:
                return shader
        raise SpirvError("too many arrays depend on one another's placement in scratch memory")
    except (SpirvError, OperandTypeError) as error:
        raise _create_error(module, str(error), filename) from None
    except IndexError, ValueError:  # from `words[n]`, and from unpacking or zipping operands
        message = "an operand is missing, is out of range or has the wrong number of components"
        raise _create_error(module, message, filename) from None


def _check_options(options: PipelineOptions) -> None:
    if options.sample_count not in SAMPLE_COUNTS:
        raise OptionError(f"the sample count is {options.sample_count}; it must be 1, 2, 4 or 8")
    for name in options.color_formats:
        try:
            ColorFormat(name)
        except SpirvError as error:
            raise OptionError(str(error)) from None


def _create_error(module: SpirvModule, message: str, filename: str) -> Error:
    instruction = module.current_instruction
    if instruction is None:
        return Error(message, filename)
    words = instruction.words
    subject = get_name("Op", words[0])
    if words[0] in spv.OPCODES_WITH_RESULT_TYPE and len(words) > 2:
        subject += f" %{words[2]}"
    if words[0] == spv.OpExtInst and len(words) > 4 and module.instruction_sets.get(words[3]) == "GLSL.std.450":
        subject += f" ({get_name('GLSL', words[4])})"
    message = f"{subject} at word {instruction.offset}: {message}"
    location = instruction.location
    if location is None or not location.line:
        return Error(message, filename)
    return Error(message, location.file or filename, location.line, location.column)


def _find_entry_point(module: SpirvModule, name: str) -> Instruction:
    described, matches = [], []
    for instruction in module.entry_points:
        module.current_instruction = instruction
        model, own_name = instruction.words[1], decode_string(instruction.words, 3)
        described.append((own_name, model))
        if model == spv.ExecutionModelFragment and name in ("", own_name):
            matches.append(instruction)
    module.current_instruction = None
    if len(matches) == 1:
        return matches[0]
    listing = ", ".join([f"{own!r} ({get_name('ExecutionModel', model)})" for own, model in described[:20]])
    if matches:
        raise SpirvError(f"the module has several fragment shaders; select an entry point: {listing}")
    problem = f"no fragment shader named {name!r}" if name else "no fragment shader"
    raise SpirvError(f"the module has {problem}; its entry points are: {listing or 'none'}")


def _uses_sample_shading(context: Context, entry_point: Instruction) -> bool:
    """Declaring a per-sample input in the entry point's interface is enough."""
    name_word_count = len(decode_string(entry_point.words, 3).encode()) // 4 + 1
    for id in entry_point.words[3 + name_word_count :]:
        definition = context.definitions.get(id)
        pointer = None if definition is None else definition.pointer
        variable = None if pointer is None else pointer.variable
        if variable is not None and variable.storage_class == spv.StorageClassInput:
            for varying in variable.varyings:
                if varying.built_in in _PER_SAMPLE_BUILT_INS or spv.DecorationSample in varying.decorations:
                    return True
    return False


def _create_function(context: Context, name: str, outputs: Outputs) -> Function:
    target = context.target
    function = Function(name, "amdgpu_ps", VOID_TYPE)
    function.attributes = {
        "target-cpu": target.processor.name,
        "target-features": f"+wavefrontsize{target.wave_size}",
        "amdgpu-32bit-address-high-bits": hex(DESCRIPTOR_ADDRESS_HIGH_BITS),
        "amdgpu-color-export": "1" if outputs.color_exports or not outputs.depth_values else "0",
        "amdgpu-depth-export": "1" if outputs.depth_values else "0",
    }
    function.arguments = [value for _, value in context.arguments.list_user_sgprs()]
    function.arguments += [context.arguments.primitive_mask, *context.arguments.input_slots]
    return function


def _has_packed_exports_only(function: Function) -> bool:
    """Whether `function` has f16 or f64 values, and all are the results of conversions that round toward zero."""
    ops = {
        value.op
        for block in function.blocks
        for value in block.values
        if value.type.scalar_type.kind == types.FLOAT and value.type.scalar_type.bits != 32
    }
    return ops == {"llvm.amdgcn.cvt.pkrtz"}


def _translate_shader(context: Context, entry_point: Instruction) -> SpirvShader | None:
    """Returns None if `context.placement` has changed, so that the translation must be repeated."""
    module, builder, entry_id = context.module, context.builder, entry_point.words[2]
    for instruction in module.declarations:
        lower_instruction(context, instruction, GLOBAL_HANDLERS)
    modes = [mode for mode in module.execution_modes if mode.words[1] == entry_id]
    denormal_attributes = apply_execution_modes(context, modes)
    module.current_instruction = entry_point
    bindings = define_resources(context)
    context.uses_sample_shading = _uses_sample_shading(context, entry_point)
    outputs = Outputs()
    if ControlFlowTranslator(context, entry_id).translate_entry_point():
        module.current_instruction = entry_point
        outputs = emit_exports(context)
        builder.terminate_block(builder.current, "ret", [], [])
    module.current_instruction = entry_point
    builder.mark_live_values()
    user_sgpr_count = 32 if context.target.generation >= processors.GFX9 else 16
    overflow_offset = context.arguments.find_push_constant_overflow(user_sgpr_count)
    if overflow_offset >= 0:
        context.placement.max_inline_push_offset = overflow_offset
    if overflow_offset >= 0 or context.placement.has_changed:
        return None
    interface = ShaderInterface(
        entry_point=decode_string(entry_point.words, 3),
        user_sgprs=tuple([sgpr for sgpr, _ in context.arguments.list_user_sgprs()]),
        bindings=tuple(bindings),
        push_constants=context.push_constant_type,
        attributes=tuple(assign_attribute_numbers(context)),
        color_exports=tuple(outputs.color_exports),
        depth_export_format=outputs.depth_export_format,
        depth_outputs=tuple(sorted(outputs.depth_values)),
        spec_constants=tuple(context.spec_constants),
        execution_modes=tuple([mode.words[2] for mode in modes]),
        sample_count=context.options.sample_count,
        uses_sample_shading=context.uses_sample_shading,
    )
    function = _create_function(context, interface.entry_point or "main", outputs)
    function.attributes |= denormal_attributes
    builder.finish_function(function)
    if context.target.has_feature("fma_mix") and _has_packed_exports_only(function):
        function.attributes[F16_ROUND_TO_ZERO] = "true"
    ir = Module()
    ir.triple, ir.functions = TRIPLE, [function]
    ir.variables = {table.name: table for table in context.constant_tables.values()}
    return SpirvShader(ir, interface)
