"""In-memory LLVM IR: modules, functions, blocks and values.

It is not lowered or simplified, and is immutable after parsing. The compiler builds its selection
graph from it, and the IR interpreter executes it directly.
"""

from typing import Final, final

from irlower.ir.types import VOID_TYPE, Type

# Value.flags: IR keywords and metadata that affect an instruction's semantics.
NNAN: Final = 1 << 0
NINF: Final = 1 << 1
NSZ: Final = 1 << 2
ARCP: Final = 1 << 3
CONTRACT: Final = 1 << 4
AFN: Final = 1 << 5
REASSOC: Final = 1 << 6
FAST: Final = (1 << 7) - 1
NUW: Final = 1 << 7
NSW: Final = 1 << 8  # on a getelementptr: `nusw`, which `inbounds` implies
EXACT: Final = 1 << 9
DISJOINT: Final = 1 << 10
NNEG: Final = 1 << 11
SAMESIGN: Final = 1 << 12
VOLATILE: Final = 1 << 13
ATOMIC: Final = 1 << 14
INVARIANT: Final = 1 << 15  # !invariant.load
NONTEMPORAL: Final = 1 << 16
INREG: Final = 1 << 17  # of an argument
WITHIN_1_ULP: Final = 1 << 18  # !fpmath allows an error of 1 ULP or more
WITHIN_2_5_ULP: Final = 1 << 19  # !fpmath allows 2.5 ULP or more
COARSE_GRAINED: Final = 1 << 20  # !amdgpu.no.fine.grained.memory: float atomics work on it
IGNORES_DENORMALS: Final = 1 << 21  # !amdgpu.ignore.denormal.mode
DEREFERENCEABLE: Final = 1 << 22  # of an argument: for MIN_DEREFERENCEABLE_BYTES or more
MIN_DEREFERENCEABLE_BYTES: Final = 1 << 16
UNROLL_DISABLE: Final = b"llvm.loop.unroll.disable"  # a hint in a back edge's !llvm.loop


@final
class SourceLocation:
    """A position in the shader's high-level source. A line or column of 0 is unknown."""

    def __init__(self, file: str, line: int, column: int, directory: str = "") -> None:
        self.file = file
        self.line = line
        self.column = column
        self.directory = directory  # what a relative `file` is relative to

    def __repr__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@final
class MetadataNode:
    """A tuple of nodes, constants, strings and nulls. A debug-info node has no operands."""

    def __init__(self, operands: list[MetadataNode | Value | bytes | None]) -> None:
        self.operands = operands

    def get_integers(self) -> list[int]:
        """The unsigned bit patterns of the operands that are scalar constants."""
        return [v.bits for v in self.operands if isinstance(v, Value) and v.op == "constant"]


# Shared by every value that has none: assign a new dictionary, and never add to these.
NO_ATTRIBUTES: Final[dict[str, str]] = {}
NO_METADATA: Final[dict[str, MetadataNode]] = {}


