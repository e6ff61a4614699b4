"""The graph's text form, and the verifier, which checks everything that the parser reads."""

import pytest
from paths import CORPUS, ROOT

from irlower import api, pipeline
from irlower.errors import Error
from irlower.graph.parser import parse_graphs
from irlower.graph.printer import format_graph
from irlower.ir.source import load
from irlower.options import Options

DIAMOND = """graph 'main'
block 0:
  t0:32 = argument(v0)
  t1:1 = icmp.eq.i32(t0, 0)
  if t1 goto block 1 else block 2
block 1 from 0:
  t2:32 = add.i32(t0, 1) nuw
  goto block 2
block 2 from 0, 1:
  t3:32 = phi(t0, t2)
  t4 = return(t3)
"""


def strip_comments(text):
    return text.replace("  ; uniform", "")


@pytest.mark.parametrize("path", sorted((CORPUS / "shaders/gfx1030").glob("*.ll"))[::6], ids=lambda path: path.stem)
def test_printed_graph_parses_to_the_same_graph(path):
    options = Options("gfx1030")
    text = format_graph(api.compile_to_graphs(load(path.read_text()), options, pipeline.PREPARE, None)[0])
    assert strip_comments(format_graph(parse_graphs(text, "")[0])) == strip_comments(text)


def test_comments_and_crlf_are_ignored():
    (graph,) = parse_graphs(("; a comment\n" + DIAMOND).replace("\n", " ; t9\r\n"), "")
    assert strip_comments(format_graph(graph)) == DIAMOND


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("graph 'main'", "main:", 1, "expected graph"),
        ("add.i32", "ad.i32", 7, "did you mean"),
        ("(t0, 1)", "(t0)", 7, "must have 2 operands"),
        ("(t0, 1)", "(t0, 1:64)", 7, "must be 32 bits wide"),
        ("(t0, 1)", "(t0, t9)", 7, "neither a defined node"),
        ("(t0, 1)", "(t0, t2)", 7, "used before its definition"),
        ("t2:32", "t2:16", 7, "result of add.i32 must be 32 bits"),
        ("t2:32", "t1:32", 7, "defined twice"),
        ("nuw", "nwu", 7, "no flag"),
        ("return(t3)", "return(t2)", 11, "does not dominate"),
        ("phi(t0, t2)", "phi(t2, t0)", 10, "does not dominate"),
        ("from 0, 1", "from 0", 6, "does not list the block as a predecessor"),
        ("if t1", "if t0", 2, "not 1 bit wide"),
        ("  goto block 2", "  goto block 7", 8, "block 7 is not defined"),
        ("return(t3)\n", "return(t3)\nblock 3:\n", 12, "unreachable"),
        ("argument(v0)", "argument()", 3, "expected a register"),
    ],
)
def test_invalid_graph_is_reported_with_its_line(old, new, line, message):
    with pytest.raises(Error, match=message) as raised:
        parse_graphs(DIAMOND.replace(old, new), "a.graph")
    assert raised.value.line == line


def test_pass_table_matches_pipeline():
    rows = [
        f"| `{step.name}` | {step.summary} | {'no' if step.is_optimization else 'yes'} |\n"
        for step in pipeline.GRAPH_PASSES
    ]
    assert "".join(rows) in (ROOT / "docs/graph.md").read_text()
