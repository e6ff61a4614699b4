"""Parses the canonical text that llvmlite prints into a `Module`.

Traversing llvmlite's objects is ten times slower, and does not expose predicates or flags.
"""

import re
import sys
from typing import Final, final

from irlower.ir import module, types
from irlower.ir.llvm.lexer import TokenCursor, decode_string, separate_tokens
from irlower.ir.llvm.metadata_parser import MetadataReader, parse_attribute, parse_attribute_group
from irlower.ir.module import Block, Function, GlobalVariable, InstructionAttributes, MetadataNode, Module, Value
from irlower.ir.types import Type

# The ways in which an instruction's operands are written.
_CALL: Final = 0
_TAIL_CALL: Final = 1
_BINARY: Final = 2
_CAST: Final = 3
_COMPARE: Final = 4
_MEMORY: Final = 5
_VALUE: Final = 6
_CONTROL_FLOW: Final = 7  # and every opcode that is unsupported


@final
class _Opcode:
    def __init__(self, name: str, syntax: int) -> None:
        self.name = sys.intern(name)  # so that comparing it with a literal usually compares two pointers
        self.syntax = syntax
        self.takes_flags = name not in ("bitcast", "extractelement", "insertelement")  # frequent; saves a lookup


_OPCODES: Final = {
    name: _Opcode(name, syntax)
    for syntax, names in {
        _CALL: "call",
        _TAIL_CALL: "tail notail musttail",
        _BINARY: "fadd fsub fmul fdiv frem add sub mul udiv sdiv urem srem and or xor shl lshr ashr",
        _CAST: "bitcast trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr "
        "addrspacecast",
        _COMPARE: "icmp fcmp",
        _MEMORY: "load store atomicrmw cmpxchg fence alloca",
        _VALUE: "extractelement insertelement shufflevector extractvalue insertvalue select fneg freeze getelementptr",
        _CONTROL_FLOW: "phi br switch ret",
    }.items()
    for name in names.split()
}
_ORDERINGS: Final = frozenset("unordered monotonic acquire release acq_rel seq_cst".split())
_METADATA_FLAGS: Final = {
    "!invariant.load": module.INVARIANT,
    "!nontemporal": module.NONTEMPORAL,
    "!amdgpu.no.fine.grained.memory": module.COARSE_GRAINED,
    "!amdgpu.ignore.denormal.mode": module.IGNORES_DENORMALS,
}
_FEATURE_FLAGS: Final = (b"amdgpu.xnack", b"amdgpu.sramecc")
_UNKNOWN_INTRINSIC: Final = re.compile(r"\n; Unknown intrinsic\n(?:;.*\n)*declare [^@]*(@[^(]*)")


def parse_canonical_text(text: str) -> Module:
    return _ModuleParser(text).parse_module()


