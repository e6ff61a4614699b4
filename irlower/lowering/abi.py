"""The shader calling convention: argument and return registers, assigned exactly as by llc."""

from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.ir import types
from irlower.ir.module import INREG, Function, GlobalVariable, Module, Value
from irlower.ir.types import Type
from irlower.target.attributes import parse_integers
from irlower.target.subtarget import Target

SHADER_CONVENTIONS: Final = ("amdgpu_ps", "amdgpu_vs", "amdgpu_gs", "amdgpu_cs", "amdgpu_hs", "amdgpu_es", "amdgpu_ls")
PS_INPUT_COUNT: Final = 16
_BARYCENTRIC_INPUT_MASK: Final = 0x7F
_PERSPECTIVE_INPUT_MASK: Final = 0xF
_POSITION_W_INPUT_MASK: Final = 1 << 11
_MAX_ABI_SGPRS: Final = 106
_MAX_ABI_VGPRS: Final = 136
_MAX_WORKGROUP_SIZE: Final = 1024
_MIN_FREE_REGISTERS: Final = 24  # enough for the operands of any one instruction

# `ValueAssignment.packing`: how a scalar or vector is split across registers.
PACK_BITS: Final = 0  # 32 bits per register; unused bits of the last are undefined
PACK_ELEMENTS: Final = 1  # one element in the low bits of each register
PACK_F16_AS_F32: Final = 2  # one f16 element to a register, converted to f32


@final
class ValueAssignment:
    """The registers assigned to one scalar or vector: an argument, a return value or a struct member."""

    def __init__(self, type: Type, in_sgprs: bool, first_register: int, target: Target) -> None:
        self.type = type
        self.in_sgprs = in_sgprs
        self.first_register = first_register
        element = type.scalar_type
        is_unsupported_bfloat = element.text == "bfloat" and not target.has_feature("alu_16_bit")
        if is_unsupported_bfloat or (type.count > 1 and element.bits > 32 and element.bits % 32):
            raise UnsupportedError(
                f"cannot compile an argument or result of type {type.text} for {target.processor.name}"
            )
        if element is types.F16 and not target.has_feature("alu_16_bit"):
            self.packing = PACK_F16_AS_F32
        elif element.bits % 32 == 0 or (element.bits == 16 and target.has_feature("alu_16_bit")):
            self.packing = PACK_BITS
        else:
            self.packing = PACK_ELEMENTS if element.bits < 32 else PACK_BITS
        self.register_count = (type.bits + 31) // 32 if self.packing == PACK_BITS else type.count
        # Per dword or element.
        self.registers = list(range(first_register, first_register + self.register_count))
        if element.address_space == types.BUFFER_POINTER:
            # The lowest dword of a buffer pointer is its offset, but all descriptors are passed before the offsets.
            self.registers = [
                first_register + dword
                for index in range(type.count)
                for dword in (4 * type.count + index, *range(4 * index, 4 * index + 4))
            ]


@final
class ArgumentLayout:
    """`arguments[i]` lists the assignments of argument i; it is empty for an unallocated PS input."""

    def __init__(self) -> None:
        self.arguments: list[list[ValueAssignment]] = []
        self.sgpr_count = 0  # includes reserved SGPRs; the scratch wave offset follows
        self.vgpr_count = 0
        self.input_addr = 0  # PSInputAddr: the inputs that are allocated registers
        self.input_ena = 0  # PSInputEna: the inputs that the hardware initializes


def assign_argument_registers(function: Function, target: Target, is_used: list[bool]) -> ArgumentLayout:
    """Assign registers to the arguments of `function`. `is_used[i]` is True if argument i has a use."""
    layout = ArgumentLayout()
    # Under mesa3d, s[0:1] holds a hidden buffer pointer.
    layout.sgpr_count = 2 if target.os == "mesa3d" else 0
    is_pixel_shader = function.convention == "amdgpu_ps"
    if is_pixel_shader:
        _compute_ps_input_masks(function, target, is_used, layout)
    input_index = 0
    for argument in function.arguments:
        in_sgprs = bool(argument.flags & INREG)
        assignments = []
        for leaf in types.get_leaf_types(argument.type):
            if is_pixel_shader and not in_sgprs:
                # Llc allocates two PS inputs for it.
                if leaf.scalar_type.address_space == types.BUFFER_POINTER:
                    processor_name = target.processor.name
                    raise UnsupportedError(f"cannot compile a pixel input of type {leaf.text} for {processor_name}")
                input_index += 1
                if input_index <= PS_INPUT_COUNT and not layout.input_addr >> (input_index - 1) & 1:
                    continue
            first_register = layout.sgpr_count if in_sgprs else layout.vgpr_count
            assignments.append(ValueAssignment(leaf, in_sgprs, first_register, target))
            layout.sgpr_count += assignments[-1].register_count if in_sgprs else 0
            layout.vgpr_count += 0 if in_sgprs else assignments[-1].register_count
        layout.arguments.append(assignments)
    if is_pixel_shader:
        _ensure_barycentric_input(layout, target)
    _check_register_counts("takes", layout.sgpr_count, layout.vgpr_count, target)
    return layout


