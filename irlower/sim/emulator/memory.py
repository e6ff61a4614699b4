"""Vector memory instructions: buffer, global, flat, scratch and LDS."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from irlower.mc.instruction_parser import Operand
from irlower.mc.operands import M0
from irlower.sim.emulator.decoder import (
    SGPR,
    VGPR,
    ExecutionUnit,
    Executor,
    InstructionDecoder,
    execute_no_op,
    register_decoder,
)
from irlower.sim.emulator.waves import WaveState
from irlower.sim.errors import Violation
from irlower.sim.runtime import environment, textures
from irlower.sim.runtime.environment import Address
from irlower.sim.runtime.memory import ATOMIC_ALIASES, ATOMICS
from irlower.sim.semantics.arrays import (
    MASK_32,
    Array,
    get_bit_mask,
    join_dwords,
    make_constant,
    repack_bits,
    sign_extend,
    truncate_bits,
)
from irlower.sim.semantics.definitions import OPERAND_TYPES
from irlower.sim.semantics.float_instructions import pack_halves
from irlower.target import buffer_formats, processors
from irlower.target.subtarget import Target

type AddressFunction = Callable[[WaveState], Address]
_NAMED_SIZES = {"byte": 1, "short": 2, "dword": 4}
_SIZE_SUFFIX = re.compile(r"([us]?)(byte|short|dword)(?:x(\d+))?|([bui])(8|16|32|64|96|128|256|512)")
ADD_LANE_ID = 1 << 23  # in dword 3 of a descriptor


class DataShape:
    """The data size and extension in a mnemonic suffix such as `dwordx2`, `b64` or `d16_hi_u8`."""

    def __init__(self, decoder: InstructionDecoder, suffix: str) -> None:
        words = suffix.split("_")
        self.is_high, self.is_d16 = "hi" in words, "d16" in words
        match = _SIZE_SUFFIX.fullmatch("_".join(word for word in words if word not in ("hi", "d16")))
        if not match:
            raise decoder.make_not_modeled_error()
        self.size = int(match[5]) // 8 if match[5] else _NAMED_SIZES[match[2]] * int(match[3] or 1)
        self.is_signed = (match[1] or match[4]) in ("s", "i")
        self.registers = -(-self.size // 4)

    def extend_dword(self, word: Array) -> Array:
        if self.size >= 4:
            return word
        return (
            truncate_bits(sign_extend(word, 8 * self.size), 32)
            if self.is_signed
            else word & get_bit_mask(8 * self.size)
        )


def parse_cache_policy(decoder: InstructionDecoder) -> bool:
    """Consume the cache policy modifiers. Return True if they make an atomic return the old value."""
    returns = decoder.pop_flag("glc") or "RETURN" in decoder.modifiers.get("th", "")
    decoder.ignore_modifiers("slc", "dlc", "th", "scope", "nv")
    return returns


def _record_counter_event(decoder: InstructionDecoder, returns_data: bool) -> None:
    inst = decoder.inst
    inst.events.append("ds" if inst.unit is ExecutionUnit.DS else "load" if returns_data else "store")


def get_lds_alignment(target: Target, size: int) -> int:
    """In WGP mode, gfx10.1 needs natural alignment for an LDS access wider than a dword."""
    has_bug = target.generation == processors.GFX10 and not target.has_feature("cu_mode")
    return 1 << (size - 1).bit_length() if has_bug and size > 4 else 1


def _add_alignment_check(decoder: InstructionDecoder, size: int, compute_address: AddressFunction) -> AddressFunction:
    alignment = get_lds_alignment(decoder.target, size)
    if alignment == 1 or not decoder.name.startswith(("ds_", "flat_")):
        return compute_address
    message = f"in WGP mode an LDS access of {size} bytes needs an alignment of {alignment}"
    violation = Violation("misaligned LDS access", message, (decoder.inst.line,), "split the access")

    def compute_checked_address(waves: WaveState) -> Address:
        address = compute_address(waves)
        in_lds = address.start >> 32 == waves.environment.get_lds_address(make_constant(0)).start >> 32
        waves.record_violations([(violation, waves.exec & in_lds & (address.start % alignment != 0))])
        return address

    return compute_checked_address


def _check_scalar_loads(waves: WaveState, address: Address, size: int) -> None:
    waves.record_violations(waves.scalar_loads.check_store(waves.line, address, size, waves.exec))


def _decode_load(
    decoder: InstructionDecoder, data: Operand, data_shape: DataShape, compute_address: AddressFunction
) -> Executor:
    registers = decoder.record_write(data, data_shape.registers, VGPR)
    compute_address = _add_alignment_check(decoder, data_shape.size, compute_address)
    _record_counter_event(decoder, returns_data=True)

    def execute_instruction(waves: WaveState) -> None:
        words = waves.memory.load_bytes(compute_address(waves), data_shape.size, lanes=waves.exec)[0]
        if data_shape.is_d16:
            return waves.write_half(
                registers[0], data_shape.extend_dword(words[0]), data_shape.is_high or data.half == "h"
            )
        for register, word in zip(registers, words, strict=True):
            waves.write_register(register, data_shape.extend_dword(word))

    return execute_instruction


def record_store_data(decoder: InstructionDecoder, data: Operand, count: int, returns: bool = False) -> tuple[int, ...]:
    decoder.inst.traits.add("store")
    _record_counter_event(decoder, returns)
    return decoder.record_read(data, count, VGPR, "data")


def _get_writable_lanes(waves: WaveState, address: Address, size: int) -> Array:
    """Return EXEC without the lanes that store beyond the declared scratch size."""
    is_scratch = waves.environment.is_scratch(address)
    if waves.scratch_size is None or not is_scratch.any():
        return waves.exec
    is_out_of_bounds = (address.start & MASK_32) + size > waves.scratch_size
    return np.asarray(waves.exec & ~(is_scratch & is_out_of_bounds))


def _decode_store(
    decoder: InstructionDecoder, data: Operand, data_shape: DataShape, compute_address: AddressFunction
) -> Executor:
    registers = record_store_data(decoder, data, data_shape.registers)
    shift = 16 * (data_shape.is_high or data.half == "h")
    compute_address = _add_alignment_check(decoder, data_shape.size, compute_address)

    def execute_instruction(waves: WaveState) -> None:
        address, words = (compute_address(waves), [waves.read_register(register) >> shift for register in registers])
        _check_scalar_loads(waves, address, data_shape.size)
        waves.memory.store_bytes(
            address, data_shape.size, words, _get_writable_lanes(waves, address, data_shape.size), waves.line
        )

    return execute_instruction


def parse_atomic_suffix(decoder: InstructionDecoder, suffix: str) -> tuple[str, int]:
    """Return the operation and dword count for a `suffix` such as `add_rtn_u64` or `cmpswap_x2`."""
    suffix = suffix.replace("sub_clamp", "csub").replace("cond_sub", "condsub")
    name, *details = suffix.split("_")
    aliases = {"condsub": "usub_cond", "wrxchg": "xchg", "storexchg": "xchg", "cmpst": "cmpxchg", "cmpstore": "cmpxchg"}
    if {"f32", "f64", "flt"} & set(details):
        name = "f" + name
    elif name in ("min", "max") and {"u32", "u64", "uint"} & set(details):
        name = "u" + name
    name = (ATOMIC_ALIASES | aliases).get(name, name)
    if name not in ATOMICS:
        raise decoder.make_not_modeled_error()
    return name, 2 if suffix.endswith(("64", "x2")) else 1


def make_atomic_executor(
    name: str, count: int, data: Sequence[int], results: Sequence[int], compute_address: AddressFunction
) -> Executor:
    """`data` holds the operand registers, followed by the comparison value of a compare-and-swap."""

    def execute_instruction(waves: WaveState) -> None:
        address, width = compute_address(waves), 32 * count
        _check_scalar_loads(waves, address, 4 * count)
        operands = repack_bits([waves.read_register(register) for register in data], 32, width, len(data) // count)
        old = repack_bits(list(waves.memory.load_bytes(address, 4 * count)[0]), 32, width, 1)[0]
        old_value, new_value = waves.memory.serialize_atomics(address, old, name, operands, waves.exec)
        waves.memory.store_bytes(address, 4 * count, repack_bits([new_value], width, 32, count), waves.exec, waves.line)
        for register, word in zip(results, repack_bits([old_value], width, 32, count), strict=False):
            waves.write_register(register, word)

    return execute_instruction


def decode_tied_atomic(
    decoder: InstructionDecoder, data: Operand, name: str, count: int, compute_address: AddressFunction
) -> Executor:
    """Buffer and image atomics return the old value in their data registers."""
    returns = parse_cache_policy(decoder)
    registers = record_store_data(decoder, data, count * (1 + (name == "cmpxchg")), returns)
    results = registers[:count] if returns else ()
    decoder.inst.writes.update(results)
    return make_atomic_executor(name, count, registers, results, compute_address)


# Components of images and of formatted buffers.


def count_component_registers(decoder: InstructionDecoder, count: int, is_d16: bool) -> int:
    return (count + 1) // 2 if is_d16 and not decoder.target.has_feature("unpacked_d16") else count


def record_d16_range(decoder: InstructionDecoder, data: Operand, count: int) -> None:
    """gfx810 range-checks packed data as a VGPR for each component. So does gfx9, for a gather."""
    feature = "d16_gather_bug" if decoder.target.generation == processors.GFX9 else "d16_count_bug"
    is_affected = decoder.target.generation != processors.GFX9 or "gather4" in decoder.name
    if is_affected and decoder.target.has_feature(feature) and data.registers:
        first = data.registers[0]
        decoder.inst.roles["range checked"] = set(range(first, first + count))


def write_components(waves: WaveState, registers: Sequence[int], components: list[Array], is_d16: bool) -> None:
    if is_d16:
        halves, padding = (
            [textures.to_d16(component) for component in components],
            waves.generate_uninitialized(registers[0]),
        )
        if waves.target.has_feature("unpacked_d16"):
            components = [half.astype(np.uint32) for half in halves]
        else:
            highs = [*halves[1::2], padding & 0xFFFF]  # the padding is unused if the count is even
            components = list(map(pack_halves, halves[::2], highs, strict=False))
    for register, component in zip(registers, components, strict=False):
        waves.write_register(register, component)


def store_components(
    waves: WaveState, registers: Sequence[int], address: Address, channels: Sequence[int], is_d16: bool
) -> None:
    words = [waves.read_register(register) for register in registers]
    if is_d16:
        shifts = (0,) if waves.target.has_feature("unpacked_d16") else (0, 16)
        words = [word >> shift & 0xFFFF for word in words for shift in shifts]
    for channel, word in zip(channels, words, strict=False):
        waves.memory.store_bytes(address.add_offset(4 * channel), 4, [word], waves.exec, waves.line)


def _decode_formatted_access(
    decoder: InstructionDecoder, data: Operand, suffix: str, is_load: bool, compute_address: AddressFunction
) -> Executor:
    match = re.fullmatch(r"(d16_format|format_d16|format)_(x|xy|xyz|xyzw)", suffix)
    if not match:
        raise decoder.make_not_modeled_error()
    count, is_d16 = len(match[2]), "d16" in suffix
    size = count_component_registers(decoder, count, is_d16)
    if is_d16:
        record_d16_range(decoder, data, count)
    if not is_load:
        stored = record_store_data(decoder, data, size)
        return lambda waves: store_components(waves, stored, compute_address(waves), range(count), is_d16)
    loaded = decoder.record_write(data, size, VGPR)
    _record_counter_event(decoder, returns_data=True)
    return lambda waves: write_components(
        waves, loaded, list(waves.memory.load_bytes(compute_address(waves), 4 * count)[0]), is_d16
    )


# Addresses.


def _get_buffer_scratch_address(waves: WaveState, descriptor: list[Array], offset: Array, soffset: Array) -> Address:
    """The descriptor base and `soffset` are in bytes per wave; `offset` is in bytes per lane."""
    size = waves.target.wave_size
    base = join_dwords(descriptor[0], descriptor[1] & 0xFFFF) - environment.SCRATCH_BASE
    base = base + soffset - waves.scratch_offset
    wrong_stride = 8 << (descriptor[3] >> 21 & 3) != size
    return waves.environment.get_scratch_address(
        offset + truncate_bits(base // size, 32) + wrong_stride * np.uint32(1 << 30)
    )


def _make_scratch_base_check(
    decoder: InstructionDecoder, is_unsigned: bool
) -> Callable[[WaveState, list[Array], Array], Array]:
    """The function takes the address registers and their sum with the immediate. It returns the
    address that is accessed, which is out of range if a register is negative."""
    check = decoder.make_value_check(
        "negative scratch base",
        "an address register is negative, but the hardware takes it as unsigned",
        "add the offset to the register first",
    )

    def get_address(waves: WaveState, registers: list[Array], byte_address: Array) -> Array:
        for register in registers if is_unsigned else ():
            byte_address = np.where(check(waves, waves.exec & (register >> 31 != 0)), register, byte_address)
        return byte_address

    return get_address


def _parse_buffer_format(decoder: InstructionDecoder) -> int:
    text = decoder.modifiers.pop("format", str(buffer_formats.DEFAULT_FORMAT))
    for number, format in enumerate(buffer_formats.get_buffer_formats(decoder.target.generation)):
        if text in (format.text, str(number)):
            return number
    raise decoder.make_not_modeled_error(f"the format {text}")


def _decode_buffer_address(
    decoder: InstructionDecoder, vaddr: Operand, resource: Operand, soffset: Operand
) -> AddressFunction:
    format = _parse_buffer_format(decoder) if decoder.name.startswith("tbuffer") else None
    components = len(decoder.name.rpartition("_")[2]) if "format" in decoder.name else 0
    has_index, has_offset, is_addr64 = map(decoder.pop_flag, ("idxen", "offen", "addr64"))
    count = has_index + has_offset + 2 * is_addr64
    address = decoder.record_read(vaddr, count, VGPR) if count else ()
    registers, scalar = (
        decoder.record_read(resource, 4, SGPR, "resource"),
        decoder.make_sgpr_reader(soffset, "soffset"),
    )
    immediate = make_constant(decoder.pop_integer("offset"))
    decoder.inst.immediate = immediate.item()
    check_base = _make_scratch_base_check(decoder, decoder.target.generation < processors.GFX9)

    def compute_address(waves: WaveState) -> Address:
        descriptor = [waves.read_register(register) for register in registers]
        index = waves.read_register(address[0]) if has_index else make_constant(0)
        offset = immediate + waves.read_register(address[-1]) if has_offset else immediate
        is_scratch = (descriptor[1] & 0xFFFF == environment.SCRATCH_BASE >> 32) & (descriptor[3] & ADD_LANE_ID != 0)
        if (is_scratch | ~waves.running).all():
            decoder.program.scratch_descriptors.update(registers)
            offset = check_base(waves, [offset - immediate], offset)
            return _get_buffer_scratch_address(waves, descriptor, offset, scalar(waves))
        if format is not None:
            offset = offset + scalar(waves)
            return waves.environment.get_typed_buffer_address(descriptor, index, offset, format, components)
        if components:
            return waves.environment.get_texel_address(descriptor, [index, offset + scalar(waves)])
        if is_addr64:
            return waves.environment.get_global_address(
                join_dwords(*descriptor[:2]) + waves.read_pair(address[0]) + offset + scalar(waves)
            )
        return waves.environment.get_buffer_address(descriptor, index, offset + scalar(waves))

    return compute_address


@register_decoder(r"buffer_(load|store|atomic)_\w+|tbuffer_(load|store)_(d16_)?format_\w+", ExecutionUnit.VMEM)
def _decode_buffer(decoder: InstructionDecoder) -> Executor:
    _, access_kind, suffix = decoder.name.split("_", 2)
    data, *address = decoder.expect_operands(4)
    compute_address = _decode_buffer_address(decoder, address[0], address[1], address[2])
    if access_kind == "atomic":
        return decode_tied_atomic(decoder, data, *parse_atomic_suffix(decoder, suffix), compute_address)
    parse_cache_policy(decoder)
    status = data.registers[-1:] if access_kind == "load" and decoder.pop_flag("tfe") else ()
    if status:
        data = Operand(data.text, data.registers[:-1])
    if "format" in suffix:
        access = _decode_formatted_access(decoder, data, suffix, access_kind == "load", compute_address)
    else:
        access = (_decode_load if access_kind == "load" else _decode_store)(
            decoder, data, DataShape(decoder, suffix), compute_address
        )
    if not status:
        return access
    descriptor = decoder.record_read(address[1], 4, SGPR)
    decoder.record_write(Operand(data.text, status), 1, VGPR)

    def execute_instruction(waves: WaveState) -> None:
        access(waves)
        write_tfe_status(waves, status[0], [waves.read_register(register) for register in descriptor])

    return execute_instruction


def write_tfe_status(waves: WaveState, register: int, descriptor: Sequence[Array]) -> None:
    """`tfe` writes `register` only on failure, so the shader must initialize it to zero."""
    non_resident_lanes = waves.exec & ~waves.environment.is_resident(descriptor)
    waves.write_register(register, make_constant(1), non_resident_lanes)


def _decode_pointer_address(
    decoder: InstructionDecoder, segment: str, vaddr: Operand, saddr: Operand | None
) -> AddressFunction:
    offset, inst = decoder.pop_integer("offset"), decoder.inst
    if segment == "scratch":
        parts = [
            read(part)
            for read, part in ((decoder.make_vgpr_reader, vaddr), (decoder.make_sgpr_reader, saddr))
            if part and part.text != "off"
        ]
        inst.traits.add("scratch")
        check_base = _make_scratch_base_check(decoder, decoder.target.generation < processors.GFX12)

        def compute_scratch_address(waves: WaveState) -> Address:
            values = [part(waves) for part in parts]
            address = check_base(waves, values, sum(values, make_constant(offset)))
            return waves.environment.get_scratch_address(address)

        return compute_scratch_address
    if saddr is None or saddr.text == "off":
        parts = [decoder.make_reader(vaddr, OPERAND_TYPES["u64"], bank=VGPR)]
    else:
        parts = [decoder.make_reader(saddr, OPERAND_TYPES["u64"], bank=SGPR), decoder.make_vgpr_reader(vaddr)]
    # Before gfx9, which adds global instructions, a flat instruction is assumed not to access LDS unless a trial does.
    if segment == "flat" and decoder.target.generation >= processors.GFX9:
        inst.traits.add("flat")

    def compute_address(waves: WaveState) -> Address:
        address = sum((part(waves) for part in parts), make_constant(offset, 64))
        if segment == "global":
            return waves.environment.get_global_address(address)
        if (waves.exec & (address >> 32 == environment.SHARED_APERTURE)).any():
            inst.traits.add("flat")
        if (waves.exec & (address >> 32 == environment.PRIVATE_APERTURE)).any():
            inst.traits.add("scratch")
        return waves.environment.get_flat_address(address)

    return compute_address


@register_decoder(r"(global|flat|scratch)_(load|store|atomic)_\w+", ExecutionUnit.VMEM)
def _decode_flat(decoder: InstructionDecoder) -> Executor:
    segment, access_kind, suffix = decoder.name.split("_", 2)
    returns = parse_cache_policy(decoder) and access_kind == "atomic"
    operands = list(decoder.expect_operands(2 + returns + (segment != "flat")))
    saddr = None if segment == "flat" else operands.pop()
    if access_kind == "load":
        compute_address = _decode_pointer_address(decoder, segment, operands[1], saddr)
        return _decode_load(decoder, operands[0], DataShape(decoder, suffix), compute_address)
    compute_address = _decode_pointer_address(decoder, segment, operands[-2], saddr)
    if access_kind == "store":
        return _decode_store(decoder, operands[-1], DataShape(decoder, suffix), compute_address)
    name, count = parse_atomic_suffix(decoder, suffix)
    data = record_store_data(decoder, operands[-1], count * (1 + (name == "cmpxchg")), returns)
    return make_atomic_executor(
        name, count, data, decoder.record_write(operands[0], count, VGPR) if returns else (), compute_address
    )


@register_decoder(r"buffer_(wbinvl1(_vol|_sc)?|gl[01]_inv)|global_(inv|wb|wbinv)", ExecutionUnit.VMEM)
def _decode_cache_control(decoder: InstructionDecoder) -> Executor:
    decoder.ignore_modifiers("scope")
    if decoder.name.startswith("global"):
        _record_counter_event(decoder, returns_data=decoder.name == "global_inv")
    return execute_no_op


# LDS.


def _decode_lds_address(decoder: InstructionDecoder, operand: Operand, offset: int) -> AddressFunction:
    """Before gfx9, M0 holds an address limit, and an access beyond it does not reach the variables."""
    address = decoder.make_vgpr_reader(operand)
    limit = (
        decoder.make_implicit_reader(M0)
        if decoder.target.has_feature("lds_limit_in_m0")
        else lambda waves: make_constant(MASK_32)
    )

    def compute_address(waves: WaveState) -> Address:
        byte_address = address(waves) + make_constant(offset)
        return waves.environment.get_lds_address(
            np.where(byte_address < limit(waves) & get_bit_mask(17), byte_address, byte_address | 1 << 30)
        )

    return compute_address


def _split_operand(operand: Operand) -> list[Operand]:
    middle = len(operand.registers) // 2
    return [Operand(operand.text, part) for part in (operand.registers[:middle], operand.registers[middle:])]


@register_decoder(r"ds_((read|write)2(st64)?|(load|store)_2addr(_stride64)?)_b(32|64)", ExecutionUnit.DS)
def _decode_lds_pair(decoder: InstructionDecoder) -> Executor:
    data_shape, is_load = (DataShape(decoder, decoder.name[-3:]), bool(re.search("read|load", decoder.name)))
    stride = data_shape.size * (64 if re.search("st(ride)?64", decoder.name) else 1)
    operands = decoder.expect_operands(2 if is_load else 3)
    address_functions = [
        _decode_lds_address(decoder, operands[is_load], decoder.pop_integer(f"offset{index}") * stride)
        for index in (0, 1)
    ]
    addresses: list[Address] = []  # computed before a load can overwrite the address register
    parts = [
        (_decode_load if is_load else _decode_store)(decoder, data, data_shape, lambda waves: addresses.pop())
        for data in (_split_operand(operands[0]) if is_load else operands[1:])
    ]
    decoder.inst.events.pop()

    def execute_instruction(waves: WaveState) -> None:
        addresses[:] = [compute_address(waves) for compute_address in reversed(address_functions)]
        for part in parts:
            part(waves)

    return execute_instruction


@register_decoder(r"ds_(?!swizzle|b?permute|param|direct|read2|write2|\w+_2addr)\w+", ExecutionUnit.DS)
def _decode_lds(decoder: InstructionDecoder) -> Executor:
    access_kind, _, suffix = decoder.name[len("ds_") :].partition("_")
    offset = decoder.pop_integer("offset")
    if access_kind in ("read", "load"):
        data_shape, (data, address) = DataShape(decoder, suffix), decoder.expect_operands(2)
        return _decode_load(decoder, data, data_shape, _decode_lds_address(decoder, address, offset))
    if access_kind in ("write", "store"):
        data_shape, (address, data) = DataShape(decoder, suffix), decoder.expect_operands(2)
        return _decode_store(decoder, data, data_shape, _decode_lds_address(decoder, address, offset))
    name, count = parse_atomic_suffix(decoder, f"{access_kind}_{suffix}")
    returns = "rtn" in suffix
    operands = decoder.expect_operands(returns + 2 + (name == "cmpxchg"))
    # ds_cmpst has the comparison value first.
    sources = operands[returns + 1 :][:: -1 if access_kind == "cmpst" else 1]
    registers = [register for source in sources for register in decoder.record_read(source, count, VGPR)]
    decoder.inst.events.append("ds")
    results = decoder.record_write(operands[0], count, VGPR) if returns else ()
    return make_atomic_executor(
        name, count, registers, results, _decode_lds_address(decoder, operands[returns], offset)
    )
