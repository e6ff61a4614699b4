"""Per-function analyses that the interpreter computes once, before any trial."""

from functools import cached_property

from irlower.ir import module as ir, types
from irlower.ir.llc_attributes import FLAGS_BY_ATTRIBUTE
from irlower.ir.module import Function
from irlower.ir.source import Source
from irlower.ir.types import Type
from irlower.options import Options
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.aliases import find_aliasing_arguments
from irlower.sim.interpreter.function_body import FunctionBody, count_elements
from irlower.sim.interpreter.input_types import InputKindAnalysis
from irlower.sim.interpreter.modes import ExecutionModeAnalysis
from irlower.sim.interpreter.registry import get_base_name
from irlower.sim.runtime.values import get_scalar_types
from irlower.sim.semantics import ModeRegister
from irlower.sim.semantics.intrinsics import INTRINSIC_INSTRUCTIONS
from irlower.target.subtarget import get_function_target

MAX_ELEMENT_COUNT = 4096  # of one vector, array or struct
_QUAD_LOCAL_PREFIXES = (
    "interp.",
    "lds.param.",
    "image.",
    "s.buffer.",
    "raw.",
    "struct.",
    "exp",
    "kill",
    "wqm",
    "softwqm",
)


def _is_quad_local(name: str) -> bool:
    intrinsic = name.removeprefix("amdgcn.")
    if intrinsic == name:
        return name != "asm"
    return intrinsic.startswith(_QUAD_LOCAL_PREFIXES) or (intrinsic in INTRINSIC_INSTRUCTIONS and "mbcnt" not in name)


class FunctionAnalysis(FunctionBody):
    def __init__(self, source: Source, function: Function, options: Options, *, strict: bool) -> None:
        module = source.module
        super().__init__(module, function)
        self.target = get_function_target(
            function.attributes, module.triple, options.mcpu, options.mtriple, options.mattr
        )
        self.mode = ModeRegister.from_function(function, self.target)  # at the entry of the machine code
        self.ir_mode = ModeRegister(self.mode.bits & ~0xF, self.target)  # the IR always rounds to nearest
        # Applied to every instruction.
        self.flags = ir.CONTRACT if options.fp_contract == "fast" else 0
        for attribute, flags in FLAGS_BY_ATTRIBUTE.items():
            self.flags |= flags if function.attributes.get(attribute) == "true" else 0

        self.init_exec = next((v for v in function.blocks[0].values if v.op.startswith("llvm.amdgcn.init.exec")), None)
        self.max_element_count = max(1, *map(count_elements, {value.type for value in self.live_values}))
        self.modes = ExecutionModeAnalysis(self, require_exact_after_wqm=strict)
        self.input_kinds = InputKindAnalysis(self)
        self.aliasing_arguments = find_aliasing_arguments(module, self, self.input_kinds)

        self.variables = [
            module.variables[name]
            for name in sorted({value.name for value in self.live_values if value.op == "global"})
            if name in module.variables
        ]
        self.lds_variables = [item for item in self.variables if item.address_space == types.LDS]
        self.allocas = [value for value in self.block_index_by_value if value.op == "alloca"]

    def check_is_modeled(self) -> None:
        """Raise `NotModeledError` before a handler takes a value's format from its width alone."""
        if self.max_element_count > MAX_ELEMENT_COUNT:
            raise NotModeledError(f"a value has {self.max_element_count} elements; the limit is {MAX_ELEMENT_COUNT}")
        for value_type, position in self._first_positions.items():
            try:
                get_scalar_types(value_type)
            except NotModeledError as error:
                raise NotModeledError(error.message, position=position) from None

    @cached_property
    def _first_positions(self) -> dict[Type, int]:
        """For operand type that the instructions make or read, the position of the first one."""
        positions: dict[Type, int] = {}
        for value in self.block_index_by_value:
            for operand in (value, *value.args):
                if operand.op != "metadata":
                    positions.setdefault(operand.type, value.position)
        return positions

    @cached_property
    def has_independent_quads(self) -> bool:
        """True if a quad can be interpreted without the rest of its wave."""
        names = {get_base_name(value.op) for value in self.block_index_by_value}
        return not self.writes_shared_memory and all(map(_is_quad_local, names))

    def get_compared_constants(self, opcodes: tuple[str, ...]) -> list[int]:
        """Return the constant operands of up to 32 bits, except f16, of the instructions in `opcodes`."""
        return [
            arg.bits
            for value in self.block_index_by_value
            if value.op.startswith(opcodes)
            for arg in value.args
            if arg.op == "constant" and arg.type.bits <= 32 and arg.type is not types.F16
        ]
