"""The decoding context of one function: its target, labels and symbols, and the violations found."""

import re
from bisect import bisect_left
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import accumulate

from irlower.mc.asm_parser import AssemblyListing
from irlower.mc.instruction_parser import AssemblySyntaxError
from irlower.sim.errors import NotModeledError, Violation
from irlower.sim.runtime import environment
from irlower.sim.runtime.textures import ImageDimension
from irlower.target.subtarget import Target

_RELOCATION = re.compile(r"(.+?)@(rel32|gotpcrel32|abs32)@(lo|hi)([-+]\d+)?")
_DISTANCE = re.compile(r"\(([\w.$]+)-([\w.$]+)\)(&4294967295|&0xffffffff|>>32)")
_NAMED_VALUES = {
    "null": 0,
    "SCRATCH_RSRC_DWORD0": 0,
    "SCRATCH_RSRC_DWORD1": environment.SCRATCH_BASE >> 32,
    "src_shared_base": environment.SHARED_APERTURE << 32,
    "src_private_base": environment.PRIVATE_APERTURE << 32,
}
GOT_ENTRY_OFFSET = 8
MAX_INSTRUCTION_COUNT = 100_000  # of one function, in the IR and in the machine code without its scheduling hints


def get_data_address(symbol: str) -> int:
    return environment.get_symbol_address(symbol.strip('"').removeprefix(".L"))


class ProgramContext:
    def __init__(
        self,
        listing: AssemblyListing,
        function: str,
        target: Target,
        image_dimensions: Mapping[tuple[str, bool], Collection[ImageDimension]] | None = None,
        lds_addresses: Mapping[str, int] | None = None,
        ignored_rules: frozenset[str] = frozenset(),
    ) -> None:
        """`image_dimensions` and `lds_addresses` say what a descriptor and a linker would know."""
        self.ignored_rules = ignored_rules
        self.listing = listing
        self.code = listing.functions[function]
        if (count := sum(not statement.is_hint for statement in self.code.statements)) > MAX_INSTRUCTION_COUNT:
            raise NotModeledError(f"the machine code has {count} instructions; the limit is {MAX_INSTRUCTION_COUNT}")
        self.target = target
        self.image_dimensions = image_dimensions  # None if there is no IR
        self.lds_addresses = lds_addresses or {}
        self.violations: dict[tuple[str, int], Violation] = {}
        self.symbols: set[str] = set()
        self.scratch_descriptors: set[int] = set()  # the SGPRs through which a buffer instruction has accessed scratch
        self.far_target: int | None = None

    @cached_property
    def addresses(self) -> list[int]:
        """The address of each instruction, and of the end. Most programs need none."""
        sizes = [statement.compute_size(self.target) for statement in self.code.statements]
        return list(accumulate(sizes, initial=environment.CODE_BASE))

    def add_violation(
        self, rule: str, message: str, lines: tuple[int, ...], fix: str = "", *, is_warning: bool = False
    ) -> None:
        """Record one violation per rule and line. An error replaces a warning."""
        key = rule, lines[-1]
        if rule not in self.ignored_rules and (
            key not in self.violations or self.violations[key].is_warning > is_warning
        ):
            self.violations[key] = Violation(rule, message, lines, fix, is_warning)

    def resolve_label(self, name: str) -> int:
        if name not in self.code.labels:
            raise AssemblySyntaxError(f"this function has no label '{name}'")
        return self.code.labels[name]

    def resolve_branch_offset(self, offset: int, branch_index: int) -> int:
        """Return the index of the target of a branch whose operand is `offset`, a number of dwords."""
        target = self.addresses[branch_index] + 4 + 4 * ((offset + 0x8000) % 0x10000 - 0x8000)
        index = bisect_left(self.addresses, target)
        if self.addresses[index : index + 1] != [target]:
            raise AssemblySyntaxError(f"no instruction of this function starts at the branch offset {offset}")
        return index

    def resolve_symbol(self, text: str, index: int) -> int:
        """Return the value that a linker gives the symbolic operand `text` of the instruction at `index`."""
        if text.partition("@")[0].strip('"') in self.listing.assigned_symbols:
            raise NotModeledError("the simulator does not evaluate the symbols that .set defines")
        if text in _NAMED_VALUES:
            return _NAMED_VALUES[text]
        if match := _DISTANCE.fullmatch(text):
            self.far_target = self.resolve_label(match[1])
            distance = self.addresses[self.far_target] - self.addresses[self.resolve_label(match[2])]
            return distance >> 32 if match[3] == ">>32" else distance
        match = _RELOCATION.fullmatch(text)
        if not match:
            raise AssemblySyntaxError(f"expected a register or a constant, not '{text}'")
        symbol, form, half, addend = match.groups()
        self.symbols.add(symbol)
        value = self.lds_addresses.get(symbol, get_data_address(symbol)) + int(addend or 0)
        value -= GOT_ENTRY_OFFSET if form == "gotpcrel32" else 0
        value -= 0 if form == "abs32" else self.addresses[index] + 4  # relative to the literal's address
        return value >> 32 if half == "hi" else value
