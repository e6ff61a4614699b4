"""Splits a SPIR-V binary into instructions, and groups those into declarations and functions."""

import struct
from typing import Final, final

from irlower.ir.languages import SPIRV_MAGIC
from irlower.ir.module import SourceLocation
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.limits import MAX_ID_BOUND, MAX_MODULE_BYTES

_HEADER_WORDS: Final = 5
_SOURCE_LANGUAGE_HLSL: Final = 5
_DEBUG_INFO_SET: Final = "NonSemantic.Shader.DebugInfo."

type Decorations = dict[int, list[int]]  # from each decoration to its operands
NO_DECORATIONS: Final[dict[int, list[int]]] = {}

_TERMINATORS: Final = frozenset(
    [
        spv.OpBranch, spv.OpBranchConditional, spv.OpSwitch, spv.OpReturn, spv.OpReturnValue,
        spv.OpKill, spv.OpTerminateInvocation, spv.OpUnreachable,
    ]
)  # fmt: skip
_IGNORED: Final = frozenset(
    [
        spv.OpNop, spv.OpSourceContinued, spv.OpSourceExtension, spv.OpExtension,
        spv.OpModuleProcessed, spv.OpDecorateString, spv.OpMemberDecorateString, spv.OpDecorateId,
        spv.OpMemoryModel, spv.OpDecorationGroup, spv.OpAssumeTrueKHR,
    ]
)  # fmt: skip


def unpack_words(data: bytes) -> list[int]:
    byte_order = "<" if data.startswith(SPIRV_MAGIC[0]) else ">"
    return list(struct.unpack_from(f"{byte_order}{len(data) // 4}I", data))


def decode_string(words: list[int], start: int) -> str:
    packed = b"".join([word.to_bytes(4, "little") for word in words[start:]])
    return packed.partition(b"\0")[0].decode("utf-8", "replace")


@final
class Instruction:
    """`words[0]` is the opcode alone, so operands have the indices of the specification."""

    def __init__(self, words: list[int], offset: int, location: SourceLocation | None) -> None:
        self.words = words
        self.offset = offset  # in words, from the start of the module
        self.location = location


@final
class SpirvBlock:
    def __init__(self, label: Instruction) -> None:
        self.id = label.words[1]
        self.phis: list[Instruction] = []
        self.body: list[Instruction] = []
        self.merge: Instruction | None = None  # its OpSelectionMerge or OpLoopMerge
        self.terminator = label
        self.index = -1  # in SpirvFunction.structured_order
        self.written_ids: list[int] = []  # the variables and parameters that it may store to
        self.has_call = False


@final
class SpirvFunction:
    def __init__(self, header: Instruction) -> None:
        self.id = header.words[2]
        self.header = header
        self.parameters: list[Instruction] = []
        self.blocks: dict[int, SpirvBlock] = {}  # by label, the entry block first
        self.structured_order: list[SpirvBlock] = []
        self.callee_ids: list[int] = []
        self.instruction_count = 0


@final
class SpirvModule:
    def __init__(self) -> None:
        self.capabilities: list[Instruction] = []
        self.entry_points: list[Instruction] = []
        self.execution_modes: list[Instruction] = []
        self.declarations: list[Instruction] = []  # types, constants and global variables
        self.functions: dict[int, SpirvFunction] = {}
        self.instruction_sets: dict[int, str] = {}
        self.decorations: dict[int, Decorations] = {}
        self.member_decorations: dict[tuple[int, int], Decorations] = {}
        self.result_types: dict[int, int] = {}
        self.names: dict[int, list[int]] = {}  # each OpName, decoded only on demand
        self.member_names: dict[tuple[int, int], list[int]] = {}
        self.writes_images = False
        self.is_from_hlsl = False  # by its OpSource
        # The instruction being translated, for the location of an error.
        self.current_instruction: Instruction | None = None

    def get_decorations(self, id: int) -> Decorations:
        return self.decorations.get(id, NO_DECORATIONS)

    def get_member_decorations(self, id: int, index: int) -> Decorations:
        return self.member_decorations.get((id, index), NO_DECORATIONS)

    def get_debug_name(self, id: int) -> str:
        return decode_string(self.names[id], 2) if id in self.names else ""

    def get_member_name(self, id: int, index: int) -> str:
        words = self.member_names.get((id, index))
        return "" if words is None else decode_string(words, 3)


