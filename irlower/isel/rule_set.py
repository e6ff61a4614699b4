"""Loads the active rules and compiles them to matcher functions for the selector.

An installed package contains the built-in rules already parsed, and their matchers. In a checkout the
matchers are generated on first use and cached. The rule compiler is imported only when needed.
"""

import importlib.util
import marshal
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import CodeType
from typing import NamedTuple
lazy import pickle

from irlower.errors import Error, OptionError, format_suggestion
from irlower.isel.rewriter import RuleTables
from irlower.isel.selector import EmitFunctions
from irlower.options import RuleSource
from irlower.support.file_io import decode_text, read_input, write_output
lazy from irlower.rules.codegen import build_user_rule_set, generate_matcher_module
lazy from irlower.rules.parser import parse_rules
lazy from irlower.rules.rule_set import RuleSet

type AddFunctions = Callable[[RuleTables, EmitFunctions], None]


class Matchers(NamedTuple):
    tables: RuleTables
    emit_functions: EmitFunctions


_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# The key is whether the matcher traces.
_PREBUILT_MODULES = {False: "irlower.isel.builtin_matcher", True: "irlower.isel.builtin_tracing_matcher"}
_PARSED_RULES_PATH = os.path.join(_PACKAGE_DIRECTORY, "isel", "builtin_rules.pickle")


def get_patterns_directory() -> str:
    installed_directory = os.path.join(_PACKAGE_DIRECTORY, "patterns")
    return (
        installed_directory
        if os.path.isdir(installed_directory)
        else os.path.join(_PACKAGE_DIRECTORY, os.pardir, "patterns")
    )


def _list_rule_files() -> list[str]:
    return [
        f"{phase}/{name}"
        for phase in ("combine", "lowering")
        for name in sorted(os.listdir(os.path.join(get_patterns_directory(), phase)))
        if name.endswith(".rules")
    ]


@cache
def load_builtin_rules() -> RuleSet:
    if os.path.exists(_PARSED_RULES_PATH):
        rules: RuleSet = pickle.loads(read_input(_PARSED_RULES_PATH))
        return rules
    texts = {name: decode_text(read_input(os.path.join(get_patterns_directory(), name))) for name in _list_rule_files()}
    return RuleSet([parse_rules(text, f"patterns/{name}") for name, text in texts.items()])


def write_builtin_tables() -> None:
    """Write the parsed rules and the matcher modules into the package. Called by the build."""
    rules = load_builtin_rules()
    write_output(_PARSED_RULES_PATH, pickle.dumps(rules))
    for tracing, module_name in _PREBUILT_MODULES.items():
        path = os.path.join(_PACKAGE_DIRECTORY, "isel", module_name.rpartition(".")[2] + ".py")
        write_output(path, generate_matcher_module(rules, list(rules.by_root), tracing=tracing).encode())


def _compile_source(source: str) -> CodeType:
    return compile(source, "<generated matcher>", "exec")


def _execute_matcher_module(code: CodeType) -> AddFunctions:
    namespace: dict[str, AddFunctions] = {}
    exec(code, namespace)  # generated only from tokens that the rule compiler validated
    return namespace["add_functions"]


@cache
def _load_builtin_matchers(tracing: bool) -> AddFunctions:
    if importlib.util.find_spec(_PREBUILT_MODULES[tracing]) is not None:
        add_functions: AddFunctions = import_module(_PREBUILT_MODULES[tracing]).add_functions
        return add_functions
    inputs = [os.path.join(get_patterns_directory(), name) for name in _list_rule_files()]
    for directory in ("isel", "rules", "graph", "target", "target/tables"):
        inputs += [entry.path for entry in os.scandir(os.path.join(_PACKAGE_DIRECTORY, directory)) if entry.is_file()]
    key = sorted((path, os.stat(path).st_mtime_ns) for path in inputs)
    name = f"matcher{'-tracing' * tracing}.{sys.implementation.cache_tag}"
    path = os.path.join(_PACKAGE_DIRECTORY, "isel", "__pycache__", name)
    try:
        cached_key, code = marshal.loads(read_input(path))
        if cached_key == key:
            return _execute_matcher_module(code)
    except Error, EOFError, ValueError:
        pass
    rules = load_builtin_rules()
    code = _compile_source(generate_matcher_module(rules, list(rules.by_root), tracing=tracing))
    try:
        write_output(path, marshal.dumps((key, code)), create_directory=True)
    except Error:
        pass  # no cache in a read-only tree
    return _execute_matcher_module(code)


class CompiledRuleSet:
    """The rules in `files` (name, text), followed by the built-in rules, excluding `disabled`."""

    def __init__(self, files: tuple[tuple[str, str], ...], disabled: frozenset[str]) -> None:
        self._files = files
        self.disabled = disabled
        self._rules: RuleSet | None = None
        self._matchers: dict[bool, Matchers] = {}

    @property
    def rules(self) -> RuleSet:
        if self._rules is None:
            rules = build_user_rule_set([parse_rules(text, name) for name, text in self._files], load_builtin_rules())
            for name in sorted(self.disabled - rules.rules.keys()):
                raise OptionError(f"no rule is named '{name}'{format_suggestion(name, rules.rules)}")
            self._rules = rules
        return self._rules

    def get_matchers(self, *, tracing: bool) -> Matchers:
        if tracing not in self._matchers:
            matchers = Matchers(RuleTables(), {})
            _load_builtin_matchers(tracing)(*matchers)
            if self._files or self.disabled:
                rules = self.rules
                roots = [root for root in rules.by_root if root in rules.local_roots or self.list_disabled_rules(root)]
                self._compile_roots(roots, matchers, tracing=tracing)
                matchers.tables.user_rule_locations = {
                    name: self.get_rule_location(name) for name in rules.user_rule_names
                }
            self._matchers[tracing] = matchers
        return self._matchers[tracing]

    def compile_tracing_matchers(self, root: str) -> Matchers:
        matchers = Matchers(RuleTables(), {})
        self._compile_roots([root] if root in self.rules.by_root else [], matchers, tracing=True)
        return matchers

    def _compile_roots(self, roots: list[str], matchers: Matchers, *, tracing: bool) -> None:
        source = generate_matcher_module(self.rules, roots, self.disabled, tracing=tracing)
        _execute_matcher_module(_compile_source(source))(*matchers)

    def list_disabled_rules(self, root: str) -> list[str]:
        return [lhs.name for lhs in self.rules.by_root.get(root, []) if lhs.name in self.disabled]

    def get_rule_location(self, rule: str) -> str:
        return self.rules.rules[rule].name.location


_rule_set_cache: dict[tuple[tuple[tuple[str, str], ...], frozenset[str]], CompiledRuleSet] = {}
_MAX_CACHED_RULE_SETS = 16


def load_rule_set(
    paths: tuple[str, ...], disabled: tuple[str, ...], sources: tuple[RuleSource, ...] = ()
) -> CompiledRuleSet:
    """Return the rule set for `paths` and `sources`, cached by file content so that edits take effect."""
    key = (tuple([(path, decode_text(read_input(path))) for path in paths]) + sources, frozenset(disabled))
    rule_set = _rule_set_cache.get(key)
    if rule_set is None:
        if len(_rule_set_cache) >= _MAX_CACHED_RULE_SETS:
            _rule_set_cache.clear()
        rule_set = _rule_set_cache.setdefault(key, CompiledRuleSet(*key))
    return rule_set
