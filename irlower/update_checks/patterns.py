"""Splits compiler output into functions, and converts each line to a FileCheck pattern."""

import re
from collections import Counter

from irlower.mc.instruction_parser import Instruction
from irlower.target.processors import DEFAULT_PROCESSOR
from irlower.target.subtarget import Target, make_target

# Each check is (directive suffix such as `-NEXT`, pattern).
type Checks = tuple[tuple[str, str], ...]

WHOLE_FILE = ""  # used as the function name if the output is an error message
SYMBOL_REGEX = r'"(?:[^"\\]|\\.)*"|[^\s(:,]+'
MACHINE_IR_HEADER = re.compile(rf"\s*function\s+({SYMBOL_REGEX})")
_ASSEMBLY_FUNCTION_PATTERN = re.compile(
    rf"^\t\.type\t({SYMBOL_REGEX}),@function\n.*?\n(.*?)^\.Lfunc_end", re.MULTILINE | re.DOTALL
)
_COMMENT_PATTERN = re.compile(r'^(\s*\S(?:"(?:[^"\\]|\\.)*"|[^";])*?)\s+;(?! encoding).*')
_REGISTER_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w.:$])([vs])(?:(\d+)(?![\w@$])(\.[lh]\b)?|\[(\d+):(\d+)\])')
_HALF_SUFFIXES = ("", ".l", ".h")
_TARGET_PATTERN = re.compile(r"^; Target: (gfx\w+)", re.MULTILINE)


def build_checks_by_function(output: str, is_failure: bool, name_registers: bool) -> dict[str, Checks]:
    if is_failure:
        return _build_error_checks(output)
    checks = {}
    gpu = _TARGET_PATTERN.search(output)
    target = make_target(gpu[1] if gpu else DEFAULT_PROCESSOR) if name_registers else None
    for name, body in _ASSEMBLY_FUNCTION_PATTERN.findall(output):
        checks[name.strip('"')] = _build_function_checks(f"{name}:", body.split("\n"), target)
    for text in [] if checks else re.split(r"^(?=function )", output, flags=re.MULTILINE):
        if header := MACHINE_IR_HEADER.match(text):
            label, *lines = text.split("\n")
            checks[header[1].strip('"')] = _build_function_checks(label, lines, target)
    return checks


def _build_error_checks(output: str) -> dict[str, Checks]:
    """Check only the error message: its source location changes whenever the test is edited."""
    message = re.search(r"\b[Ee]rror: .*", output)
    if message is None:
        return {}
    fragments = re.split(r"(?<![\w.])/[^\s()']+", message[0])  # split at absolute paths
    return {WHOLE_FILE: (("", "{{.*}}".join(map(escape_pattern, fragments))),)}


def _build_function_checks(label: str, lines: list[str], target: Target | None) -> Checks:
    """With a `target`, whose tables say which operands are results, registers become variables."""
    checks = [("-LABEL", "{{^}}" + escape_pattern(label))]
    namer = target and _RegisterVariableNamer(target)
    suffix = "-NEXT"
    for line in lines:
        text = " ".join(_COMMENT_PATTERN.sub(r"\1", line).split())
        if text:
            checks.append((suffix, namer.convert_line(text) if namer else escape_pattern(text)))
        suffix = "-NEXT" if text else ""
    return tuple(checks)


def escape_pattern(text: str) -> str:
    """Escape `{{` and `[[` in `text`, which are FileCheck syntax."""
    return re.sub(r"\{(?=\{)|\[(?=\[)", lambda match: "{{\\" + match[0] + "}}", text)


class _RegisterVariableNamer:
    """Binds a new FileCheck variable to each result and references it at each use, so that the
    checks are independent of register allocation. Argument registers are fixed and stay literal.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        # Keyed by (register file, number, half suffix). An empty string marks an unbound register within a tuple.
        self.variables: dict[tuple[str, int, str], str] = {}
        self.pending_variables: dict[tuple[str, int, str], str] = {}  # visible from the next line
        self.counts: Counter[str] = Counter()

    def convert_line(self, line: str) -> str:
        text = " :: ".join(map(self._convert_instruction, line.split(" :: ")))
        self.variables |= self.pending_variables
        self.pending_variables = {}
        return text

    def _convert_instruction(self, text: str) -> str:
        end_of_results = _find_end_of_results(text, self.target)
        fragments, position = [], 0
        for match in _REGISTER_PATTERN.finditer(text):
            bank, number, half_suffix, first, last = match.groups("")
            is_result = match.start() < end_of_results
            if is_result and first:
                inner_numbers = range(int(first) + 1, int(last))
                self.pending_variables |= {
                    (bank, inner_number, suffix): "" for inner_number in inner_numbers for suffix in _HALF_SUFFIXES
                }
            bounds = [
                self._convert_register_number(bank, int(digits), half_suffix, is_result)
                for digits in (number, first, last)
                if digits
            ]
            if "[[" in "".join(bounds):  # a literal [ cannot precede a variable
                name = bounds[0] + half_suffix if number else "{{.}}" + ":".join(bounds) + "]"
                fragments += [escape_pattern(text[position : match.start()]), bank, name]
                position = match.end()
        return "".join(fragments) + escape_pattern(text[position:])

    def _convert_register_number(self, bank: str, number: int, half_suffix: str, is_result: bool) -> str:
        existing_variable = self.variables.get((bank, number, half_suffix))
        if not is_result and existing_variable != "":
            return f"[[{existing_variable}]]" if existing_variable else str(number)
        self.counts[bank] += 1
        variable = f"{bank.upper()}_{self.counts[bank]}"
        bindings = {
            (bank, number, suffix): variable for suffix in (("", half_suffix) if half_suffix else _HALF_SUFFIXES)
        }
        self.pending_variables = self.pending_variables | bindings if is_result else bindings | self.pending_variables
        return f"[[{variable}:[0-9]+]]"


def _find_end_of_results(text: str, target: Target) -> int:
    """Return the offset in `text` where the results end. An overestimate only weakens the check."""
    if " = " in text:  # machine IR
        return text.index(" = ")
    op = Instruction(text.partition(" ")[0], (), ()).find_op(target)
    result_count = len(op.results) if op else 0
    return len(",".join(text.split(",")[:result_count]))
