"""Runs every command in the documentation and compares its output with the documented output."""

import re
import shutil

import pytest
from doc_pages import ROOT, is_matching_output, parse_code_blocks, run_code_block
from spirv_reader_tools import require_tool

import irlower
from irlower import pipeline

TUTORIAL = [ROOT / "docs/tutorial.md", ROOT / "docs/tutorial-answers.md"]
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - set(TUTORIAL))]
parametrize_pages = pytest.mark.parametrize("page", PAGES + TUTORIAL, ids=lambda page: page.name)


def test_tutorial_runs_in_empty_directory(tmp_path):
    require_tool("glslangValidator")
    for page in TUTORIAL:
        for block in parse_code_blocks(page):
            run_code_block(block, tmp_path)
    assert (tmp_path / "shade.png").exists() and (tmp_path / "with.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_commands_run(page, tmp_path):
    if any(".frag" in block.text or "#version" in block.text for block in parse_code_blocks(page)):
        require_tool("glslangValidator")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples", tmp_path / "shaders")
    shader = shutil.copy(ROOT / "examples/triangle.ll", tmp_path / "shader.ll")
    (tmp_path / "other.s").write_text(irlower.compile(shader.read_text()).assembly)
    for block in parse_code_blocks(page):
        run_code_block(block, tmp_path)


@parametrize_pages
def test_non_executed_blocks_contain_no_commands(page):
    for block in parse_code_blocks(page):
        if block.language not in ("sh", "console"):
            assert not re.search(r"(?m)^(\$ |irlower |python |scripts/)", block.text), block


@parametrize_pages
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@parametrize_pages
def test_repository_paths_exist(page):
    for path in re.findall(r"`((?:irlower|patterns|scripts|tests|examples)/[\w./-]*)[` ]", page.read_text()):
        assert (ROOT / path).exists(), path


def test_architecture_lists_every_package():
    tree = (ROOT / "docs/architecture.md").read_text().partition("## The passes")[0]
    for path in (ROOT / "irlower").glob("*/__init__.py"):
        assert f"`{path.parent.name}/`" in tree


def test_readme_links_every_page():
    links = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text().partition("## Manual")[2]))
    assert links == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_output_mismatch_is_detected():
    assert is_matching_output("a\n\tb  c\nd\n", "...\n  b c\n...\n")
    assert not is_matching_output("a\nb\nd\n", "...\nb\n")
    assert not is_matching_output("a\n", "")


def test_pass_table_matches_pipeline():
    optional = {step.name for step in pipeline.PASSES if step.is_optimization}
    rows = [
        f"| `{name}` | {summary} | {'no' if name in optional else 'yes'} |\n"
        for name, summary in pipeline.PASS_SUMMARIES.items()
    ]
    assert "".join(rows) in (ROOT / "docs/architecture.md").read_text()