def _compute_ps_input_masks(function: Function, target: Target, is_used: list[bool], layout: ArgumentLayout) -> None:
    layout.input_addr = get_integer_attribute(function, "InitialPSInputAddr") & 0xFFFF
    input_index = 0
    for argument in function.arguments:
        if not argument.flags & INREG:
            for _ in types.get_leaf_types(argument.type):
                if input_index < PS_INPUT_COUNT and is_used[argument.number]:
                    layout.input_ena |= 1 << input_index
                input_index += 1
    layout.input_addr |= layout.input_ena
    if _is_invalid_input_mask(layout.input_addr):
        layout.vgpr_count = 2  # input 0 is force-enabled and occupies v0 and v1


def _ensure_barycentric_input(layout: ArgumentLayout, target: Target) -> None:
    if _is_invalid_input_mask(layout.input_addr):
        layout.input_addr |= 1
        layout.input_ena |= 1
    # Mesa sets PSInputEna itself when it links a prolog; PAL uses it unchanged.
    if target.os == "amdpal" and _is_invalid_input_mask(layout.input_ena):
        layout.input_ena |= layout.input_addr & -layout.input_addr


def _is_invalid_input_mask(input_mask: int) -> bool:
    """Return True if `input_mask` hangs the GPU: it has no barycentric input, or position w without
    a perspective one.
    """
    needs_perspective = bool(input_mask & _POSITION_W_INPUT_MASK) and not input_mask & _PERSPECTIVE_INPUT_MASK
    return not input_mask & _BARYCENTRIC_INPUT_MASK or needs_perspective


def assign_return_registers(function: Function, target: Target) -> list[ValueAssignment]:
    """Assign VGPRs to f32, f16 and scalar bfloat return values, and SGPRs to all other types."""
    assignments = []
    sgpr_count = vgpr_count = 0
    for leaf in types.get_leaf_types(function.return_type):
        in_sgprs = leaf.scalar_type is not types.F32 and leaf.scalar_type is not types.F16
        in_sgprs = in_sgprs and leaf.text != "bfloat"
        assignments.append(ValueAssignment(leaf, in_sgprs, sgpr_count if in_sgprs else vgpr_count, target))
        sgpr_count += assignments[-1].register_count if in_sgprs else 0
        vgpr_count += 0 if in_sgprs else assignments[-1].register_count
    _check_register_counts("returns", sgpr_count, vgpr_count, target)
    return assignments


def _check_register_counts(verb: str, sgpr_count: int, vgpr_count: int, target: Target) -> None:
    max_sgprs = min(_MAX_ABI_SGPRS, target.sgpr_limit)
    if sgpr_count > max_sgprs or vgpr_count > _MAX_ABI_VGPRS:
        raise UnsupportedError(
            f"the function {verb} {sgpr_count} SGPRs and {vgpr_count} VGPRs; "
            f"the calling convention allows at most {max_sgprs} and {_MAX_ABI_VGPRS}"
        )


def has_wqm_outputs(function: Function) -> bool:
    """Return True if the VGPR return values must be valid in helper lanes, as a prolog's must."""
    return function.convention == "amdgpu_ps" and "amdgpu-ps-wqm-outputs" in function.attributes


def find_init_exec(function: Function) -> Value | None:
    """Return the init.exec or init.exec.from.input in the first block of `function`."""
    for value in function.blocks[0].values:
        if value.op.startswith("llvm.amdgcn.init.exec"):
            return value
    return None


