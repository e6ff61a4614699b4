"""The provenance of each output instruction: its rule or pass, and the changes by later passes."""

import re

from irlower import pipeline
from irlower.emit.asm_printer import iterate_instruction_lines
from irlower.explain.compilation_trace import CompilationTrace, InstructionChange
from irlower.explain.model import AssemblyLine, Attribution, IrEntryMap
from irlower.explain.names import SourceNames, sanitize_text
from irlower.mir.function import Function, Inst
from irlower.target.instructions import PSEUDO

# Keyed by a regular expression for the start of the new mnemonic.
_REPLACEMENT_REASONS = {
    "v_f?mac_": "the addend is in the result's register, so the 32-bit encoding applies",
    "v_(fma|mad)ak_": "the addend is a constant, which that form encodes as a literal",
    "v_(fma|mad)mk_": "a factor is a constant, which that form encodes as a literal",
    "s_(mov|add|mul)k_": "the constant fits in 16 bits, so it needs no literal",
    "s_cbranch_": "inverting the condition removes a branch",
}
_COMMUTE_REASON = "a 32-bit or VOPD encoding needs the opposite order"
_WAIT_FIELD_REASONS = {
    "wait_exp": "this field waits for",
    "wait_vdst": "it must not overwrite a register that is still in use by",
    "wait_vm_vsrc": "it must not overwrite a register that is still to be read by",
}
_REMOVAL_REASONS = {
    "polish": "an earlier instruction makes it redundant",
    "tidy-branches": "control flow is equivalent without it",
    "rewrite": "the block that it guarded is empty",
}


class OutputProvenance:
    def __init__(
        self, function: Function, function_index: int, trace: CompilationTrace, names: SourceNames, entries: IrEntryMap
    ) -> None:
        self.histories = trace.histories
        self.names = names
        self.entries = entries
        texts = enumerate(iterate_instruction_lines(function, function_index), 1)
        self.lines = [AssemblyLine(line_number, inst, sanitize_text(text)) for line_number, (inst, text) in texts]
        self.line_by_inst = {inst: line for line in self.lines for inst in (*line.inst.components, line.inst)}
        self.folded_into: dict[Inst, Inst] = {}

    def add_attributions(self) -> None:
        for line in self.lines:
            for inst in line.inst.components or [line.inst]:
                attribution = self._build_attribution(line, inst)
                line.attributions.append(attribution)
                attribution.entry.attributions.append(attribution)
        self._add_removal_notes()

    def _get_origin(self, inst: Inst) -> int:
        return self.histories[inst].origin

    def _build_attribution(self, line: AssemblyLine, inst: Inst) -> Attribution:
        history = self.histories[inst]
        by_rule = bool(inst.rule)
        attribution = Attribution(line, self.entries[history.origin], inst.rule, "")
        attribution.reason = "" if by_rule else sanitize_text(inst.reason)
        if history.created_by != pipeline.SELECT and by_rule:
            attribution.notes.append(f"the {history.created_by} pass expanded it from the rule's pseudo instruction")
        elif history.created_by != pipeline.SELECT:
            attribution.reason += f" (added by the {history.created_by} pass)"
            if inst.cause is not None:
                attribution.notes.append(f"because of {self._describe_cause(attribution, inst.cause)}")
        for change in history.changes:
            attribution.notes += self._describe_change(attribution, inst, change)
        for index, component in enumerate(line.inst.components):
            if component is inst:
                other = self.names.get_label(self._get_origin(line.inst.components[1 - index]))
                side = "right" if index else "left"
                attribution.notes.append(f"paired with {other} for dual issue (VOPD): it is the {side} component")
        return attribution

    def _describe_cause(self, attribution: Attribution, cause: Inst) -> str:
        line = self.line_by_inst.get(cause)
        origin_label = self.names.get_label(self._get_origin(cause)) if cause in self.histories else ""
        if line is None:
            return f"the {cause.op.mnemonic}" + (f" of {origin_label}" if origin_label else "")
        attribution.causes.append(line)
        return f"[{line.number}], the {line.text.split()[0]} of {origin_label}"

    def _describe_change(self, attribution: Attribution, inst: Inst, change: InstructionChange) -> list[str]:
        _, before, after, cause = change
        pass_name = f"the {change.pass_name} pass"
        if after.dpp is not before.dpp and cause is not None:
            self.folded_into[cause] = inst
            move = self.names.get_label(self._get_origin(cause))
            return [f"{pass_name} folded in the DPP move of {move}, so it permutes its own source"]
        if after.op is not before.op:
            reason = next(
                (
                    explanation
                    for pattern, explanation in _REPLACEMENT_REASONS.items()
                    if re.match(pattern, after.op.name)
                ),
                "",
            )
            if after.op.name == before.op.commuted_name:
                return [f"{pass_name} swapped two sources, making it {after.op.mnemonic}: {_COMMUTE_REASON}"]
            return [f"{pass_name} turned {before.op.mnemonic} into {after.op.mnemonic}" + _format_reason_suffix(reason)]
        if len(after.srcs) > 1 and after.srcs[1::-1] == before.srcs[:2] != after.srcs[:2]:
            return [f"{pass_name} swapped two sources: {_COMMUTE_REASON}"]
        notes = [
            f"{pass_name} replaced the literal {old.value:#x} by {new.name}, which holds it"
            for old, new in zip(before.srcs, after.srcs, strict=False)
            if change.pass_name == "share-literals" and old is not new
        ]
        for name, old_value, new_value in zip(after.op.field_names, before.fields, after.fields, strict=False):
            if old_value != new_value:
                reason = _WAIT_FIELD_REASONS.get(name, "") if cause else ""
                reason += f" {self._describe_cause(attribution, cause)}" if reason and cause else ""
                notes.append(f"{pass_name} set {name}:{new_value}" + _format_reason_suffix(reason))
        return notes

    def _add_removal_notes(self) -> None:
        """Note removed instructions, except pseudo instructions and dead code, which its rule's entry reports."""
        for inst, history in self.histories.items():
            entry = self.entries[history.origin]
            user = self.folded_into.get(inst)
            if user is not None:
                self.entries.add_relation(history.origin, self._get_origin(user))
                origin_label = self.names.get_label(self._get_origin(user))
                entry.add_note(f"the {history.removed_by} pass folded its DPP move into {origin_label}")
            elif history.removed_by in _REMOVAL_REASONS and history.latest.op.unit != PSEUDO:
                reason = _REMOVAL_REASONS[history.removed_by]
                entry.add_note(f"the {history.removed_by} pass removed its {inst.op.mnemonic}: {reason}")


def _format_reason_suffix(reason: str) -> str:
    return f": {reason}" if reason else ""
