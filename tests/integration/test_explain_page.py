"""The HTML report of `irlower explain --html`: its embedded data, and its behavior in Chromium and Firefox.

Without a browser, its driver and Selenium, that browser's tests are skipped, or fail if IRLOWER_REQUIRE_LLVM is set.
"""

import base64
import json
import re
import shutil

import pytest
from browser_tools import DOWN, END, ENTER, ESCAPE, HOME, LEFT, RIGHT, TAB, UP, Browser, start_chromium, start_firefox
from paths import CORPUS, ROOT

from irlower import pipeline
from irlower.emit import settings
from irlower.explain.explanation import explain_module
from irlower.explain.html_report import render_html_report
from irlower.explain.listings import iterate_pass_diffs
from irlower.ir.source import load
from irlower.options import Options
from irlower.pipeline import PASS_SUMMARIES

SHADER_DIRECTORY = CORPUS / "shaders" / "gfx1100-w32"
OPTIONS = Options("gfx1100")

SMALL_IR = """\
define amdgpu_ps float @small(float %p, float %i) {
  %n = fneg float %p
  %r = call float @llvm.amdgcn.interp.inreg.p10.f16(float %n, float %i, float %p, i1 true)
  ret float %r
}
"""
MARKUP_NAME = "</script><img src=x onerror=document.title='broken'><!--<script>$data &amp; \u2028."
INJECTION_IR = f"""\
define amdgpu_ps float @"{MARKUP_NAME}"(float %"{MARKUP_NAME}p", i32 inreg %__proto__) {{
  ; {MARKUP_NAME}
  %"{MARKUP_NAME}n" = fneg float %"{MARKUP_NAME}p" ; {MARKUP_NAME}
  %c = icmp eq i32 %__proto__, 0
  br i1 %c, label %"{MARKUP_NAME}b", label %end
"{MARKUP_NAME}b":
  store volatile float %"{MARKUP_NAME}n", ptr addrspace(3) null
  br label %end
end:
  %r = fmul float %"{MARKUP_NAME}n", 3.0
  ret float %r
}}
define amdgpu_cs void @empty() {{
  ret void
}}
"""
GLSL = """\
#version 450
layout(location = 0) in vec2 uv;
layout(location = 0) out float color;
void main() {
  float scaled = uv.x * 3.0; // </script><b>
  color = sin(scaled) / sqrt(uv.y) + exp2(uv.y);
}
"""
DEBUG_IR = """\
define amdgpu_ps float @main(float %x) !dbg !3 {
  %r = fmul float %x, %x, !dbg !4
  ret float %r
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "square.hlsl", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "main", file: !1, type: !DISubroutineType(types: !{}), unit: !0,
  spFlags: DISPFlagDefinition)
!4 = !DILocation(line: 7, scope: !3)
"""


def render_report(ir, name="test.ll", options=OPTIONS):
    source = load(ir, name, options)
    return render_html_report(source, options, explain_module(source, options, for_html=True))


def extract_report_data(text):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


@pytest.fixture(scope="module")
def loop_explanation():
    ir = (SHADER_DIRECTORY / "forward-light-loop.ll").read_text()
    return explain_module(load(ir), OPTIONS, for_html=True)[0]


def test_diff_marks_are_consistent_between_passes(loop_explanation):
    lines_by_pass = dict(iterate_pass_diffs(loop_explanation))
    previous_lines = [diff_line.text for diff_line in lines_by_pass.pop("select") if diff_line.change_kind != "label"]
    del lines_by_pass["prepare"]
    marks = set()
    for diff_lines in filter(None, lines_by_pass.values()):
        diff_lines = [diff_line for diff_line in diff_lines if diff_line.change_kind != "label"]
        original_lines = [
            diff_line.old_text or diff_line.text for diff_line in diff_lines if diff_line.change_kind != "added"
        ]
        assert sorted(original_lines) == sorted(previous_lines)
        remaining = iter(previous_lines)  # lines not marked "moved" keep their relative order
        unmoved_lines = [diff_line for diff_line in diff_lines if diff_line.change_kind not in ("added", "moved")]
        assert all((diff_line.old_text or diff_line.text) in remaining for diff_line in unmoved_lines)
        previous_lines = [diff_line.text for diff_line in diff_lines if diff_line.change_kind != "removed"]
        marks |= {diff_line.change_kind for diff_line in diff_lines}
    assert len(previous_lines) == len(loop_explanation.lines)
    assert marks == {"", "added", "removed", "changed", "moved"}


