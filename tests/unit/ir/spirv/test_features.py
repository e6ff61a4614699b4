"""Shaders that use most of the reader's features, through the back end, the printer and llc."""

import pytest
from llvm_tools import run_llc
from spirv_reader_tools import FEATURE_SHADERS, compile_feature_shader, read_shader

from irlower.api import compile_source
from irlower.ir.printer import print_module
from irlower.ir.source import Source, load
from irlower.options import Options
from irlower.sim import Verdict, check_source


def load_feature_shader(name, processor):
    return Source(name, "", "", read_shader(compile_feature_shader(name), processor, sample_count=4).module)


@pytest.mark.parametrize("processor", ["gfx600", "gfx900", "gfx1200"])
@pytest.mark.parametrize("name", FEATURE_SHADERS)
def test_printed_ir_gives_the_same_code(name, processor):
    source, options = load_feature_shader(name, processor), Options(processor)
    text = print_module(source.module)
    assert compile_source(load(text), options).functions[0].code == compile_source(source, options).functions[0].code
    assert "s_endpgm" in run_llc(text, processor, triple=source.module.triple)


@pytest.mark.parametrize("processor", ["gfx1030", "gfx1100"])
@pytest.mark.parametrize("name", FEATURE_SHADERS)
def test_machine_code_matches_ir(name, processor):
    report = check_source(load_feature_shader(name, processor), Options(processor), trials=4)
    assert report.verdict is Verdict.PASS, report.functions[0].message
