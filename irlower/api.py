"""The Python interface."""

import gc
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypedDict, Unpack
lazy import html

from irlower.emit import asm_printer, settings
from irlower.emit.global_data import UnsupportedInitializerError
from irlower.errors import Error, ErrorGroup, OptionError, UnsupportedError, format_suggestion
from irlower.graph.nodes import Graph
from irlower.ir import module, types
from irlower.ir.llvm.limits import MAX_MODULE_INSTRUCTIONS
from irlower.ir.source import Source, load
from irlower.isel.rule_set import load_rule_set
from irlower.isel.trace import SelectionTrace
from irlower.lowering.abi import SHADER_CONVENTIONS
from irlower.mir.function import Function
from irlower.options import Options, RuleSource
from irlower.pipeline import PassObserver, compile_function, prepare_function
from irlower.support.file_io import read_input
from irlower.target import processors
from irlower.target.subtarget import Target, get_function_target, make_target
lazy from irlower.emit.elf import build_object_file
lazy from irlower.emit.line_table import LineTable
lazy from irlower.emit.machine_code import Relocation, encode_function
lazy from irlower.emit.metrics import build_asm_function, compute_metrics
lazy from irlower.emit.pal_document import DriverMetadata, read_driver_metadata
lazy from irlower.emit.shader_abi import format_abi_comments, get_abi_settings
lazy from irlower.ir.spirv.interface import ShaderInterface
lazy from irlower.lowering.inlining import Inliner
lazy from irlower.lowering.sroa import promote_allocas


class CompiledFunction:
    """One compiled shader. Properties are computed on access."""

    def __init__(self, machine_function: Function, interface: ShaderInterface | None = None) -> None:
        self._interface = interface
        self.machine_function = machine_function  # machine IR; not a stable interface
        self.name = machine_function.name

    def __repr__(self) -> str:
        return f"<CompiledFunction @{self.name} for {self.machine_function.target.processor.name}>"

    @property
    def code(self) -> bytes:
        return encode_function(self.machine_function)[0]

    @property
    def relocations(self) -> list[Relocation]:
        """The dwords of `code` that a linker or loader must patch with a symbol's address."""
        return encode_function(self.machine_function)[1]

    @property
    def settings(self) -> dict[str, int]:
        """The driver's register settings: register counts, input masks and float mode; for SPIR-V, the ABI too."""
        abi_settings = {} if self._interface is None else get_abi_settings(self._interface)
        return settings.register_settings(self.machine_function) | abi_settings

    @property
    def stats(self) -> dict[str, int]:
        """The metrics of `irlower stats`, such as instruction count, code size and cycles."""
        return compute_metrics(build_asm_function(self.machine_function), self.machine_function.target)


class Result:
    def __init__(
        self,
        functions: list[Function],
        variables: list[module.GlobalVariable],
        target: Target,
        pal_metadata: DriverMetadata | None = None,
        interface: ShaderInterface | None = None,
        debug_module: module.Module | None = None,
    ) -> None:
        self._line_table = None if debug_module is None else LineTable(debug_module)
        self._machine_functions = functions
        self._variables = variables
        self._target = target
        self._pal_metadata = pal_metadata
        self._interface = interface
        self.functions = [CompiledFunction(function, interface) for function in functions]
        self.llvm_ir = ""  # set by `compile` if `emit_llvm` is true
        if variables or pal_metadata is not None:  # only these can fail to print, and `compile` must report that
            self.assembly = self._format_assembly(False)

    @cached_property
    def assembly(self) -> str:
        return self._format_assembly(False)

    def __repr__(self) -> str:
        return f"<Result with {self.functions}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.assembly)}</pre>"

    def _format_assembly(self, show_encoding: bool) -> str:
        text = asm_printer.format_module(
            self._machine_functions, self._variables, show_encoding, self._pal_metadata, self._line_table
        )
        return text if self._interface is None else text + format_abi_comments(self._interface)

    def assembly_with_encodings(self) -> str:
        return self._format_assembly(True)

    def object_file(self) -> bytes:
        return build_object_file(self._machine_functions, self._variables, self._target, self._pal_metadata)


type Input = str | bytes | os.PathLike[str]


class CompileKeywords(TypedDict, total=False):
    """The keywords of `compile`. They match the command's options, and `Options` has their defaults."""

    mtriple: str
    mattr: str
    opt_level: int
    fp_contract: str
    isel: str
    verify: bool
    rules: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]  # rule text, or the paths of rule files
    disable_rules: Sequence[str]
    entry_point: str
    spec_constants: Mapping[int, bool | int | float | str] | None
    color_formats: Sequence[str]
    samples: int
    defines: Mapping[str, object] | None
    include_directories: Sequence[str | os.PathLike[str]]