def test_every_pass_has_summary():
    passes = {pipeline.PREPARE, pipeline.SELECT, *(step.name for step in pipeline.PASSES)}
    assert passes == PASS_SUMMARIES.keys()


def test_live_ranges_match_register_allocation(loop_explanation):
    ranges = loop_explanation.trace.ranges
    occupants = {}
    for temp, start, end in ranges.segments:
        for position in range(start, end):
            for unit in range(temp.physical_register, temp.physical_register + temp.size):
                assert occupants.setdefault((position, unit), temp) is temp
    listing = next(candidate for candidate in loop_explanation.trace.listings if candidate.pass_name == "allocate")
    # The sources of a block's first instruction are live out of a predecessor, not at `position - 1`.
    first_insts = [insts[0][0] for _, _, insts in listing.blocks if insts]
    for position, inst in enumerate(ranges.insts):
        vgprs = {unit // 2 for unit_position, unit in occupants if unit_position == position and unit >= 512}
        assert ranges.vgpr_pressure[position] == len(vgprs)
        history = loop_explanation.trace.histories[inst]
        state = next((change.before for change in history.changes if change.pass_name == "rewrite"), history.latest)
        sources = state.srcs if inst.op.name != "p_phi" and inst not in first_insts else []
        for temp in [source.temp for source in sources if source.temp.use_count and source.temp.size]:
            assert occupants[position - 1, temp.physical_register] is temp
    assert 0 < max(ranges.vgpr_pressure) <= settings.get_total_vgprs(loop_explanation.function)


def test_report_has_no_external_references(run_irlower, tmp_path):
    assert run_irlower("explain", "--html", "page.html", "--value", "n", stdin=SMALL_IR)[0] == 0
    text = (tmp_path / "page.html").read_text()
    assert "default-src 'none'" in text
    assert set(re.findall(r"\w+://[^\"]*", text)) == {"http://www.w3.org/2000/svg"}  # a namespace
    assert extract_report_data(text)["initialSelection"] == [0, 0]


def test_embedded_image_matches_render_output(run_irlower, tmp_path):
    (tmp_path / "scene.toml").write_text("size = [16, 16]")
    arguments = [SHADER_DIRECTORY / "gouraud.ll", "--scene", "scene.toml"]
    image_url = extract_report_data(run_irlower("explain", *arguments, "--html", "-").stdout)["shaders"][0]["imageUrl"]
    rendered = run_irlower("render", *arguments, "-o", "-").stdout_bytes
    assert base64.b64decode(image_url.partition(",")[2]) == rendered


def test_source_column_requires_debug_locations():
    assert extract_report_data(render_report(SMALL_IR))["shaders"][0]["sourceLines"] == []
    rows = extract_report_data(render_report(DEBUG_IR))["shaders"][0]["sourceLines"]
    assert [(row["file"], row["line"], row["positions"]) for row in rows] == [
        ("square.hlsl", 7, [0]),
        ("test.ll", 0, [1, -1]),
    ]
    assert rows[0]["instructions"] == 1


@pytest.fixture(scope="module", params=[start_chromium, start_firefox], ids=["chromium", "firefox"])
def browser_session(request, tmp_path_factory):
    with request.param(prefers_dark=True) as driver:
        yield Browser(driver, tmp_path_factory.mktemp("pages"))


@pytest.fixture
def browser(browser_session):
    yield browser_session
    assert browser_session.get_errors() == []


@pytest.fixture(scope="module")
def loop_page():
    return render_report((SHADER_DIRECTORY / "forward-light-loop.ll").read_text())


def test_hover_highlights_related_lines_and_shows_rule(browser):
    browser.open_page(render_report(SMALL_IR))
    browser.find_element('[aria-label="LLVM IR"] [data-positions="2"]').click()
    assert "ret float" in browser.get_text("#instruction")
    browser.create_action_chain().move_to_element(browser.find_element('[data-line="1"]')).perform()
    highlighted, related = browser.get_texts(".active"), browser.get_texts(".related")
    assert [text.split()[0] for text in highlighted] == ["%r", "%r:v32", "v_interp_p10_f16_f32"]
    assert related[0] == "%n = fneg float %p"
    assert re.search(r"rule p10_high patterns/lowering/vinterp.rules:\d+", browser.get_text("#reasons"))
    assert "folded the fneg of %n and set op_sel[0]" in browser.get_text("#reasons")
    assert "op_sel514:11" in browser.get_texts(".field")
    assert "p10_low: operand 4, true, must be false" in browser.get_text("#attempts")


def test_keyboard_navigation_covers_all_views(browser):
    browser.open_page(render_report(SMALL_IR))
    browser.press_keys(UP)
    assert "fneg is folded into %r" in browser.get_text("#reasons")
    browser.press_keys(RIGHT, RIGHT, END)
    assert browser.driver.switch_to.active_element.accessible_name == "Final assembly"
    assert "ret float" in browser.get_text("#instruction")
    browser.press_keys("2")
    browser.driver.find_element("xpath", '//button[span="rewrite"]').click()
    browser.press_keys("p")
    assert browser.get_text("#view-passes .changed.row.active mark") != ""
    assert "%r = call" in browser.get_text("#instruction")
    browser.driver.find_element("xpath", '//button[span="select"]').click()
    browser.press_keys(LEFT)
    assert "After prepare" in browser.get_text("#view-passes h3")
    browser.press_keys("3")
    assert browser.get_texts(".tile .folded") == ["%n = fneg.f32"]
    assert "rule p10_high" in browser.get_text(".tile:has(.folded)")
    browser.press_keys(DOWN)
    assert "ret float" in browser.get_text("#instruction")
    browser.press_keys("5", LEFT)
    assert browser.get_texts(".segment.active title") == ["%r"]
    browser.press_keys("6")
    assert browser.find_element("figure img").get_property("naturalWidth") == 256
    # Two columns, Hide, Explanation, and its first link.
    browser.press_keys("1", TAB, TAB, TAB, TAB, TAB, ENTER)
    assert "%n = fneg" in browser.get_text("#instruction")
    browser.press_keys("?")
    assert browser.find_element("#help").is_displayed()


def is_dark(browser):
    color = browser.find_element("body").value_of_css_property("background-color")
    return int(re.search(r"\d+", color)[0]) < 128


def test_theme_follows_system_until_toggled(browser):
    browser.open_page(render_report(SMALL_IR))
    assert is_dark(browser)
    browser.press_keys("t")
    assert not is_dark(browser)


def test_names_and_comments_are_html_escaped(browser):
    browser.open_page(render_report(INJECTION_IR, "</title>" + MARKUP_NAME))
    escaped_payload = MARKUP_NAME.replace("\u2028", "\\E2\\80\\A8")
    browser.press_keys("kkkjjjjjj")  # each entry, in the inspector
    for view in "12345":
        browser.press_keys(view)
        assert "</script>" in browser.get_text(".view:not([hidden])")
    assert browser.driver.title == f"</title>{escaped_payload}: irlower explain"
    assert f"  ; {escaped_payload}" in browser.get_texts(".row.label")
    assert len(browser.get_texts("script")) == 2 and len(browser.get_texts("img")) == 1
    browser.find_element("#shaders").send_keys("@e")
    browser.find_element("#tab-code").click()
    browser.press_keys("23456")
    assert "@empty" in browser.get_text("#title") and "cannot be rendered" in browser.get_text("figure")


@pytest.fixture(scope="module")
def largest_page():
    return render_report((SHADER_DIRECTORY / "uber-material.ll").read_text())


def test_navigation_and_layout_of_largest_shader(browser, largest_page):
    shader = extract_report_data(largest_page)["shaders"][0]
    browser.open_page(largest_page)
    assert browser.get_texts("[data-line]") == [line["text"] for line in shader["lines"]]
    last_image_entry = [entry for entry in shader["entries"] if "call <4 x float> @llvm.amdgcn.image" in entry["text"]][
        -1
    ]
    browser.press_keys("/", last_image_entry["label"], ENTER, ESCAPE)
    assert last_image_entry["text"] in browser.get_text("#instruction")
    for column in ("LLVM IR", "Selected", "Final assembly"):
        assert browser.is_in_viewport(f'[aria-label="{column}"] .active')
    for key, view in zip("2345", ("passes", "graph", "flow", "registers"), strict=True):
        browser.press_keys(key)
        assert browser.is_in_viewport(f"#view-{view} .active")
    browser.press_keys("3", "+++")
    overlap_script = """const boxes = [...document.querySelectorAll(".tile > rect")]
            .map(e => e.getBoundingClientRect());
        return [boxes.length, boxes.filter(a => boxes.some(b => a !== b && a.left < b.right
            && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length]"""
    count, overlap_count = browser.driver.execute_script(overlap_script)
    assert count > 12 and overlap_count == 0
    assert len(browser.get_texts(".block")) == len(shader["logicalCfg"]) + len(shader["linearCfg"])


@pytest.fixture(scope="module")
def mandelbrot_page():
    return render_report((SHADER_DIRECTORY / "mandelbrot.ll").read_text())


def test_registers_stay_live_in_linear_only_block(browser, mandelbrot_page):
    registers = extract_report_data(mandelbrot_page)["shaders"][0]["registers"]
    vgprs, opcodes = registers["banks"][0], [opcode for _, opcode in registers["insts"]]
    assert min(vgprs["pressure"][: opcodes.index("exp")]) > 0
    reconvergence = opcodes.index("s_or_b32")
    live_through = [segment for segment in vgprs["segments"] if segment["start"] <= reconvergence < segment["end"]]
    assert len(live_through) == 2  # the iteration count and the squared magnitude
    assert all(segment["end"] > reconvergence + 1 for segment in live_through)
    position = registers["insts"][reconvergence][0]
    browser.open_page(mandelbrot_page, f"#view=registers&position={position}&marker={reconvergence}")
    browser.press_keys(LEFT, RIGHT)
    assert "after s_or_b32" in browser.get_text("#view-registers .toolbar")
    assert browser.get_texts(".live-values h3")[0] == "VGPRs: 2 live"
    browser.press_keys(HOME)
    assert "after p_start" in browser.get_text("#view-registers .toolbar")


def test_clicking_block_selects_its_assembly(browser, mandelbrot_page):
    browser.open_page(mandelbrot_page)
    browser.press_keys("4---")  # every block is visible, so no scrolling races with a click
    blocks = extract_report_data(mandelbrot_page)["shaders"][0]["linearCfg"]
    line_numbers = {block["heading"]: block["lineNumbers"] for block in blocks}

    def click_and_get_line_number(shape):
        browser.click_shape(shape)
        return int(re.match(r"\[(\d+)\]", browser.get_text("#assembly pre"))[1])

    selector = '[aria-label="{} CFG"] .block[data-positions]'
    linear_shapes, logical_shapes = [
        browser.driver.find_elements("css selector", selector.format(graph)) for graph in ("Linear", "Logical")
    ]
    for shape, numbers in zip(linear_shapes, filter(None, line_numbers.values()), strict=True):
        assert click_and_get_line_number(shape) in numbers
        if "endloop" in shape.text:
            assert "endloop" in browser.get_text('[aria-label="Logical CFG"] .active')
    exit_shape = next(shape for shape in logical_shapes if "endloop" in shape.text)
    exit_numbers = next(numbers for name, numbers in line_numbers.items() if "endloop" in name)
    assert click_and_get_line_number(exit_shape) in exit_numbers


def get_page_state(browser):
    return browser.get_text("#instruction"), browser.find_element("body").get_attribute("data-view"), is_dark(browser)


def test_address_restores_selection_view_and_theme(browser, mandelbrot_page):
    browser.open_page(mandelbrot_page)
    browser.press_keys("t")
    initial_state = get_page_state(browser)
    browser.find_element('[data-line="20"]').click()
    selected_state = get_page_state(browser)
    browser.press_keys("2", RIGHT, "jj")
    final_state, pass_title = get_page_state(browser), browser.get_text("#view-passes h3")
    assert len({initial_state, selected_state, final_state}) == 3 and final_state[1:] == ("passes", False)
    fragment = "#" + browser.driver.current_url.partition("#")[2]
    browser.driver.refresh()
    assert get_page_state(browser) == final_state
    for expected_state in (selected_state, initial_state):
        browser.driver.back()
        assert get_page_state(browser) == expected_state
    assert browser.get_errors() == []
    browser.open_page(mandelbrot_page, fragment)
    assert (get_page_state(browser), browser.get_text("#view-passes h3")) == (final_state, pass_title)


def test_invalid_address_parameters_use_defaults(browser):
    page = render_report(SMALL_IR)
    browser.open_page(page)
    default_state = get_page_state(browser)
    browser.open_page(page, "#shader=4&view=none&position=99&line=1.5&theme=red&source=1")
    assert get_page_state(browser) == default_state


def test_clicking_pressure_peak_lists_live_values(browser, loop_page):
    browser.open_page(loop_page, "#view=registers")
    shader = extract_report_data(loop_page)["shaders"][0]
    for bank_index, bank in enumerate(shader["registers"]["banks"]):
        pressure, peak = bank["pressure"], max(bank["pressure"])
        shape = browser.driver.find_elements("css selector", ".pressure")[bank_index]
        offset = round(shape.rect["width"] * ((pressure.index(peak) + 0.5) / len(pressure) - 0.5))
        browser.create_action_chain().move_to_element_with_offset(shape, offset, 0).click().perform()
        assert browser.get_texts(".live-values h3")[bank_index] == f"{bank['name']}: {peak} live"
        index = int(re.search(r"marker=(\d+)", browser.driver.current_url)[1])
        assert pressure[index] == peak
        marker_x = browser.find_element(".index-marker").rect["x"] - shape.rect["x"]
        assert marker_x == pytest.approx(offset + shape.rect["width"] / 2, abs=8)
        names = [segment["name"] for segment in bank["segments"] if segment["start"] <= index < segment["end"]]
        assert sorted(browser.get_texts(f".live-values ul:nth-of-type({bank_index + 1}) a")) == sorted(names)
    browser.press_keys("v")
    assert browser.get_texts(".live-values h3")[0] == f"VGPRs: {max(shader['registers']['banks'][0]['pressure'])} live"


def test_register_note_relates_header_counts_to_peaks(browser, loop_page):
    browser.open_page(loop_page, "#view=registers")
    note = browser.get_text("#view-registers .legend")
    for bank in extract_report_data(loop_page)["shaders"][0]["registers"]["banks"]:
        header_count = re.search(rf"(\d+)\s{bank['name']}", browser.get_text("#statistics"))[1]
        assert f"{bank['name']}: {header_count} allocated, peak {max(bank['pressure'])}." in note
    assert "alignment" in note and browser.is_on_screen("#view-registers .legend")


def test_enter_and_double_click_open_block(browser, mandelbrot_page):
    blocks = extract_report_data(mandelbrot_page)["shaders"][0]["linearCfg"]
    index = next(index for index, block in enumerate(blocks) if "endloop" in block["heading"] and block["positions"])
    browser.open_page(mandelbrot_page, "#view=flow")
    shape = browser.find_element(f'[aria-label="Linear CFG"] [data-block="{index}"]')
    browser.click_shape(shape)
    for open_block in (lambda: browser.press_keys(ENTER), browser.create_action_chain().double_click(shape).perform):
        open_block()
        assert browser.has_focus('[aria-label="Final assembly"]')
        assert browser.is_on_screen(f'.label[data-block="{index}"]')
        assert browser.get_text("#assembly pre").startswith(f"[{blocks[index]['lineNumbers'][0]}]")
        browser.press_keys("4")
    browser.press_keys(UP, ENTER)
    assert browser.has_focus('[aria-label="LLVM IR"]') and browser.is_on_screen('[aria-label="LLVM IR"] .active')


def test_control_flow_has_zoom_and_legend(browser, mandelbrot_page):
    browser.open_page(mandelbrot_page, "#view=flow")
    block = browser.find_element(".block")
    width = block.rect["width"]
    browser.press_keys("--")
    assert block.rect["width"] == pytest.approx(width / 2, rel=0.05)
    browser.find_element('[aria-label="Zoom in"]').click()
    assert width / 2 < block.rect["width"] < width
    assert "back edge" in browser.get_text(".legend span:has(.edge.back)")
    assert browser.get_texts(".canvas .edge.back")


def search_page(browser, query):
    """Search for `query`, and return the status and the text of the row with the hit."""
    browser.press_keys(ESCAPE, "/", query, ENTER)
    return browser.get_text("#search-status"), browser.get_text(".row:has(.hit)")


def test_search_shows_hit_and_count(browser, loop_page):
    shader = extract_report_data(loop_page)["shaders"][0]
    temporary = re.findall(r"(\$\d+):", "\n".join(text for text, _, _ in shader["selectedCode"]))[-1]
    argument = re.findall(r"%[\w.]+", shader["entries"][0]["text"])[-1]
    browser.open_page(loop_page, "#view=image")
    for query, expected_pattern in [
        (temporary, re.escape(temporary) + ":"),
        ("p_phi", ".* = p_phi"),
        ("IMAGE_SAMPLE", ".*image_sample"),
        (".LBB0_1", r"\.LBB0_1:"),
        (argument, "define "),
        ("v32@v1 =", ".*v32@v1 ="),  # only in the passes view
    ]:
        status, row_text = search_page(browser, query)
        assert re.fullmatch(r"1 of \d+", status) and re.match(expected_pattern, row_text), query
        assert browser.get_texts(".hit")[0].lower() == query.lower() and browser.is_on_screen(".hit"), query
    assert search_page(browser, "(no such text") == ("no match", "")


def test_search_steps_through_hits_and_finds_rules(browser):
    browser.open_page(render_report(SMALL_IR))
    assert search_page(browser, "%n") == ("1 of 2", "%n = fneg float %p")
    browser.press_keys(ENTER)
    assert browser.get_text("#search-status") == "2 of 2" and "%r = call" in browser.get_text("#instruction")
    browser.press_keys(ENTER)
    assert browser.get_text("#search-status") == "1 of 2"
    assert search_page(browser, "p10_high")[0] == "1 of 1" and "rule p10_high" in browser.get_text("#reasons")


def test_narrow_sandboxed_frame_shows_explanation_and_tabs(browser, mandelbrot_page):
    browser.open_in_frame(mandelbrot_page, 390, 700)
    browser.scroll_and_click('[aria-label="LLVM IR"] .active + [data-positions]')
    assert browser.get_text('[aria-label="LLVM IR"] .active').strip() in browser.get_text("#instruction")
    for selector in ('[aria-label="LLVM IR"] .active', "#instruction", "#reasons p"):
        assert browser.is_on_screen(selector), selector
    for name in ("flow", "registers", "image"):
        assert browser.is_on_screen(f"#tab-{name}")
        browser.scroll_and_click(f"#tab-{name}")
        assert browser.is_on_screen(f'#tab-{name}[aria-selected="true"]')
        assert browser.driver.execute_script("return document.documentElement.scrollWidth") <= 390
    search_page(browser, "s_endpgm")
    assert browser.is_on_screen(".hit") and browser.is_on_screen("#instruction")


def test_focus_survives_following_link(browser):
    browser.open_page(render_report(SMALL_IR), "#view=image")
    browser.find_element("#reasons a").send_keys(ENTER)
    assert "%n = fneg" in browser.get_text("#instruction") and browser.has_focus("section:has(> #reasons)")
    browser.press_keys(TAB, ENTER)
    assert "%r = call" in browser.get_text("#instruction")
    browser.press_keys("5", TAB, TAB, ENTER)
    assert browser.has_focus(".live-values")


@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="glslang is not installed")
def test_source_column_is_linked_and_shaded(browser):
    browser.open_page(render_report(GLSL, "a.frag"))
    assert browser.get_texts('.source:not([data-gutter=""])') == GLSL.splitlines()
    cheap_row, costly_row = [browser.find_element(f'.source[data-gutter="{line}"]') for line in (5, 6)]
    assert int(cheap_row.get_attribute("data-cycles")) < int(costly_row.get_attribute("data-cycles"))
    browser.press_keys(END)
    costly_row.click()
    assembly = browser.get_text('[aria-label="Final assembly"] .active')
    assert "v_sin_f32" in assembly and "v_exp_f32" in assembly and "0x40400000" not in assembly
    assert "exp2.f32" in browser.get_text('[aria-label="LLVM IR"] .active')
    assert "Source line 6: " in browser.get_text("#source-line")
    browser.driver.find_element("xpath", '//*[@data-line][contains(., "0x40400000")]').click()
    assert browser.get_texts(".source.active") == [GLSL.splitlines()[4]]
    costly_color = costly_row.value_of_css_property("background-color")
    costly_row.click()
    cheap_color = cheap_row.value_of_css_property("background-color")
    cheap_alpha, costly_alpha = [float(re.findall(r"[\d.]+", color)[-1]) for color in (cheap_color, costly_color)]
    assert 0 < cheap_alpha < costly_alpha


@pytest.mark.parametrize("isel", ["optimal", "greedy"])
def test_selection_graph_switches_between_covers(browser, isel):
    ir = (ROOT / "examples" / "greedy-or-optimal.ll").read_text()
    browser.open_page(render_report(ir, options=OPTIONS._replace(isel=isel)), "#view=graph")
    assert browser.get_text('[aria-pressed="true"]').startswith(isel)
    assert sorted(browser.get_texts("[data-cover]")) == ["greedy: 5 instructions", "optimal: 4 instructions"]
    browser.find_element('[data-cover="optimal"]').click()
    assert browser.get_texts(".different .strong") == ["rule v_add_lshl_u32", "rule v_add3_u32"]
    browser.press_keys("c")
    browser.driver.refresh()
    assert "rule v_lshl_add_u32" in browser.get_texts(".different .strong")
    assert "rule v_add3_u32" not in browser.get_texts(".strong")
