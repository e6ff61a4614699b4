#!/usr/bin/env python3
"""Regenerate the tables of docs/rule-language.md from the compiler's definitions."""

import argparse
import re
import sys
from pathlib import Path

from irlower.isel.rule_set import load_builtin_rules
from irlower.rules import builtins
from irlower.rules.patterns import describe_generations
from irlower.target import instructions, processors

PAGE_PATH = Path(__file__).resolve().parent.parent / "docs" / "rule-language.md"
TABLE_BLOCK_PATTERN = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

Table = list[tuple[str, ...]]  # the first row is the heading


def format_code_spans(*words: str) -> str:
    return ", ".join(f"`{word}`" for word in words)


def build_predicates_table() -> Table:
    rows: Table = [("Predicate", "True of a value that", "Implies `const`")]
    for name, predicate in builtins.PREDICATES.items():
        syntax = f"{name}(a, b)" if "{1}" in predicate.code else name
        rows.append((format_code_spans(syntax), predicate.description, "yes" * predicate.needs_constant))
    opposites = builtins.NEGATED_PREDICATES.items()
    return rows + [(format_code_spans(name), f"is `not {other}`", "") for name, other in opposites]


def build_function_table(table: dict[str, builtins.BuiltinFunction]) -> Table:
    calls = {name: f"{name}({', '.join('xyz'[: function.arity])})" for name, function in table.items()}
    return [
        ("Function", "Gives"),
        *[(format_code_spans(calls[name]), function.description) for name, function in table.items()],
    ]


def build_modifiers_table() -> Table:
    rows: Table = [("Modifier", "Meaning")]
    for suffix, table in (
        ("", builtins.FLAG_MODIFIERS),
        (":constant", builtins.NUMBER_MODIFIERS),
        (":value", builtins.OPERAND_MODIFIERS),
    ):
        rows += [(format_code_spans(name + suffix), meaning) for name, meaning in table.items()]
    return rows


def build_fields_table() -> Table:
    rows: Table = [("Format", "Fields")]
    for format, (_, names) in instructions.FORMATS.items():
        if settable := [name for name in names if not name.startswith("wait_")]:
            rows += [(format, format_code_spans(*settable))] if format not in ("MIMG", "SOPK") else []
    return rows


def build_features_table() -> Table:
    by_processors: dict[str, list[str]] = {}
    for name, (first, last) in processors.FEATURES.items():
        supporting = [processor for processor in processors.PROCESSORS if name in processor.features]
        extra = [processor.name for processor in supporting if not first <= processor.generation <= last]
        span = describe_generations(frozenset(range(first, last + 1)))
        by_processors.setdefault(", ".join(filter(None, [span, *extra])), []).append(name)
    return [("Features", "GPUs"), *[(format_code_spans(*names), text) for text, names in by_processors.items()]]


def build_matchers_table() -> Table:
    rows: Table = [("Matcher", "File", "Alternatives")]
    for name, matcher in load_builtin_rules().matchers.items():
        texts = [format_code_spans(" ".join(alternative.text.split())) for alternative in matcher.alternatives]
        rows.append((format_code_spans(name), Path(matcher.name.file).name, "<br>".join(texts)))
    return rows


def format_markdown_table(table: Table) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in table]
    return "\n".join([lines[0], "|---" * len(table[0]) + "|", *lines[1:], ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only check that the tables are up to date")
    tables = {
        build_table.__name__.split("_")[1]: build_table()
        for build_table in (
            build_predicates_table,
            build_modifiers_table,
            build_fields_table,
            build_features_table,
            build_matchers_table,
        )
    }
    tables["operand_functions"] = build_function_table(builtins.OPERAND_FUNCTIONS)
    tables["constant_functions"] = build_function_table(builtins.CONSTANT_FUNCTIONS)
    old = PAGE_PATH.read_text(encoding="utf-8")
    new = TABLE_BLOCK_PATTERN.sub(lambda match: match[1] + format_markdown_table(tables[match[2]]) + match[3], old)
    if not parser.parse_args().check:
        PAGE_PATH.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit(f"{PAGE_PATH.name} is out of date; run scripts/{Path(__file__).name}")


if __name__ == "__main__":
    main()