@final
class _ModuleParser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.cursor = TokenCursor()
        self.attribute_groups: dict[str, str] = {}
        self.parsed_groups: dict[str, dict[str, str]] = {}
        self.metadata = MetadataReader(self.cursor.struct_lines)
        self.blocks: dict[str, Block] = {}
        # LLVM does not verify the operands of these, so they are parsed as ordinary calls.
        self.unknown_intrinsics: set[str] = set()
        self.intrinsic_names: dict[str, str] = {}  # by token, so that the calls of one intrinsic share a string
        self.lines: list[str] = []  # of the current function, in reverse order

    def parse_module(self) -> Module:
        result = Module()
        top_level_text, bodies = _split_functions(self.text)
        if "; Unknown intrinsic" in top_level_text:
            self.unknown_intrinsics.update(_UNKNOWN_INTRINSIC.findall(top_level_text))
        variables = self._index_top_level(top_level_text, result)
        for line in variables:
            self._parse_global_variable(line, result)
        for name in self.metadata.definitions:
            if not name[1].isdigit():
                result.named_metadata[name[1:]] = self.metadata.get_node(name)
        result.functions = [self._parse_function(body) for body in bodies]
        _apply_feature_flags(result)
        if "@llvm.experimental.constrained." in top_level_text:
            from irlower.ir.llvm.constrained import replace_constrained_intrinsics

            replace_constrained_intrinsics(result)
        if self.unknown_intrinsics:
            from irlower.ir.llvm.newer_syntax import resolve_newer_intrinsics

            resolve_newer_intrinsics(result)
        return result

    def _index_top_level(self, text: str, result: Module) -> list[str]:
        """Index metadata, attribute groups and named structs. Return the global variable lines."""
        variables = []
        for line in text.split("\n"):
            if not line or line[0] in ";d":  # a comment or a declaration
                continue
            if line.startswith("!"):
                name, _, node = line.partition(" = ")
                self.metadata.definitions[name] = node
            elif line.startswith("attributes "):
                name, _, group = line[len("attributes ") :].partition(" = ")
                self.attribute_groups[name] = group
            elif line.startswith("%"):
                tokens = [*separate_tokens(line).split(), "\n"]
                self.cursor.struct_lines[tokens[0]] = tokens
            elif line.startswith("@") and not line.startswith("@llvm."):  # such as @llvm.used
                variables.append(line)
            elif line.startswith("module asm"):
                result.has_assembly = True
            elif line.startswith("target triple"):
                result.triple = line.split('"')[1]
        return variables

    def _parse_global_variable(self, line: str, result: Module) -> None:
        cursor = self.cursor
        cursor.start_line(separate_tokens(line))
        name = cursor.consume_token()
        address_space = 0
        is_external = False
        while cursor.peek_token() not in ("global", "constant"):
            if cursor.peek_token() == "\n":
                return  # an alias
            is_external = is_external or cursor.peek_token() in ("external", "extern_weak")
            if cursor.accept_token("addrspace"):
                address_space = int(cursor.parse_parenthesized_token())
            else:
                cursor.skip_token()
        is_constant = cursor.consume_token() == "constant"
        variable = GlobalVariable(name, cursor.parse_type(), address_space)
        variable.is_constant = is_constant
        variable.is_thread_local = "thread_local" in cursor.tokens[: cursor.index]
        if not is_external:
            variable.initializer = cursor.parse_operand(variable.type)
        variable.metadata = self._parse_attachments()
        while cursor.peek_token() != "\n":
            keyword = cursor.consume_token()
            if keyword == "align":
                variable.alignment = int(cursor.consume_token())
            elif keyword == "section":
                variable.section = decode_string(cursor.consume_token())
        result.variables[name] = variable

    def _parse_function(self, body: str) -> Function:
        cursor = self.cursor
        cursor.values = {}
        self.blocks = {}
        header, _, instructions = body.partition(" {\n")
        self.lines = separate_tokens(instructions).split("\n")
        self.lines.reverse()
        function = self._parse_function_header(separate_tokens(header))
        number = len(function.arguments)
        values: list[Value] = []
        if self.lines[-1].startswith(" "):  # the entry block takes the next free number
            unnamed_count = sum([argument.name[1:].isdigit() for argument in function.arguments])
            values = self._start_block(function, str(unnamed_count))
        while self.lines:
            line = self.lines.pop()
            if line.startswith("  ") and line[2] != " ":  # deeper: a debug record
                cursor.start_line(line)
                value = self._parse_instruction()
                value.number = number
                value.position = number - len(function.arguments)
                number += 1
                values.append(value)
            elif line and not line.startswith(" "):
                values = self._start_block(function, line.partition(":")[0])
        function.value_count = number
        return function

    def _parse_function_header(self, line: str) -> Function:
        cursor = self.cursor
        cursor.start_line(line)
        convention = extension = ""
        while not cursor.is_at_type():
            if cursor.peek_token().startswith("amdgpu_") or cursor.peek_token().endswith("_kernel"):
                convention = cursor.peek_token()
            elif cursor.peek_token() in ("signext", "zeroext"):
                extension = cursor.peek_token()
            cursor.skip_token()
        return_type = cursor.parse_type()
        function = Function(decode_string(cursor.consume_token()), convention, return_type)
        function.result_extension = extension
        cursor.index += 1
        while not cursor.accept_token(")"):
            if not cursor.accept_token("..."):
                function.arguments.append(self._parse_argument(len(function.arguments)))
        function.metadata = self._parse_attachments()
        for index in range(cursor.index, len(cursor.tokens)):
            token = cursor.tokens[index]
            if token in self.attribute_groups:
                function.attributes.update(self._get_attribute_group(token))
            elif token == "section" or token == "align":
                function.attributes[token] = decode_string(cursor.tokens[index + 1])
            elif token == "prefix" or token == "prologue":
                function.attributes[token] = ""
            elif token == "!dbg":
                function.location = self.metadata.get_location(cursor.tokens[index + 1])
        return function

    def _get_attribute_group(self, name: str) -> dict[str, str]:
        if name not in self.parsed_groups:
            self.parsed_groups[name] = parse_attribute_group(self.attribute_groups[name])
        return self.parsed_groups[name]

    def _parse_attachments(self) -> dict[str, MetadataNode]:
        """The `!kind !node` pairs in the rest of the line, other than !dbg."""
        tokens = self.cursor.tokens
        attachments = {}
        for index in range(self.cursor.index, len(tokens) - 2):
            kind, node = tokens[index], tokens[index + 1]
            is_kind = kind[0] == "!" and not kind[1:].isdigit() and kind != "!dbg"
            if is_kind and node in self.metadata.definitions:
                attachments[kind[1:]] = self.metadata.get_node(node)
        return attachments or module.NO_METADATA

    def _parse_argument(self, number: int) -> Value:
        cursor = self.cursor
        argument = Value("argument", cursor.parse_type(), [])
        if not cursor.peek_token().startswith("%"):
            self._parse_parameter_attributes(argument)
        argument.name = cursor.consume_token()
        argument.number = number
        cursor.values[argument.name] = argument
        return argument

    def _parse_parameter_attributes(self, argument: Value) -> None:
        cursor = self.cursor
        argument.attributes = {}
        while not cursor.peek_token().startswith("%"):
            if cursor.accept_token("byval"):
                cursor.index += 1
                argument.attributes["byval"] = ""
                argument.details = InstructionAttributes()
                argument.details.element_type = cursor.parse_type()
                cursor.index += 1
            else:
                parse_attribute(cursor, argument.attributes)
        if "inreg" in argument.attributes:
            argument.flags |= module.INREG
        if int(argument.attributes.get("dereferenceable", "0")) >= module.MIN_DEREFERENCEABLE_BYTES:
            argument.flags |= module.DEREFERENCEABLE

    def _start_block(self, function: Function, name: str) -> list[Value]:
        block = self._get_or_create_block("%" + name)
        block.index = len(function.blocks)
        function.blocks.append(block)
        return block.values

    def _get_or_create_block(self, token: str) -> Block:
        block = self.blocks.get(token)
        if block is None:
            block = Block(decode_string(token))
            self.blocks[token] = block
        return block

    def _parse_instruction(self) -> Value:
        cursor = self.cursor
        name = cursor.tokens[0]
        if cursor.tokens[1] != "=":
            return self._attach_metadata(self._parse_operation())
        cursor.index = 2
        value = self._parse_operation()
        if cursor.tokens[cursor.index] != "\n":
            self._attach_metadata(value)
        definition = cursor.values.setdefault(name, value)
        if definition is not value:
            definition.op, definition.args, definition.flags = value.op, value.args, value.flags
            definition.details, definition.position = value.details, value.position
            definition.attributes, definition.metadata = value.attributes, value.metadata
            definition.location = value.location
        definition.name = name
        return definition

    def _attach_metadata(self, value: Value) -> Value:
        tokens = self.cursor.tokens
        for index in range(self.cursor.index, len(tokens) - 1):
            token = tokens[index]
            if token[0] == "#":
                value.attributes = self._get_attribute_group(token)
            elif token == "!dbg":
                value.location = self.metadata.get_location(tokens[index + 1])
            elif token[0] == "!" and not token[1:].isdigit():
                if value.metadata is module.NO_METADATA:
                    value.metadata = self._parse_attachments()
                value.flags |= _METADATA_FLAGS.get(token, 0)
                if token == "!fpmath":
                    value.flags |= _parse_fpmath_flags(value.metadata["fpmath"])
        return value

    def _parse_operation(self) -> Value:
        cursor = self.cursor
        token = cursor.consume_token()
        opcode = _OPCODES.get(token) or _Opcode(token, _CONTROL_FLOW)
        op, syntax = opcode.name, opcode.syntax
        if syntax == _TAIL_CALL:
            cursor.index += 1
        flags = cursor.parse_flags() if opcode.takes_flags else 0
        if syntax == _CALL or syntax == _TAIL_CALL:
            value = self._parse_call()
        elif syntax == _BINARY:
            type = cursor.parse_type()
            value = Value(op, type, [cursor.parse_operand(type), cursor.parse_operand(type)])
        elif syntax == _CAST:
            source = cursor.parse_typed_operand()
            cursor.index += 1
            value = Value(op, cursor.parse_type(), [source])
        elif syntax == _COMPARE:
            op += "." + cursor.consume_token()
            type = cursor.parse_type()
            operands = [cursor.parse_operand(type), cursor.parse_operand(type)]
            value = Value(op, _replace_element_type(type, types.I1), operands)
        elif syntax == _MEMORY:
            value = self._parse_memory_operation(op)
        elif syntax == _VALUE:
            value = self._parse_value_operation(op)
        else:
            value = self._parse_control_flow(op)
        value.flags |= flags
        return value

    def _parse_call(self) -> Value:
        cursor = self.cursor
        while not cursor.is_at_type():
            cursor.skip_token()
        call = Value("call", cursor.parse_type(), [])
        if cursor.peek_token() == "(":  # the parameter types of a variadic callee
            cursor.skip_group()
        callee = cursor.consume_token()
        intrinsic_name = self.intrinsic_names.get(callee)
        if intrinsic_name is not None:
            call.op = intrinsic_name
        elif callee.startswith("@llvm.") and callee not in self.unknown_intrinsics:
            call.op = self.intrinsic_names[callee] = callee[1:]
        else:
            call.details = InstructionAttributes()
            if callee == "asm":
                while not cursor.peek_token().startswith('"'):
                    if cursor.consume_token() == "sideeffect":
                        call.flags |= module.VOLATILE
                call.op = "asm"
                call.details.text = decode_string(cursor.consume_token())
                call.details.constraints = decode_string(cursor.consume_token())
            elif callee.startswith("@"):
                call.details.text = decode_string(callee)
            else:
                return call
        if call.op.startswith("llvm.mem"):
            call.details = InstructionAttributes()
            call.details.alignment = _get_common_alignment(cursor.tokens[cursor.index :])
        cursor.index += 1
        while cursor.tokens[cursor.index] != ")":
            call.args.append(cursor.parse_operand(cursor.parse_type()))
        cursor.index += 1
        return call

    def _parse_operands(self, count: int) -> list[Value]:
        return [self.cursor.parse_typed_operand() for _ in range(count)]

    def _parse_value_operation(self, op: str) -> Value:
        """Parse a vector, aggregate, select, unary or GEP instruction."""
        cursor = self.cursor
        if op == "extractelement":
            args = self._parse_operands(2)
            return Value(op, args[0].type.scalar_type, args)
        if op == "select" or op == "insertelement":
            args = self._parse_operands(3)
            return Value(op, args[1 if op == "select" else 0].type, args)
        if op == "fneg" or op == "freeze":
            args = self._parse_operands(1)
            return Value(op, args[0].type, args)
        if op == "shufflevector":
            args = self._parse_operands(3)
            return Value(op, _replace_element_type(args[2].type, args[0].type.scalar_type), args)
        if op == "extractvalue" or op == "insertvalue":
            args = self._parse_operands(1 if op == "extractvalue" else 2)
            value = _create_with_attributes(op, args[0].type, args)
            while cursor.peek_token().isdigit():
                value.details.indices.append(int(cursor.consume_token()))
                if op == "extractvalue":
                    value.type = value.type.get_member_type(value.details.indices[-1])
            return value
        return self._parse_getelementptr()

    def _parse_getelementptr(self) -> Value:
        cursor = self.cursor
        element = cursor.parse_type()
        args = self._parse_operands(1)
        value = _create_with_attributes("getelementptr", args[0].type, args)
        value.details.element_type = element
        while cursor.is_at_type():
            args.append(cursor.parse_typed_operand())
            if args[-1].type.kind == types.VECTOR:
                value.type = _replace_element_type(args[-1].type, value.type.scalar_type)
        return value

    def _parse_control_flow(self, op: str) -> Value:
        cursor = self.cursor
        value = _create_with_attributes(op, types.VOID_TYPE, [])
        if op == "phi":
            value.type = cursor.parse_type()
            while cursor.accept_token("["):
                value.args.append(cursor.parse_operand(value.type))
                value.details.blocks.append(self._get_or_create_block(cursor.consume_token()))
                cursor.index += 1
        elif op == "ret":
            if not cursor.accept_token("void"):
                value.args.append(cursor.parse_typed_operand())
        elif op == "br":
            self._parse_operands_and_labels(value)
        elif op == "switch":
            self._parse_operands_and_labels(value)
            cursor.start_line(self.lines.pop())
            while cursor.peek_token() != "]":
                self._parse_operands_and_labels(value)
                cursor.start_line(self.lines.pop())
        return value  # other opcodes are unsupported, so their operands are not parsed

    def _parse_operands_and_labels(self, value: Value) -> None:
        cursor = self.cursor
        while cursor.is_at_type() and cursor.peek_token() != "[":
            if cursor.accept_token("label"):
                value.details.blocks.append(self._get_or_create_block(cursor.consume_token()))
            else:
                value.args.append(cursor.parse_typed_operand())

    def _parse_memory_operation(self, op: str) -> Value:
        cursor = self.cursor
        value = _create_with_attributes(op, types.VOID_TYPE, [])
        if op == "load":
            value.type = cursor.parse_type()
            value.args = self._parse_operands(1)
        elif op == "store":
            value.args = self._parse_operands(2)
        elif op == "atomicrmw":
            value.op += "." + cursor.consume_token()
            value.args = self._parse_operands(2)
            value.type = value.args[1].type
        elif op == "cmpxchg":
            value.args = self._parse_operands(3)
            value.type = types.get_struct_type([value.args[1].type, types.I1])
        elif op == "alloca":
            value.details.element_type = cursor.parse_type()
            value.args = self._parse_operands(1 if cursor.is_at_type() else 0)
            value.type = types.get_pointer_type(0)
        while cursor.peek_token()[0] not in "!\n":
            token = cursor.consume_token()
            if token == "align":
                value.details.alignment = int(cursor.consume_token())
            elif token == "syncscope":
                value.details.scope = decode_string(cursor.parse_parenthesized_token())
            elif token == "addrspace":
                value.type = types.get_pointer_type(int(cursor.parse_parenthesized_token()))
            elif token in _ORDERINGS and not value.details.ordering:
                value.details.ordering = token
            elif token in _ORDERINGS:
                value.details.failure_ordering = token
        return value