def get_max_workgroup_size(function: Function) -> int:
    """Return the maximum number of invocations in a workgroup of `function`."""
    text = function.attributes.get("amdgpu-flat-work-group-size")
    if text is None:
        return _MAX_WORKGROUP_SIZE if function.convention == "amdgpu_cs" else 1
    maximum = text.rpartition(",")[2].strip()
    if not (maximum.isascii() and maximum.isdigit() and len(maximum) < 9):
        raise UnsupportedError(f'the attribute "amdgpu-flat-work-group-size" must be MIN,MAX, not "{text}"')
    return min(int(maximum), _MAX_WORKGROUP_SIZE)


def get_register_limits(function: Function, target: Target, layout: ArgumentLayout) -> tuple[int, int]:
    """How many VGPRs and SGPRs the allocator may use."""
    required_vgprs, required_sgprs = layout.vgpr_count, layout.sgpr_count
    for piece in assign_return_registers(function, target):
        if piece.in_sgprs:
            required_sgprs = max(required_sgprs, piece.first_register + piece.register_count)
        else:
            required_vgprs = max(required_vgprs, piece.first_register + piece.register_count)
    vgpr_count, sgpr_count = (target.get_max_vgprs_for_workgroup(get_max_workgroup_size(function)), target.sgpr_limit)
    # As in llc, an occupancy that cannot be reached is no error.
    waves = parse_integers(function.attributes, "amdgpu-waves-per-eu", 2)[0]
    if 1 < waves <= target.get_occupancy(1):
        vgpr_count = min(vgpr_count, max(target.get_max_vgprs(waves), required_vgprs, _MIN_FREE_REGISTERS))
        sgprs_for_waves = target.get_sgpr_limit(2 * sgpr_count, waves)
        sgpr_count = min(sgpr_count, max(sgprs_for_waves, required_sgprs + _MIN_FREE_REGISTERS))
    if count := parse_integers(function.attributes, "amdgpu-num-vgpr")[0]:
        vgpr_count = min(vgpr_count, count)
        _check_register_limit("amdgpu-num-vgpr", count, count, required_vgprs)
    if count := parse_integers(function.attributes, "amdgpu-num-sgpr")[0]:
        sgpr_count = min(sgpr_count, target.get_sgpr_limit(count, 1))
        _check_register_limit("amdgpu-num-sgpr", count, sgpr_count, required_sgprs)
    return vgpr_count, sgpr_count


def _check_register_limit(name: str, value: int, available: int, required: int) -> None:
    if available < required:
        raise UnsupportedError(
            f'"{name}"="{value}" leaves {max(available, 0)} registers, but the arguments or results take {required}'
        )


def get_scratch_offset_sgpr(function: Function, target: Target, layout: ArgumentLayout) -> int:
    """Return the SGPR that holds the scratch wave offset at entry, before gfx11."""
    return 5 if target.is_merged_stage(function.convention) else layout.sgpr_count


def allocate_lds(module: Module, names: list[str], function: Function | None = None) -> tuple[dict[str, int], int]:
    """The addresses of the named LDS variables, and the bytes that they take in all.

    The bytes that the function's "amdgpu-lds-size" reserves and the variables with absolute
    addresses come first. An array of size zero is dynamic LDS, which begins where the rest ends.
    """
    variables = [module.variables[name] for name in names]
    variables.sort(key=lambda variable: (not variable.type.size, -variable.alignment))
    addresses = {}
    size = 0 if function is None else parse_integers(function.attributes, "amdgpu-lds-size", 2)[0]
    for variable in variables:
        address = _get_absolute_address(variable)
        if address is not None:
            addresses[variable.name] = address
            size = max(size, address + variable.type.size)
    for variable in variables:
        if variable.name not in addresses:
            size += -size % variable.alignment
            addresses[variable.name] = size
            size += variable.type.size
    return addresses, size


def _get_absolute_address(variable: GlobalVariable) -> int | None:
    """!absolute_symbol is a half-open range. Equal bounds mean any address."""
    node = variable.metadata.get("absolute_symbol")
    bounds = [] if node is None else node.get_integers()
    return bounds[0] if bounds and bounds[0] != bounds[1] else None


def get_integer_attribute(function: Function, name: str, default: int = 0) -> int:
    text = function.attributes.get(name)
    try:
        return default if text is None else int(text, 0)
    except ValueError:
        raise UnsupportedError(f'the attribute "{name}" must be an integer, not "{text}"') from None
