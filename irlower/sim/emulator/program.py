"""One function's decoded assembly: its instructions and CFG."""

from typing import Self

from irlower.mc.instruction_parser import AssemblySyntaxError, Statement
from irlower.sim.emulator import arithmetic
from irlower.sim.emulator.context import ProgramContext
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit, InstructionDecoder, find_decoder
from irlower.sim.errors import NotModeledError
from irlower.sim.runtime.block_order import BlockOrder
from irlower.support.cfg import compute_predecessors


class DecodedProgram(ProgramContext):
    def decode(self) -> Self:
        self.insts = [self._decode_statement(statement, index) for index, statement in enumerate(self.code.statements)]
        # This pseudo instruction represents falling through the last instruction into an epilog.
        last_line = self.insts[-1].line if self.insts else self.code.line
        self.insts.append(DecodedInstruction(last_line, len(self.insts), "return"))
        self._build_cfg()
        return self

    def _decode_statement(self, statement: Statement, index: int) -> DecodedInstruction:
        inst = DecodedInstruction(statement.line, index)
        decoders = [InstructionDecoder(instruction, inst, self) for instruction in statement.instructions]
        inst.name = decoders[0].name
        alu_decoder = (ExecutionUnit.VALU if inst.name.startswith("v_") else ExecutionUnit.SALU, arithmetic.decode_alu)
        inst.unit, decode = find_decoder(inst.name) or alu_decoder
        try:
            inst.execute = decode(decoders[0]) if len(decoders) == 1 else arithmetic.decode_vopd(*decoders)
        except AssemblySyntaxError as syntax_error:
            raise self.listing.make_error(str(syntax_error), inst.line) from None
        except NotModeledError as error:
            raise NotModeledError(error.message, inst.line) from None
        for decoder in decoders:
            for modifier in decoder.modifiers:
                raise decoder.make_not_modeled_error(f"the modifier '{modifier}' on {decoder.name}")
        return inst

    def _build_cfg(self) -> None:
        insts = self.insts
        self.successors: list[list[int]] = []  # per instruction
        for index, inst in enumerate(insts):
            falls_through = inst.name not in ("s_endpgm", "return") and (
                inst.target is None or inst.condition is not None
            )
            self.successors.append([index + 1] * falls_through + ([] if inst.target is None else [inst.target]))
        leaders = {0}
        for index, successor_indices in enumerate(self.successors[:-1]):
            if successor_indices != [index + 1] or insts[index].target is not None:
                leaders.update([index + 1, *successor_indices])
        starts = sorted(leaders)
        self.blocks = [range(start, end) for start, end in zip(starts, [*starts[1:], len(insts)], strict=True)]
        block_by_start = {start: index for index, start in enumerate(starts)}
        self.block_order = BlockOrder(
            [[block_by_start[inst] for inst in self.successors[block[-1]]] for block in self.blocks]
        )
        self.reachable = [index for block in sorted(self.block_order.rank) for index in self.blocks[block]]
        reachable = set(self.reachable)
        self.predecessors = compute_predecessors(
            [targets * (index in reachable) for index, targets in enumerate(self.successors)]
        )