def _split_functions(text: str) -> tuple[str, list[str]]:
    """Return the text outside the function definitions, and each of those without `define` and `}`."""
    top_level_parts, bodies = [], []
    end = 0
    while (start := text.find("\ndefine ", end)) >= 0:
        top_level_parts.append(text[end:start])
        end = text.find("\n}\n", start)
        bodies.append(text[start + len("\ndefine ") : end])
        end += len("\n}")
    return "".join([*top_level_parts, text[end:]]), bodies


def _apply_feature_flags(result: Module) -> None:
    """Newer LLVM has two features as module flags. They become each function's last features."""
    flags = result.named_metadata.get("llvm.module.flags")
    for flag in [] if flags is None else flags.operands:
        if not isinstance(flag, MetadataNode):
            continue
        _, key, value = flag.operands
        if isinstance(key, bytes) and key in _FEATURE_FLAGS and isinstance(value, Value):
            switch = (",+" if value.bits else ",-") + key.decode().removeprefix("amdgpu.")
            for function in result.functions:
                features = function.attributes.get("target-features", "")
                function.attributes["target-features"] = features + switch


def _create_with_attributes(op: str, type: Type, args: list[Value]) -> Value:
    value = Value(op, type, args)
    value.details = InstructionAttributes()
    return value


def _get_common_alignment(arguments: list[str]) -> int:
    """Return the minimum `align` of the pointer `arguments`, or 1 if any has none."""
    alignments = [int(arguments[index + 1]) for index, token in enumerate(arguments) if token == "align"]
    return min(alignments, default=1) if len(alignments) == arguments.count("ptr") else 1


def _replace_element_type(shape: Type, element: Type) -> Type:
    return types.get_vector_type(shape.count, element) if shape.kind == types.VECTOR else element


def _parse_fpmath_flags(node: MetadataNode) -> int:
    ulps = node.get_integers()[0]  # positive floats compare as their bit patterns do
    one_ulp_flag = module.WITHIN_1_ULP if ulps >= 0x3F800000 else 0
    return one_ulp_flag | (module.WITHIN_2_5_ULP if ulps >= 0x40200000 else 0)
