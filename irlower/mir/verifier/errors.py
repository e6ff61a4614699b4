"""The exception that verifier checks raise."""

from irlower.mir.function import Block, Inst


class VerifierError(Exception):
    """A violated invariant, located at `inst`, or at `block` if `inst` is None."""

    def __init__(self, message: str, inst: Inst | None = None, block: Block | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.inst = inst
        self.block = block