def compile(
    text: Input,
    mcpu: str = "",
    *,
    filename: str | os.PathLike[str] = "",
    emit_llvm: bool = False,
    **keywords: Unpack[CompileKeywords],
) -> Result:
    """Compile a shader in LLVM IR, SPIR-V, GLSL or HLSL, given as text, bytes or a `Path`.

    Raises `irlower.Error` if the input is invalid or unsupported.
    """
    options = build_options(mcpu, keywords)
    with pause_gc():
        source = load(*read_argument(text, filename, "<input>"), options)
        result = compile_source(source, options)
        if emit_llvm:
            result.llvm_ir = source.llvm_ir
        module.break_reference_cycles(source.module)
        return result


def read_argument(argument: Input, filename: str | os.PathLike[str], default_name: str) -> tuple[str | bytes, str]:
    """Return the contents of `argument`, and the file name for its diagnostics."""
    if not isinstance(filename, str | os.PathLike):
        raise OptionError(f"filename must be text or a Path, not {type(filename).__name__}")
    name = os.fspath(filename)
    if isinstance(argument, os.PathLike):
        return read_input(os.fspath(argument)), name or os.fspath(argument)
    if not isinstance(argument, str | bytes):
        raise OptionError(f"the input must be text, bytes or a Path, not {type(argument).__name__}")
    return argument, name or default_name


def build_options(mcpu: str, keywords: CompileKeywords) -> Options:
    fields: dict[str, Any] = {"mcpu": mcpu}
    for name, value in keywords.items():
        if name not in CompileKeywords.__optional_keys__:
            raise OptionError(
                f"no keyword is named '{name}'{format_suggestion(name, CompileKeywords.__optional_keys__)}"
            )
        if name == "rules" and isinstance(value, str) and "=>" in value:
            fields["rule_sources"] = (RuleSource("<rules>", value),)
        elif name == "rules" and isinstance(value, os.PathLike):
            fields[name] = (os.fspath(value),)
        else:
            fields[name] = _convert_collection(name, value) if Options._field_defaults[name] == () else value
    for name, value in fields.items():
        expected_type = type(Options._field_defaults[name])
        if not isinstance(value, expected_type) and expected_type is not bool:
            raise OptionError(f"{name} must be of type {expected_type.__name__}, not {type(value).__name__}")
    options = Options(**fields)
    if options.opt_level not in range(4) or options.fp_contract not in ("fast", "on", "off"):
        raise OptionError("opt_level runs from 0 to 3, and fp_contract is 'fast', 'on' or 'off'")
    if options.isel not in ("optimal", "greedy"):
        raise OptionError(f"isel is 'optimal' or 'greedy', not {options.isel!r}")
    return options


def _convert_collection(name: str, value: object) -> tuple[object, ...]:
    """Return the list or dictionary `value` as the tuple that the field `name` of `Options` holds."""
    if name not in ("spec_constants", "defines"):
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise OptionError(f"{name} is a list, even for one file or name")
        return tuple([str(item) for item in value])
    if not isinstance(value, Mapping | None):
        raise OptionError("spec_constants and defines are dictionaries")
    items = (value or {}).items()
    if name == "defines":
        return tuple([_format_define(key, item) for key, item in items])
    return tuple([(key, str(item).lower()) for key, item in items])


def _format_define(name: str, value: object) -> str:
    return name if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"


def compile_source(
    source: Source, options: Options, observer: PassObserver | None = None, errors: dict[str, Error] | None = None
) -> Result:
    with pause_gc():
        functions = compile_to_machine_ir(source, options, "", observer, errors=errors)
        target = make_target(
            options.mcpu or processors.DEFAULT_PROCESSOR,
            options.mattr,
            options.mtriple or source.module.triple or "amdgcn",
        )
        variables = [variable for variable in source.module.variables.values() if variable.address_space != types.LDS]
        try:
            pal_metadata = read_driver_metadata(source.module) if target.os == "amdpal" else None
            has_locations = source.canonical and any(function.location for function in source.module.functions)
            debug_module = source.module if has_locations else None
            return Result(functions, variables, target, pal_metadata, source.interface, debug_module)
        except UnsupportedInitializerError as error:
            message = f"cannot compile {error}, for {target.processor.name}"
            raise source.make_module_error(re.escape(error.variable) + r"\s*=", message) from None
        except UnsupportedError as error:
            raise source.make_module_error(r"!amdgpu\.pal\.metadata", error.message) from None