@final
class InstructionAttributes:
    """Opcode-specific fields. Instructions that have none share `NO_DETAILS`."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []  # branch targets (default first), or incoming blocks
        self.indices: list[int] = []  # of extractvalue and insertvalue
        # The type that getelementptr indexes, alloca allocates or byval copies.
        self.element_type: Type = VOID_TYPE
        self.alignment = 1
        self.ordering = ""  # of an atomic access or fence: "monotonic", "acquire"...
        self.failure_ordering = ""  # of a cmpxchg whose comparison fails
        self.scope = ""  # its syncscope; "" is the whole system
        self.text = ""  # a callee's name, an inline asm's template, or a metadata string
        self.constraints = ""  # of inline asm


NO_DETAILS: Final = InstructionAttributes()


@final
class Value:
    """An instruction, argument or constant.

    `op` is one of:

    - an LLVM opcode, joined to its predicate or operation: `fadd`, `icmp.slt`, `atomicrmw.add`;
    - an intrinsic's full name: `llvm.amdgcn.interp.inreg.p10`, `llvm.fma.f32`;
    - `call` (of the function `attributes.text`; "" if indirect) or `asm`;
    - `argument`, `global` (the variable or function `name`) or `metadata`;
    - a constant: `constant` (a scalar whose unsigned bit pattern is `bits`), `aggregate` (of
      `args`), `zero`, `undef` or `poison`.

    A constant expression is an instruction that belongs to no block. `args` are in the order of the
    IR text. A `switch` has its condition and then the case values.
    """

    def __init__(self, op: str, type: Type, args: list[Value]) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.name = ""  # with its % or @, as LLVM prints it
        self.flags = 0
        self.bits = 0
        self.details = NO_DETAILS
        self.number = -1  # 0-based over arguments, then instructions; -1 for a constant
        self.position = -1  # index of the source instruction in the input function
        self.attributes = NO_ATTRIBUTES  # of an argument or a call, as in Function.attributes
        self.metadata = NO_METADATA  # by kind, without the `!`; !dbg is `location`
        self.location: SourceLocation | None = None

    def clone(self) -> Value:
        """Return a shallow copy with its own `attributes`. Lists are shared."""
        copy = Value(self.op, self.type, self.args)
        copy.name, copy.flags, copy.bits = self.name, self.flags, self.bits
        copy.number, copy.position = self.number, self.position
        copy.attributes, copy.metadata = self.attributes, self.metadata
        copy.location = self.location
        old, new = self.details, InstructionAttributes()
        new.blocks, new.indices, new.element_type = old.blocks, old.indices, old.element_type
        new.alignment, new.ordering, new.scope = old.alignment, old.ordering, old.scope
        new.text, new.constraints = old.text, old.constraints
        new.failure_ordering = old.failure_ordering
        copy.details = new
        return copy

    def __repr__(self) -> str:
        return self.name or f"{self.op} {self.type.text}"


@final
class Block:
    def __init__(self, name: str) -> None:
        self.name = name  # without its %
        self.index = -1
        self.values: list[Value] = []

    @property
    def successors(self) -> list[Block]:
        return self.values[-1].details.blocks


@final
class Function:
    def __init__(self, name: str, convention: str, return_type: Type) -> None:
        self.name = name  # without its @, quotes or escapes
        self.convention = convention  # "amdgpu_ps", "amdgpu_cs"...; "" for a plain function
        self.return_type = return_type
        self.result_extension = ""  # "signext" or "zeroext", for a result narrower than 32 bits
        self.arguments: list[Value] = []
        self.blocks: list[Block] = []
        # By name, without quotes: {"target-cpu": "gfx900", "memory": "none", "strictfp": ""}.
        # `section`, `align`, `prefix` and `prologue` count as attributes.
        self.attributes: dict[str, str] = {}
        self.metadata = NO_METADATA
        self.location: SourceLocation | None = None
        self.value_count = 0  # one more than the highest Value.number

    def assign_numbers(self) -> None:
        """Number the blocks and values of a function that was built in memory."""
        instructions = [value for block in self.blocks for value in block.values]
        for index, block in enumerate(self.blocks):
            block.index = index
        for number, value in enumerate(self.arguments + instructions):
            value.number = number
        for position, value in enumerate(instructions):
            value.position = position
        self.value_count = len(self.arguments) + len(instructions)

    def has_alloca(self) -> bool:
        for block in self.blocks:
            for value in block.values:
                if value.op == "alloca":
                    return True
        return False

    def get_denormal_mode(self, bits: int) -> tuple[bool, bool]:
        """Return whether `bits`-wide floats flush denormal (results, inputs) to zero."""
        default_mode = self.attributes.get("denormal-fp-math", "ieee")
        mode = self.attributes.get("denormal-fp-math-f32", default_mode) if bits == 32 else default_mode
        results, _, inputs = mode.partition(",")
        return results == "preserve-sign", (inputs or results) == "preserve-sign"


@final
class GlobalVariable:
    def __init__(self, name: str, type: Type, address_space: int) -> None:
        self.name = name  # with its @, as in the Value that refers to it
        self.type = type
        self.address_space = address_space
        self.alignment = type.alignment
        self.is_constant = False
        self.is_thread_local = False
        self.section = ""
        self.initializer: Value | None = None
        self.metadata = NO_METADATA


@final
class Module:
    def __init__(self) -> None:
        self.triple = ""
        self.has_assembly = False  # module-level inline assembly
        self.functions: list[Function] = []  # definitions only
        self.variables: dict[str, GlobalVariable] = {}
        self.named_metadata: dict[str, MetadataNode] = {}  # by name, without the `!`


def break_reference_cycles(module: Module) -> None:
    """Clear the cyclic references of phis and branches so that reference counting frees `module`."""
    for function in module.functions:
        for block in function.blocks:
            for value in block.values:
                if value.op != "phi":
                    break
                value.args = []
            block.values = []