def _decode_words(data: bytes) -> list[int]:
    if not data.startswith(SPIRV_MAGIC):
        raise SpirvError("word 0 is not SPIR-V's magic number 0x07230203")
    if len(data) > MAX_MODULE_BYTES:
        raise SpirvError(f"the module has more than {MAX_MODULE_BYTES:,} bytes, which is the limit")
    if len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
        raise SpirvError(f"the module is truncated at word {len(data) // 4}")
    words = unpack_words(data)
    major, minor = words[1] >> 16, words[1] >> 8 & 0xFF
    if major != 1 or minor > 6:
        raise SpirvError(f"word 1 gives SPIR-V version {major}.{minor}; 1.0 to 1.6 are supported")
    if words[3] > MAX_ID_BOUND:
        raise SpirvError(f"word 3 gives the id bound {words[3]:,}; the limit is {MAX_ID_BOUND:,}")
    return words


def parse_module(data: bytes, module: SpirvModule, assembly_locations: list[SourceLocation]) -> None:
    """`assembly_locations` has each instruction's position in assembly text, for those without an OpLine."""
    _Parser(module).parse_words(_decode_words(data), assembly_locations[::-1])


@final
class _Parser:
    def __init__(self, module: SpirvModule) -> None:
        self.module = module
        self.function: SpirvFunction | None = None
        self.block: SpirvBlock | None = None
        self.location: SourceLocation | None = None
        self.strings: dict[int, str] = {}  # each OpString, and each DebugSource's file name
        self.literals: dict[int, int] = {}  # the first word of each OpConstant
        self.base_ids: dict[int, int] = {}  # from a derived pointer to its variable or parameter

    def parse_words(self, all_words: list[int], pending_locations: list[SourceLocation]) -> None:
        module = self.module
        id_bound = all_words[3]
        offset = _HEADER_WORDS
        while offset < len(all_words):
            word_count, opcode = all_words[offset] >> 16, all_words[offset] & 0xFFFF
            words = all_words[offset : offset + max(word_count, 1)]
            words[0] = opcode
            assembly_location = pending_locations.pop() if pending_locations else None
            instruction = module.current_instruction = Instruction(words, offset, self.location or assembly_location)
            if len(words) != word_count:
                remaining = len(all_words) - offset
                raise SpirvError(
                    f"the module is truncated: the word count is {word_count} and {remaining} remain"
                    if word_count
                    else "the word count is 0"
                )
            if opcode in spv.OPCODES_WITH_RESULT_TYPE:
                if words[2] in module.result_types or not 0 < words[2] < id_bound:
                    raise SpirvError(f"the result id is defined twice or is not below {id_bound}")
                module.result_types[words[2]] = words[1]
            self._parse_instruction(instruction)
            offset += word_count
        module.current_instruction = None
        if self.function is not None:
            raise SpirvError(f"the module is truncated at word {offset}, inside a function")

    def _parse_instruction(self, instruction: Instruction) -> None:
        words = instruction.words
        opcode = words[0]
        block = self.block
        if opcode == spv.OpLine:
            self.location = SourceLocation(self.strings.get(words[1], ""), words[2], words[3])
        elif opcode == spv.OpNoLine:
            self.location = None
        elif opcode in _IGNORED or self._parse_non_semantic(words):
            pass
        elif block is not None:
            self._parse_in_block(block, instruction)
        elif self.function is not None:
            self._parse_between_blocks(self.function, instruction)
        elif not self._parse_annotation(words):
            self._parse_global(instruction)

    def _parse_non_semantic(self, words: list[int]) -> bool:
        if words[0] != spv.OpExtInst and words[0] != spv.OpExtInstWithForwardRefsKHR:
            return False
        set_name = self.module.instruction_sets.get(words[3], "")
        if set_name.startswith(_DEBUG_INFO_SET):
            if words[4] == spv.DebugInfoDebugSource:
                self.strings[words[2]] = self.strings.get(words[5], "")
            elif words[4] == spv.DebugInfoDebugLine:
                line, column = self.literals.get(words[6], 0), self.literals.get(words[8], 0)
                self.location = SourceLocation(self.strings.get(words[5], ""), line, column)
            elif words[4] == spv.DebugInfoDebugNoLine:
                self.location = None
        return set_name.startswith(("NonSemantic.", "OpenCL.DebugInfo."))

    def _parse_annotation(self, words: list[int]) -> bool:
        module = self.module
        opcode = words[0]
        if opcode == spv.OpDecorate:
            module.decorations.setdefault(words[1], {})[words[2]] = words[3:]
        elif opcode == spv.OpMemberDecorate:
            module.member_decorations.setdefault((words[1], words[2]), {})[words[3]] = words[4:]
        elif opcode == spv.OpSource:
            module.is_from_hlsl = words[1] == _SOURCE_LANGUAGE_HLSL
        elif opcode == spv.OpName:
            module.names[words[1]] = words
        elif opcode == spv.OpMemberName:
            module.member_names[words[1], words[2]] = words
        elif opcode == spv.OpGroupDecorate:
            for target in words[2:]:
                module.decorations.setdefault(target, {}).update(module.get_decorations(words[1]))
        elif opcode == spv.OpGroupMemberDecorate:
            for index in range(2, len(words), 2):
                member = module.member_decorations.setdefault((words[index], words[index + 1]), {})
                member.update(module.get_decorations(words[1]))
        else:
            return False
        return True

    def _parse_global(self, instruction: Instruction) -> None:
        module = self.module
        words = instruction.words
        opcode = words[0]
        if opcode == spv.OpCapability:
            module.capabilities.append(instruction)
        elif opcode == spv.OpEntryPoint:
            module.entry_points.append(instruction)
        elif opcode == spv.OpExecutionMode or opcode == spv.OpExecutionModeId:
            module.execution_modes.append(instruction)
        elif opcode == spv.OpExtInstImport:
            module.instruction_sets[words[1]] = decode_string(words, 2)
        elif opcode == spv.OpString:
            self.strings[words[1]] = decode_string(words, 2)
        elif opcode == spv.OpFunction:
            self.function = module.functions[words[2]] = SpirvFunction(instruction)
        else:
            if opcode == spv.OpConstant:
                self.literals[words[2]] = words[3]
            module.declarations.append(instruction)

    def _parse_between_blocks(self, function: SpirvFunction, instruction: Instruction) -> None:
        words = instruction.words
        if words[0] == spv.OpLabel and words[1] not in function.blocks:
            self.block = function.blocks[words[1]] = SpirvBlock(instruction)
        elif words[0] == spv.OpFunctionParameter:
            function.parameters.append(instruction)
        elif words[0] == spv.OpFunctionEnd:
            self.function = self.location = None
        else:
            raise SpirvError("expected a new OpLabel or OpFunctionEnd")

    def _parse_in_block(self, block: SpirvBlock, instruction: Instruction) -> None:
        opcode = instruction.words[0]
        assert self.function is not None
        self.function.instruction_count += 1
        if opcode in _TERMINATORS:
            block.terminator = instruction
            self.block = None
        elif opcode == spv.OpPhi:
            block.phis.append(instruction)
        elif opcode == spv.OpSelectionMerge or opcode == spv.OpLoopMerge:
            block.merge = instruction
        else:
            block.body.append(instruction)
            self._record_writes(self.function, block, instruction.words)

    def _record_writes(self, function: SpirvFunction, block: SpirvBlock, words: list[int]) -> None:
        """A loop needs phis only for the variables that it may store to."""
        opcode = words[0]
        base_ids = self.base_ids
        if opcode in (spv.OpAccessChain, spv.OpInBoundsAccessChain, spv.OpCopyObject):
            base_ids[words[2]] = base_ids.get(words[3], words[3])
        elif opcode in (spv.OpStore, spv.OpCopyMemory, spv.OpAtomicStore):
            block.written_ids.append(base_ids.get(words[1], words[1]))
        elif opcode == spv.OpFunctionCall:
            function.callee_ids.append(words[3])
            block.has_call = True
            block.written_ids += [base_ids.get(id, id) for id in words[4:]]
        elif opcode == spv.OpExtInst and words[4] in (spv.GLSLModf, spv.GLSLFrexp):
            block.written_ids.append(base_ids.get(words[-1], words[-1]))
        elif opcode == spv.OpImageWrite:
            self.module.writes_images = True
        elif spv.OpAtomicExchange <= opcode <= spv.OpAtomicXor or opcode in (
            spv.OpAtomicFAddEXT,
            spv.OpAtomicFMinEXT,
            spv.OpAtomicFMaxEXT,
        ):
            block.written_ids.append(base_ids.get(words[3], words[3]))
