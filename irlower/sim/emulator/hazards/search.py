"""The hazard search framework. A finder starts at one instruction and searches every CFG path from it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from irlower.mc.operands import SCC
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit
from irlower.sim.emulator.program import DecodedProgram
from irlower.target.subtarget import Target

type InstructionPredicate = Callable[[DecodedInstruction], object]


class SearchPoint:
    """An instruction and its index in `program`, from which a search starts."""

    def __init__(self, program: DecodedProgram, index: int) -> None:
        self.program = program
        self.index = index
        self.inst = program.insts[index]

    def traverse_paths[Progress: Hashable](
        self,
        initial_state: Progress,
        advance_state: Callable[[DecodedInstruction, Progress], Progress | None],
        *,
        forward: bool = False,
    ) -> Iterator[tuple[SearchPoint, Progress]]:
        """Yield each instruction on each path, with the state on reaching it. `advance_state`
        returns the state after an instruction, or None to end the path.
        """
        edges = self.program.successors if forward else self.program.predecessors
        worklist = [(index, initial_state) for index in edges[self.index]]
        visited = set(worklist)
        while worklist:
            index, state = worklist.pop()
            yield SearchPoint(self.program, index), state
            next_state = advance_state(self.program.insts[index], state)
            for neighbor in edges[index] if next_state is not None else ():
                if next_state is not None and (neighbor, next_state) not in visited:
                    visited.add((neighbor, next_state))
                    worklist.append((neighbor, next_state))

    def find_nearest(
        self, is_match: InstructionPredicate, is_expired: InstructionPredicate, *, forward: bool = False
    ) -> Iterator[SearchPoint]:
        """Yield the first `is_match` instruction on each path, unless `is_expired` ends the path earlier."""
        sites = self.traverse_paths(
            True, lambda inst, _: None if is_match(inst) or is_expired(inst) else True, forward=forward
        )
        return (site for site, _ in sites if is_match(site.inst))

    def find_within(self, wait_states: int, is_match: InstructionPredicate) -> Iterator[DecodedInstruction]:
        """Yield the preceding `is_match` instructions that are fewer than `wait_states` wait states away."""

        def advance_state(inst: DecodedInstruction, elapsed: int) -> int | None:
            elapsed += inst.immediate + 1 if inst.name == "s_nop" else 1
            return elapsed if elapsed < wait_states else None

        return (site.inst for site, _ in self.traverse_paths(0, advance_state) if is_match(site.inst))

    def get_next_instructions(self, count: int) -> list[DecodedInstruction]:
        return self.program.insts[self.index + 1 : self.index + 1 + count]


type HazardMatches = Iterator[tuple[DecodedInstruction, ...]]
type HazardFinder = Callable[[SearchPoint], HazardMatches]


@dataclass(frozen=True)
class Hazard:
    rule: str
    applies: Callable[[Target], bool]
    unit: ExecutionUnit | None  # of the search's first instruction; None for any
    fix: str
    finder: HazardFinder  # yields the instructions involved, in program order
    is_warning: bool


HAZARDS: list[Hazard] = []


def register_hazard(
    rule: str, applies: Callable[[Target], bool], unit: ExecutionUnit | None, fix: str, *, is_warning: bool = False
) -> Callable[[HazardFinder], HazardFinder]:
    """Register a finder. The first paragraph of its docstring is the message."""

    def add_hazard(finder: HazardFinder) -> HazardFinder:
        HAZARDS.append(Hazard(rule, applies, unit, fix, finder, is_warning))
        return finder

    return add_hazard


def match_gfx_levels(first: int, last: int | None = None, wave_size: int | None = None) -> Callable[[Target], bool]:
    """Return a predicate for targets from GFX level `first` to `last`, optionally with `wave_size`."""
    last = first if last is None else last
    return lambda target: first <= target.generation <= last and wave_size in (None, target.wave_size)


def check_hazards(program: DecodedProgram) -> None:
    hazards = [hazard for hazard in HAZARDS if hazard.applies(program.target)]
    by_unit = {unit: [hazard for hazard in hazards if hazard.unit in (unit, None)] for unit in ExecutionUnit}
    for index in program.reachable:
        site = SearchPoint(program, index)
        for hazard in by_unit[site.inst.unit]:
            for insts in hazard.finder(site):
                message = " ".join((hazard.finder.__doc__ or hazard.rule).split("\n\n")[0].split())
                lines = tuple(inst.line for inst in insts)
                program.add_violation(hazard.rule, message.rstrip("."), lines, hazard.fix, is_warning=hazard.is_warning)


def is_valu(inst: DecodedInstruction) -> bool:
    return inst.unit is ExecutionUnit.VALU


def is_salu(inst: DecodedInstruction) -> bool:
    return inst.unit is ExecutionUnit.SALU


def filter_sgprs(registers: set[int]) -> set[int]:
    return {register for register in registers if register < SCC}


def is_full_waitcnt(inst: DecodedInstruction) -> bool:
    return inst.name == "s_waitcnt" and len(inst.waits) == 3 and not any(inst.waits.values())


def has_read_store_sources(inst: DecodedInstruction) -> bool:
    """Return True if earlier stores have read their registers once `inst` completes."""
    return 0 in (inst.waits.get("vm_vsrc"), inst.waits.get("vscnt"), inst.waits.get("storecnt"))
