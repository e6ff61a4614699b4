"""LLVM's types, with the sizes and alignments that they have on AMD GPUs."""

from typing import Final, final

from irlower.errors import UnsupportedError

MAX_LEAF_COUNT: Final = 1_000_000  # of a value or initializer; in-memory types may be larger

VOID: Final = 0
INTEGER: Final = 1
FLOAT: Final = 2
POINTER: Final = 3
VECTOR: Final = 4
ARRAY: Final = 5
STRUCT: Final = 6
OPAQUE: Final = 7  # label, metadata, token and target types

# Address spaces.
FLAT: Final = 0
GLOBAL: Final = 1
LDS: Final = 3
CONSTANT: Final = 4
SCRATCH: Final = 5
CONSTANT_32BIT: Final = 6
BUFFER_POINTER: Final = 7
BUFFER_RESOURCE: Final = 8

_POINTER_BITS: Final = {2: 32, 3: 32, 5: 32, 6: 32, 7: 160, 8: 128, 9: 192}
_FLOAT_BITS: Final = {
    "half": 16,
    "float": 32,
    "double": 64,
    "bfloat": 16,
    "x86_fp80": 80,
    "fp128": 128,
    "ppc_fp128": 128,
}


@final
class Type:
    """An LLVM type. Types are interned, so compare them with `is`.

    `text` is the IR syntax and `suffix` the intrinsic name mangling (`f32`, `v2f16`, `p1`). `bits`
    is the width of a scalar or vector, and `size` the array stride in bytes. `members` holds a
    struct's field types, or the element type of a vector or array, and `count` the number of fields
    or elements.
    """

    def __init__(self, kind: int, text: str, suffix: str, bits: int) -> None:
        self.kind = kind
        self.text = text
        self.suffix = suffix
        self.bits = bits
        self.count = 1
        self.members: list[Type] = []
        self.offsets: list[int] = []  # of a struct's fields, in bytes
        self.address_space = 0
        self.depth = 0  # nesting depth of structs and arrays
        self.leaf_count = 1  # an empty struct counts as one
        self.alignment = 1 << max((bits + 7) // 8 - 1, 0).bit_length()
        self.size = self.alignment if bits else 0
        self.vector_types: dict[int, Type] = {}  # those of this element type, by length

    @property
    def scalar_type(self) -> Type:
        """The element type of a vector, or else the type itself."""
        return self.members[0] if self.kind == VECTOR else self

    def get_member_type(self, index: int) -> Type:
        return self.members[index if self.kind == STRUCT else 0]

    def get_member_offset(self, index: int) -> int:
        return self.offsets[index] if self.kind == STRUCT else index * self.members[0].size

    def __repr__(self) -> str:
        return self.text


_interned: Final[dict[str, Type]] = {}
_pointer_types: Final[dict[int, Type]] = {}


def _intern_type(new_type: Type) -> Type:
    return _interned.setdefault(new_type.text, new_type)


def get_named_type(text: str) -> Type:
    """Return the type for the single token `text`, such as `i32`, `float`, `ptr` or `void`."""
    cached_type = _interned.get(text)
    if cached_type is not None:
        return cached_type
    if text == "ptr":
        return get_pointer_type(FLAT)
    if text in _FLOAT_BITS:
        bits = _FLOAT_BITS[text]
        suffix = f"f{bits}" if text in ("half", "float", "double") else text
        return _intern_type(Type(FLOAT, text, suffix, bits))
    if text[0] == "i" and text[1:].isdigit():
        new_type = Type(INTEGER, text, text, int(text[1:]))
        new_type.alignment = min(new_type.alignment, 8)
        new_type.size = _align_size((new_type.bits + 7) // 8, new_type.alignment)
        return _intern_type(new_type)
    return _intern_type(Type(VOID if text == "void" else OPAQUE, text, text, 0))


def get_integer_type(bits: int) -> Type:
    return get_named_type(f"i{bits}")


def get_pointer_type(address_space: int) -> Type:
    cached_type = _pointer_types.get(address_space)
    if cached_type is not None:
        return cached_type
    text = f"ptr addrspace({address_space})" if address_space else "ptr"
    new_type = Type(POINTER, text, f"p{address_space}", _POINTER_BITS.get(address_space, 64))
    new_type.address_space = address_space
    return _pointer_types.setdefault(address_space, new_type)


def get_vector_type(count: int, element: Type) -> Type:
    cached_type = element.vector_types.get(count)
    if cached_type is not None:
        return cached_type
    new_type = Type(VECTOR, f"<{count} x {element.text}>", f"v{count}{element.suffix}", count * element.bits)
    new_type.count = count
    new_type.members = [element]
    return element.vector_types.setdefault(count, new_type)


def get_array_type(count: int, element: Type) -> Type:
    new_type = Type(ARRAY, f"[{count} x {element.text}]", f"a{count}{element.suffix}", 0)
    new_type.count = count
    new_type.members = [element]
    new_type.alignment = element.alignment
    new_type.size = count * element.size
    new_type.depth = element.depth + 1
    new_type.leaf_count = min(max(count * element.leaf_count, 1), MAX_LEAF_COUNT + 1)
    return _intern_type(new_type)


def get_struct_type(fields: list[Type], packed: bool = False) -> Type:
    text = "{ " + ", ".join([field.text for field in fields]) + " }"
    suffix = "sl_" + "".join([field.suffix for field in fields]) + "s"
    new_type = Type(STRUCT, f"<{text}>" if packed else text, suffix, 0)
    new_type.count = len(fields)
    new_type.members = fields
    for field in fields:
        alignment = 1 if packed else field.alignment
        new_type.offsets.append(_align_size(new_type.size, alignment))
        new_type.size = new_type.offsets[-1] + field.size
        new_type.alignment = max(new_type.alignment, alignment)
        new_type.depth = max(new_type.depth, field.depth + 1)
    new_type.leaf_count = max(sum([field.leaf_count for field in fields]), 1)
    new_type.size = _align_size(new_type.size, new_type.alignment)
    return _intern_type(new_type)


def get_leaf_types(type: Type) -> list[Type]:
    """Return the scalar and vector types in `type`, flattening structs and arrays."""
    if type.kind == STRUCT or type.kind == ARRAY:
        return [leaf for leaf, _ in get_leaf_offsets(type)]
    return [] if type.kind == VOID else [type]


def get_leaf_offsets(type: Type, base_offset: int = 0) -> list[tuple[Type, int]]:
    """Return (leaf type, byte offset) for each leaf of `type`, starting at `base_offset`."""
    if type.kind != STRUCT and type.kind != ARRAY:
        return [(type, base_offset)]
    if type.leaf_count > MAX_LEAF_COUNT:
        raise UnsupportedError(f"a value has more than {MAX_LEAF_COUNT:,} elements, which is the limit")
    return [
        leaf_and_offset
        for index in range(type.count)
        for leaf_and_offset in get_leaf_offsets(
            type.get_member_type(index), base_offset + type.get_member_offset(index)
        )
    ]


def _align_size(size: int, alignment: int) -> int:
    return (size + alignment - 1) // alignment * alignment


VOID_TYPE: Final = get_named_type("void")
I1: Final = get_named_type("i1")
I8: Final = get_named_type("i8")
I16: Final = get_named_type("i16")
I32: Final = get_named_type("i32")
I64: Final = get_named_type("i64")
F16: Final = get_named_type("half")
F32: Final = get_named_type("float")
F64: Final = get_named_type("double")