def compile_to_machine_ir(
    source: Source,
    options: Options,
    stop_after: str = "",
    observer: PassObserver | None = None,
    traces: dict[str, SelectionTrace] | None = None,
    errors: dict[str, Error] | None = None,
) -> list[Function]:
    """Run the pipeline on each shader. If `traces` is given, add a `Trace` per function name.

    One `Error` reports every unsupported function. If `errors` is given and another function
    compiles, they are added to it by function name instead.
    """
    rule_set = load_rule_set(options.rules, options.disable_rules, options.rule_sources)
    # Report an invalid rule file even if the module has no shader.
    rule_set.get_matchers(tracing=traces is not None)

    instruction_count = 0

    def compile_shader(function: module.Function, target: Target) -> Function:
        nonlocal instruction_count
        if instruction_count > MAX_MODULE_INSTRUCTIONS:
            message = f"the module has more than {MAX_MODULE_INSTRUCTIONS:,} machine instructions, which is the limit"
            raise Error(message, source.name)
        trace = None if traces is None else traces.setdefault(function.name, SelectionTrace())
        code = compile_function(source.module, function, target, options, rule_set, stop_after, observer, trace)
        instruction_count += sum(len(block.insts) for block in code.blocks)
        return code

    return _map_shaders(source, options, compile_shader, errors)


def compile_to_graphs(source: Source, options: Options, stop_after: str, observer: PassObserver | None) -> list[Graph]:
    """Lower each shader, and run the graph passes up to `stop_after`."""
    rule_set = load_rule_set(options.rules, options.disable_rules, options.rule_sources)

    def prepare_shader(function: module.Function, target: Target) -> Graph:
        return prepare_function(source.module, function, target, options, rule_set, stop_after, observer).graph

    return _map_shaders(source, options, prepare_shader, None)


def _map_shaders[Output](
    source: Source,
    options: Options,
    process: Callable[[module.Function, Target], Output],
    errors: dict[str, Error] | None,
) -> list[Output]:
    """Call `process` on each shader, with its helpers inlined, and give its errors their source locations."""
    ir_module = source.module
    if ir_module.has_assembly:
        gpu = options.mcpu or processors.DEFAULT_PROCESSOR
        message = f"cannot compile module-level assembly for {gpu}"
        raise source.make_module_error(r"module\s+asm", message)
    function_errors: dict[str, Error] = {}
    inliner = None
    if any(function.convention not in SHADER_CONVENTIONS or function.has_alloca() for function in ir_module.functions):
        function_errors = _check_calling_conventions(source, options)
        inliner = Inliner(ir_module)
    outputs = []
    for function in ir_module.functions:
        if function.convention not in SHADER_CONVENTIONS:
            continue
        try:
            target = _resolve_target(function, ir_module.triple, options)
            if inliner is not None:
                function = inliner.inline_calls(function)
                promote_allocas(function)
            outputs.append(process(function, target))
        except UnsupportedError as error:
            function_errors[function.name] = source.make_function_error(
                function.name, error.position, error.message, error.notes
            )
    if errors is not None and outputs:
        errors.update(function_errors)
    elif function_errors:
        raise ErrorGroup(sorted(function_errors.values(), key=lambda error: error.line))
    return outputs


def _resolve_target(function: module.Function, triple: str, options: Options) -> Target:
    try:
        target = get_function_target(function.attributes, triple, options.mcpu, options.mtriple, options.mattr)
    except OptionError as error:
        make_target(options.mcpu or processors.DEFAULT_PROCESSOR, options.mattr, options.mtriple or "amdgcn")
        # The options alone are valid, so the IR is not.
        raise UnsupportedError(error.message, notes=error.notes) from None
    if target.os == "amdhsa":
        construct = f"a shader for {target.processor.name} under the amdhsa triple"
        raise UnsupportedError(f"cannot compile {construct}, which is for kernels")
    return target


def _check_calling_conventions(source: Source, options: Options) -> dict[str, Error]:
    """Return an error for each non-shader function, except helpers that are called or accompany a shader."""
    errors = {}
    functions = source.module.functions
    callee_names = {
        value.details.text
        for caller in functions
        for block in caller.blocks
        for value in block.values
        if value.op == "call"
    }
    has_shader = any(function.convention in SHADER_CONVENTIONS for function in functions)
    for function in functions:
        is_helper = function.convention in ("", "amdgpu_gfx") and (has_shader or function.name in callee_names)
        if function.convention not in SHADER_CONVENTIONS and not is_helper:
            kind = f"an {function.convention} function" if function.convention else "no shader"
            processor = options.mcpu or function.attributes.get("target-cpu") or processors.DEFAULT_PROCESSOR
            message = f"cannot compile @{function.name} for {processor}: it is {kind}"
            notes = ["the calling conventions that irlower compiles: " + ", ".join(SHADER_CONVENTIONS)]
            errors[function.name] = source.make_function_error(function.name, -1, message, notes)
    return errors


@contextmanager
def pause_gc() -> Iterator[None]:
    """Disable the cycle collector: a compilation allocates many objects, and all stay reachable.

    The call that disabled the collector enables it again, even while other threads are still
    compiling: overlapping calls would otherwise keep it off for the whole process.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
