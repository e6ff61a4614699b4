"""The result of matching a rule, and the tables of generated functions that produce and apply it."""

from typing import Final, final

from irlower.graph.nodes import Node

# Match.traits, which the rule compiler derives from a rule's right side.
REWRITES: Final = 1 << 0  # it replaces the root with other nodes, and emits no instruction
CANONICALIZES: Final = 1 << 1  # a rewrite that comes before a user's lowering rules
FROM_USER: Final = 1 << 2
BUILDS_NODES: Final = 1 << 3  # its instructions read new nodes, whose cost is not known yet
RETURNS_INSTRUCTION: Final = 1 << 4  # the result is that of the last of `opcodes`, with no DPP
# With neither of these, the result is in the bank of the operands. A vector compare counts as VGPRs.
RESULT_IN_VGPRS: Final = 1 << 5
RESULT_IN_SGPRS: Final = 1 << 6

NO_NODES: Final[list[Node]] = []
NO_MATCHES: Final[list[Match]] = []


@final
class Match:
    """A rule that matches a node. Unless it `REWRITES`, it is a tile: it covers that node and the
    operations between it and `inputs`, and computes it from `inputs` with the instructions `opcodes`.
    """

    def __init__(
        self,
        rule: str,
        case: int,
        traits: int,
        opcodes: str,
        inputs: list[Node],
        folded: list[Node] = NO_NODES,
    ) -> None:
        self.rule = rule  # "" for a node that has custom selection
        self.case = case  # identifies the rule and its commuted variant to the generated function
        self.traits = traits
        self.opcodes = opcodes  # separated by spaces; mypyc would build a tuple for each match
        self.inputs = inputs
        self.competitors = NO_MATCHES  # the tiles of lower priority for the same node
        self.cost = 0  # of the tile and the subtrees at its inputs
        self.folded = folded  # the pattern's operations below the root; only when tracing
