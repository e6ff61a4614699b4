"""Searches the rule set."""

from collections.abc import Sequence

from irlower.graph.opcodes import find_operation
from irlower.lowering.intrinsics import get_intrinsic_family
from irlower.rules.patterns import LeftSide
from irlower.rules.rule_set import RuleSet
from irlower.target import instructions, processors

_ENCODING_SUFFIXES = ("_e32", "_e64", "_dpp")


def search_rules(rules: RuleSet, words: Sequence[str], mcpu: str = "") -> list[LeftSide]:
    """Return the rules that match all `words`, in priority order within each operation.

    A word is a GPU, a GFX level, or part of a rule's name, file, operations or instructions.
    """
    matches = [lhs for left_sides in rules.by_root.values() for lhs in left_sides]
    for word in [word.lower() for word in words]:
        if word in processors.GENERATION_NAMES:
            generation = processors.GENERATION_NAMES.index(word)
            matches = [lhs for lhs in matches if generation in lhs.generations]
        elif any(word in (processor.name, *processor.aliases) for processor in processors.PROCESSORS):
            matches = [lhs for lhs in matches if lhs.supports_target(processors.get_processor(word))]
        else:
            search_terms = _normalize_search_word(word)
            matches = [
                lhs for lhs in matches if any(search_term in _build_search_text(lhs) for search_term in search_terms)
            ]
    if mcpu:
        processor = processors.get_processor(mcpu)
        matches = [lhs for lhs in matches if lhs.supports_target(processor)]
    return matches


def _normalize_search_word(word: str) -> set[str]:
    """Return the search terms for `word`, which may be an intrinsic name or a mnemonic."""
    word = word.removeprefix("@")
    for suffix in _ENCODING_SUFFIXES:
        word = word.removesuffix(suffix)
    if not word.startswith("llvm."):
        return {word}
    name, family = word.removeprefix("llvm."), get_intrinsic_family(word)
    if family.startswith("amdgcn.image."):  # operation names omit the dimension
        stem, _, dimension = family.removeprefix("amdgcn.").rpartition(".")
        return {f" {stem} " if dimension in instructions.IMAGE_DIMENSIONS else f"{stem}.{dimension}"}
    if ".tbuffer." in family:
        return {f"{family.rpartition('.')[2]}.buffer.typed"}
    if family.startswith("amdgcn.") and ".buffer." in family:
        access_kind, dot, rest = family.partition(".buffer.")[2].partition(".")
        return {f"{access_kind}{'.constant' * ('.s.' in family)}.buffer{dot}{rest}"}
    if family in ("amdgcn.exp", "amdgcn.exp.compr"):
        return {" export"}
    return {f" {name} " if find_operation(name) else f" {family.replace('.with.', '.')}"}


def _build_search_text(lhs: LeftSide) -> str:
    """Return the searchable text of `lhs`, with each instruction's mnemonics on all GFX levels."""
    words = [lhs.name, lhs.rule.name.file]
    for _, part in lhs.pattern.list_subpatterns():
        words += [part.op, part.matcher]
    for statement in lhs.rule.statements:
        words += [term.head.text for term in statement.list_terms() if term.args is not None]
        if statement.instruction is not None:
            name = statement.instruction.text
            sized_names = [instructions.resolve_mask_opcode(name, wave_size) for wave_size in (32, 64)]
            columns = [
                column
                for sized_name in sized_names
                for column in instructions.load_instruction_table().get(sized_name, "").split()
            ]
            words += [name, *sized_names, *[column.partition("=")[2] for column in columns if column.startswith("gfx")]]
    return f" {' '.join(words)} ".lower()
