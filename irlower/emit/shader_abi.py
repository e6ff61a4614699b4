"""Reports the ABI that the SPIR-V reader chose, as settings and as assembly comments."""

from typing import Final

from irlower.ir.spirv.interface import (
    DESCRIPTOR_ADDRESS_HIGH_BITS,
    AttributeSlot,
    DescriptorBinding,
    ShaderInterface,
    UserSgpr,
)
from irlower.mc.symbols import escape_unprintable

# In the order of their encodings in SPI_SHADER_COL_FORMAT and SPI_SHADER_Z_FORMAT.
_EXPORT_FORMATS: Final = (
    "ZERO", "32_R", "32_GR", "32_AR", "FP16_ABGR", "UNORM16_ABGR", "SNORM16_ABGR", "UINT16_ABGR", "SINT16_ABGR",
    "32_ABGR",
)  # fmt: skip
_DUAL_SOURCE_TARGET: Final = 21  # from gfx11, targets 21 and 22 use the format fields of mrt0 and mrt1


def _get_color_slot(target: int) -> int:
    return target - _DUAL_SOURCE_TARGET if target >= _DUAL_SOURCE_TARGET else target


def _get_sgpr_key(sgpr: UserSgpr) -> str:
    suffix = "" if sgpr.kind == "push_constant_pointer" else f"_{sgpr.value}"
    return f"{sgpr.kind.upper()}{suffix}_SGPR"


def get_abi_settings(interface: ShaderInterface) -> dict[str, int]:
    """Return what a driver must know beyond the register settings. docs/spirv.md lists the keys."""
    settings = {"ADDRESS_HIGH_BITS": DESCRIPTOR_ADDRESS_HIGH_BITS}
    for sgpr in interface.user_sgprs:
        settings[_get_sgpr_key(sgpr)] = sgpr.register
    for binding in interface.bindings:
        prefix = f"SET_{binding.set}_BINDING_{binding.binding}"
        settings[f"{prefix}_OFFSET"] = binding.offset
        settings[f"{prefix}_STRIDE"] = binding.stride
        if binding.sampler_offset >= 0:
            settings[f"{prefix}_SAMPLER_OFFSET"] = binding.offset + binding.sampler_offset
    for slot in interface.attributes:
        settings[f"{slot.built_in.upper() or f'LOCATION_{slot.location}'}_ATTRIBUTE"] = slot.number
    color_format = 0
    for export in interface.color_exports:
        settings[f"LOCATION_{export.location}{'_SOURCE_1' * export.blend_index}_EXPORT_TARGET"] = export.target
        color_format |= _EXPORT_FORMATS.index(export.export_format) << 4 * _get_color_slot(export.target)
    settings["SPI_SHADER_COL_FORMAT"] = color_format
    settings["SPI_SHADER_Z_FORMAT"] = _EXPORT_FORMATS.index(interface.depth_export_format)
    settings["SAMPLE_SHADING"] = int(interface.uses_sample_shading)
    return settings


def _format_names(names: tuple[str, ...]) -> str:
    text = ", ".join([name for name in names if name])
    return f" ({text})" if text else ""


def _format_user_sgpr(sgpr: UserSgpr) -> str:
    if sgpr.kind == "descriptor_set":
        return f"s{sgpr.register} = address of descriptor set {sgpr.value}"
    if sgpr.kind == "push_constant":
        return f"s{sgpr.register} = push constant at offset {sgpr.value}"
    return f"s{sgpr.register} = address of the push constants"


def _format_binding(binding: DescriptorBinding) -> str:
    text = f"{binding.set}.{binding.binding}{_format_names(binding.names)} = {binding.kind} at offset {binding.offset}"
    if binding.sampler_offset > 0:
        text += f", sampler at {binding.offset + binding.sampler_offset}"
    if binding.element_count != 1:
        text += f", {binding.element_count or 'unbounded'} elements, stride {binding.stride}"
    return text


def _format_attribute(slot: AttributeSlot) -> str:
    origin = slot.built_in or f"location {slot.location}"
    return f"attr{slot.number} = {origin}{_format_names(slot.names)}, {slot.mode}{', 16-bit' * slot.is_packed}"


def format_abi_comments(interface: ShaderInterface) -> str:
    lines = [f"UserSgpr: {_format_user_sgpr(sgpr)}" for sgpr in interface.user_sgprs]
    if {sgpr.kind for sgpr in interface.user_sgprs} - {"push_constant"}:
        lines.append(f"AddressHighBits: {DESCRIPTOR_ADDRESS_HIGH_BITS:#x}")
    lines += [f"Descriptor: {_format_binding(binding)}" for binding in interface.bindings]
    lines += [f"Attribute: {_format_attribute(slot)}" for slot in interface.attributes]
    for export in interface.color_exports:
        prefix = "dual_src_blend" if export.target >= _DUAL_SOURCE_TARGET else "mrt"
        origin = f"location {export.location}{', source 1' * export.blend_index}"
        target = f"{prefix}{_get_color_slot(export.target)}"
        lines.append(f"Export: {target} = {origin}, {export.color_format} as {export.export_format}")
    if interface.depth_outputs:
        lines.append(f"Export: mrtz = {', '.join(interface.depth_outputs)} as {interface.depth_export_format}")
    for constant in interface.spec_constants:
        lines.append(f"SpecConstant: {constant.id}{_format_names((constant.name,))} = {constant.type} {constant.value}")
    if interface.uses_sample_shading or interface.sample_count > 1:
        lines.append(f"Samples: {interface.sample_count}{', shaded individually' * interface.uses_sample_shading}")
    return "".join([f"; {escape_unprintable(line)}\n" for line in lines])
