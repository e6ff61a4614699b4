"""Rule coverage, measured from the selection trace."""

from collections import Counter
from collections.abc import Iterable, Iterator

from irlower import api
from irlower.ir.source import Source
from irlower.isel.trace import NodeSelection, SelectionTrace
from irlower.options import Options
from irlower.pipeline import SELECT


def iterate_selections(selections: Iterable[NodeSelection]) -> Iterator[NodeSelection]:
    """Yield `selections` and their descendants, in preorder."""
    for selection in selections:
        yield selection
        yield from iterate_selections(selection.children)


def count_fired_rules(source: Source, options: Options) -> Counter[str]:
    traces: dict[str, SelectionTrace] = {}
    api.compile_to_machine_ir(source, options, SELECT, traces=traces)
    selections = iterate_selections(
        selection for trace in traces.values() for selection in trace.combines + trace.selections
    )
    return Counter(selection.rule for selection in selections if selection.rule)
