"""Builds an explanation: an `IrEntry` per IR instruction and an `AssemblyLine` per output instruction."""

from irlower import api
from irlower.emit import settings
from irlower.errors import Error, OptionError, format_suggestion
from irlower.explain.compilation_trace import CompilationTrace, trace_compilation
from irlower.explain.eliminated_values import EliminationReasons
from irlower.explain.model import AssemblyLine, IrEntry, IrEntryMap
from irlower.explain.names import SourceNames, format_count, sanitize_text
from irlower.explain.provenance import OutputProvenance
from irlower.explain.rule_matches import RuleMatchAnalysis
from irlower.ir.llvm.source_locations import SourceLocator
from irlower.ir.source import Source
from irlower.isel.rule_set import CompiledRuleSet, load_rule_set
from irlower.mc.encoder import encode_inst, list_encoding_fields, list_fragment_layouts
from irlower.mir.function import Function
from irlower.mir.mc_lowering import McLowering, get_instruction_size
from irlower.options import Options


class Explanation:
    """The explanation of one shader. `function_index` is its index in the module, used in labels."""

    def __init__(
        self,
        source: Source,
        function: Function,
        function_index: int,
        trace: CompilationTrace,
        names: SourceNames,
        rule_set: CompiledRuleSet,
    ) -> None:
        self.source = source
        self.function = function
        self.function_index = function_index
        self.trace = trace
        self.names = names
        self.entries = IrEntryMap({position: _create_entry(position, names) for position in names.locations})
        self.rule_matches = RuleMatchAnalysis(trace, names, rule_set)
        self.rule_matches.add_to_entries(self.entries)
        provenance = OutputProvenance(function, function_index, trace, names, self.entries)
        provenance.add_attributions()
        self.lines = provenance.lines
        EliminationReasons(trace, names, self.entries).add_notes()
        self._lowering = McLowering(function, for_encoding=True)

    @property
    def title(self) -> str:
        target = self.function.target
        return f"{self.names.function} for {target.processor.name}, wave{target.wave_size}"

    @property
    def statistics(self) -> list[str]:
        sizes = [get_instruction_size(line.inst, self.function) for line in self.lines]
        return [
            format_count(len(self.entries) - 1, "IR instruction"),
            format_count(len(sizes) - sizes.count(0), "machine instruction"),
            format_count(sum(sizes), "byte"),
            format_count(settings.get_total_vgprs(self.function), "VGPR"),
            format_count(settings.get_total_sgprs(self.function), "SGPR"),
        ]

    def get_source_line(self, position: int) -> tuple[str, int]:
        """Return the user's file and line for IR `position`: its debug location, or else its line in the IR."""
        return self.names.get_source_line(position)

    def get_selected_instructions(self, entry: IrEntry) -> list[str]:
        """Return the machine IR of `entry` directly after instruction selection."""
        return [
            self.names.rename_temps(text)
            for _, _, insts in self.trace.listings[0].blocks
            for inst, text in insts
            if inst.origin == entry.position
        ]

    def describe_encoding(self, line: AssemblyLine) -> tuple[str, list[tuple[str, str, int]]]:
        """Return the format and bytes of `line`, and the name, bit range and value of each field."""
        inst = self._lowering.lower_inst(line.inst)
        formats = " + ".join(layout.name for layout in list_fragment_layouts(inst))
        code = encode_inst(inst).hex(" ")
        return f"{formats}: {code}", list_encoding_fields(inst)

    def find_entry(self, name: str) -> IrEntry | None:
        """Return the entry that defines `name`, with or without `%`. An argument gives the header entry."""
        bare_name = _strip_name_syntax(name)
        if any(_strip_name_syntax(self.names.get_value_name(value)) == bare_name for value in self.trace.ir.arguments):
            return self.entries[-1]
        named = (candidate for candidate in self.entries.values() if candidate.label.startswith("%"))
        return next((entry for entry in named if _strip_name_syntax(entry.label) == bare_name), None)


def _strip_name_syntax(name: str) -> str:
    return sanitize_text(name).removeprefix("%").strip('"')


def _create_entry(position: int, names: SourceNames) -> IrEntry:
    location = names.locations[position]
    next_location = names.locations.get(position + 1, location)
    shares_line = next_location.line == location.line and next_location.column > location.column
    text = location.text[location.column - 1 : next_location.column - 1 if shares_line else None]
    return IrEntry(position, location.line, names.get_label(position), sanitize_text(text))


def explain_module(
    source: Source, options: Options, function: str = "", *, for_html: bool = False
) -> list[Explanation]:
    """Compile `source` and explain each shader, or only `function` if given. Raises `Error`."""
    with api.pause_gc():
        traced_functions = trace_compilation(source, options, function, records_all_passes=for_html)
        shaders = [machine.name for machine, _ in traced_functions]
        if not shaders:
            raise Error("there is no shader to explain", source.name)
        if function and function not in shaders:
            hint = format_suggestion(function, shaders)
            raise OptionError(sanitize_text(f"no shader is named '{function}'{hint}"), source.name)
        locator, lines = SourceLocator(source), source.text.split("\n")
        rule_set = load_rule_set(options.rules, options.disable_rules, options.rule_sources)
        functions = {each.name: each for each in source.module.functions}
        return [
            Explanation(
                source, machine, index, trace, SourceNames(locator, lines, functions[machine.name], trace), rule_set
            )
            for index, (machine, trace) in enumerate(traced_functions)
            if trace is not None
        ]


def select_source_line(explanations: list[Explanation], line: int) -> list[tuple[Explanation, IrEntry]]:
    """Return the entries, in any shader and file, that come from the source line `line`."""
    selected = [
        (explanation, entry)
        for explanation in explanations
        for entry in explanation.entries.values()
        if explanation.get_source_line(entry.position)[1] == line
    ]
    if not selected:
        raise OptionError(f"no instruction of a shader comes from source line {line}")
    return selected


def select_entries(
    explanations: list[Explanation], values: list[str], lines: list[int]
) -> list[tuple[Explanation, IrEntry]]:
    """Return the entries, in any shader, that are named in `values` or start on one of `lines`."""
    selected = []
    for name in values:
        matches = [(explanation, entry) for explanation in explanations if (entry := explanation.find_entry(name))]
        if not matches:
            known = [entry.label for explanation in explanations for entry in explanation.entries.values()]
            hint = format_suggestion(f"%{_strip_name_syntax(name)}", [label for label in known if label[0] == "%"])
            raise OptionError(f"no value is named '%{_strip_name_syntax(name)}'{hint}")
        selected += matches
    for line in lines:
        matches = [
            (explanation, candidate)
            for explanation in explanations
            for candidate in explanation.entries.values()
            if candidate.line == line
        ]
        if not matches:
            raise OptionError(f"no instruction of a shader begins on line {line}")
        selected += matches
    return list(dict.fromkeys(selected))
