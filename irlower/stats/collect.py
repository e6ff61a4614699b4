"""Compiles a file with irlower or LLVM, or loads machine code, to collect the metrics of its shaders."""

import os
import re
from dataclasses import dataclass

from irlower.api import compile_source
from irlower.emit.metrics import Stats, build_asm_function, compute_metrics
from irlower.errors import Error
from irlower.ir.source import Source
from irlower.mc.asm_parser import FunctionAssembly, parse_assembly
from irlower.mc.code_object import is_binary
from irlower.mc.cycle_model import check_statement
from irlower.mc.instruction_parser import AssemblySyntaxError
from irlower.mc.listing import load_machine_code
from irlower.mc.symbols import mangle_name
from irlower.mc.target_inference import infer_target
from irlower.options import Options
from irlower.reference import ReferenceCompileError
from irlower.stats.report import ShaderStats
from irlower.support import file_io
from irlower.target.subtarget import Target

_SHADER_SUFFIXES = (".ll", ".bc", ".spv", ".spvasm", ".frag", ".glsl", ".hlsl")
_SHADER_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b", b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")  # bitcode and SPIR-V
_INSTRUCTION_LINE = re.compile(rb"^[ \t]*(?:s_endpgm|[sv]_\w+[ \t]+(?:[sv][\d[]|vcc|exec|m0))", re.MULTILINE)


@dataclass(frozen=True)
class CompiledShader:
    """The assembly of one shader from one compiler."""

    function: str
    target: Target
    code: FunctionAssembly

    def collect_stats(self, file: str) -> ShaderStats:
        stats = compute_metrics(self.code, self.target)
        return ShaderStats(
            file,
            self.function,
            self.target.processor.name,
            self.target.wave_size,
            stats,
            *find_occupancy_limiter(stats, self.target),
        )


def find_occupancy_limiter(stats: Stats, target: Target) -> tuple[str, int]:
    """Return what limits the waves per SIMD, and how many of those registers to remove for one more."""
    next_occupancy = stats["waves"] + 1
    if target.get_occupancy(1) < next_occupancy:
        return "hardware", 0
    if (excess := stats["vgprs"] - target.get_max_vgprs(next_occupancy)) > 0:
        return "vgprs", excess
    sgpr_counts = range(stats["sgprs"], 0, -1)
    return "sgprs", stats["sgprs"] - next(
        count for count in sgpr_counts if target.get_occupancy(1, count) >= next_occupancy
    )


def assign_report_names(paths: list[str]) -> dict[str, str]:
    """Map each input file to its name in a report.

    The name is relative to the input directory, so a stored report stays valid if that directory
    moves. If two names collide, all files use their full paths.
    """
    names = {os.path.normpath(path): name for path, name in file_io.find_shaders(paths)}
    if len(set(names.values())) < len(names):
        names = {path: path for path in names}
    return {path: file_io.get_display_name(name).replace(os.sep, "/") for path, name in names.items()}


def is_machine_code(data: bytes, path: str) -> bool:
    if path.endswith(_SHADER_SUFFIXES) or data.startswith(_SHADER_MAGICS):
        return False
    return is_binary(data) or bool(_INSTRUCTION_LINE.search(data))


def load_shaders(data: bytes, name: str, options: Options) -> list[CompiledShader]:
    """Return the functions in the machine code `data`."""
    listing = load_machine_code(data, name, options)
    shaders = [
        CompiledShader(key, infer_target(listing, key, options), code) for key, code in listing.functions.items()
    ]
    for shader in shaders:
        for statement in shader.code.statements:
            try:
                check_statement(statement, shader.target)
            except AssemblySyntaxError as error:
                raise listing.make_error(str(error), statement.line) from None
    return shaders


def compile_with_irlower(source: Source, options: Options, errors: dict[str, Error]) -> list[CompiledShader]:
    """Return the shaders that compile, and add the others to `errors`."""
    functions = compile_source(source, options, errors=errors).functions
    if not functions:
        raise Error("there is no shader here to measure", source.name)
    return [
        CompiledShader(function.name, function.machine_function.target, build_asm_function(function.machine_function))
        for function in functions
    ]


def match_llvm_functions(
    irlower_shaders: list[CompiledShader], source: Source, llvm_assembly: str
) -> list[CompiledShader]:
    """Return the counterpart of each of `irlower_shaders` in `llvm_assembly`, which also contains helper functions."""
    functions = parse_assembly(llvm_assembly, skips_data=True).functions
    by_name = {mangle_name(name): code for name, code in functions.items()}
    llvm_shaders = []
    for shader in irlower_shaders:
        name = mangle_name(shader.function)
        code = by_name.get(name)
        if code is None:
            raise ReferenceCompileError(f"LLVM's output has no @{name}", source.name)
        if any(statement.instructions[0].mnemonic == "s_swappc_b64" for statement in code.statements):
            message = f"LLVM's @{name} calls a helper, so its metrics would be incomplete"
            raise ReferenceCompileError(message, source.name)
        llvm_shaders.append(CompiledShader(shader.function, shader.target, code))
    return llvm_shaders
