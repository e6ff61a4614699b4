"""The input IR keeps attributes, metadata and debug locations, and needs no source text."""

import pytest

import irlower
from irlower.api import compile_source
from irlower.ir import types
from irlower.ir.module import Block, Function, Module, SourceLocation, Value
from irlower.ir.source import Source, load
from irlower.options import Options
from irlower.sim.check.driver import check_source
from irlower.sim.check.report import Verdict

ANNOTATED = """
target datalayout = "p3:32:32"
%pair = type { i32, i32 }
@lds = addrspace(3) global i32 poison, align 4, !absolute_symbol !9
define amdgpu_ps i32 @f(ptr addrspace(1) inreg noalias align 8 dereferenceable(16) %p) #0 !dbg !4 {
  %x = load i32, ptr addrspace(1) %p, !range !9, !dbg !7, !custom !10
  %c = cmpxchg ptr addrspace(1) %p, i32 0, i32 %x release acquire
  %y = call i32 @g(ptr addrspace(5) byval(%pair) null) #1, !dbg !8
  ret i32 %y
}
declare i32 @g(ptr addrspace(5))
define void @h(ptr addrspace(5) byval(%pair) %p) { ret void }
attributes #0 = { strictfp memory(argmem: readwrite) alignstack=8 "a b"="c=(d), e" "flag" }
attributes #1 = { strictfp }
!named = !{!10}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "line: 1, a.frag", directory: "/src")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!4 = distinct !DISubprogram(name: "f", file: !1, line: 40, type: !5, unit: !0,
                            spFlags: DISPFlagDefinition)
!5 = !DISubroutineType(types: !{})
!6 = distinct !DILexicalBlock(scope: !4, file: !11, line: 1)
!7 = !DILocation(line: 41, column: 3, scope: !4)
!8 = !DILocation(line: 7, column: 2, scope: !6)
!9 = !{i32 256, i32 257}
!10 = distinct !{!10, !"\\82 {,}\\22", null, !DIExpression(DW_OP_deref), i8 -1}
!11 = !DIFile(filename: "b.glsl", directory: "")
"""


def test_attributes_are_kept():
    shader, helper = load(ANNOTATED).module.functions
    assert shader.attributes == {
        "strictfp": "", "memory": "argmem: readwrite", "alignstack": "8", "a b": "c=(d), e",
        "flag": "",
    }  # fmt: skip
    expected = {"inreg": "", "noalias": "", "align": "8", "dereferenceable": "16"}
    assert shader.arguments[0].attributes == expected
    assert shader.blocks[0].values[2].attributes == {"strictfp": ""}
    assert shader.blocks[0].values[1].details.failure_ordering == "acquire"
    assert helper.arguments[0].details.element_type.size == 8


def test_metadata_is_kept():
    module = load(ANNOTATED).module
    metadata = module.functions[0].blocks[0].values[0].metadata
    assert metadata["range"].get_integers() == [256, 257]
    assert module.variables["@lds"].metadata["absolute_symbol"] is metadata["range"]
    [cyclic] = module.named_metadata["named"].operands
    assert cyclic is metadata["custom"]
    assert cyclic.operands[:4] == [cyclic, b'\x82 {,}"', None, None]
    assert cyclic.get_integers() == [255]


def test_debug_locations_are_kept_and_reported():
    shader = load(ANNOTATED).module.functions[0]
    locations = [str(value.location) for value in shader.blocks[0].values]
    assert locations == ["line: 1, a.frag:41:3", "None", "b.glsl:7:2", "None"]
    assert (shader.location.line, shader.location.directory) == (40, "/src")
    error = load(ANNOTATED).make_function_error("f", 2, "message")
    assert list(error.notes) == ["its debug location is b.glsl:7:2"]


def build_source(opcode):
    function = Function("main", "amdgpu_ps", types.F32)
    function.arguments = [Value("argument", types.F32, []) for _ in range(2)]
    result = Value(opcode, types.F32, list(function.arguments))
    result.location = SourceLocation("light.frag", 41, 3)
    function.blocks = [Block("entry")]
    function.blocks[0].values = [result, Value("ret", types.VOID_TYPE, [result])]
    function.assign_numbers()
    module = Module()
    module.functions = [function]
    return Source("light.spv", "", "", module)


def test_in_memory_module_compiles():
    assert "v_mul_f32" in compile_source(build_source("fmul"), Options()).assembly


def test_in_memory_module_error_has_source_location():
    with pytest.raises(irlower.Error, match=r"light\.frag:41:3"):
        compile_source(build_source("llvm.no.such.intrinsic"), Options())


def test_in_memory_module_passes_check():
    source = build_source("fmul")
    assembly = compile_source(source, Options()).assembly
    correct = check_source(source, Options(), assembly=assembly)
    wrong = check_source(source, Options(), assembly=assembly.replace("v_mul", "v_add"))
    assert (correct.verdict, wrong.verdict) == (Verdict.PASS, Verdict.WRONG)
