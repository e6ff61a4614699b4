"""Attributes, metadata and features: each is honored, rejected by name, or ignored as a hint."""

import re
import struct

import llvm_tools
import msgpack
import pytest
from paths import ROOT
from shader_tools import assert_compiles_correctly, compile_ir, compile_to_instructions, filter_lines

import irlower
from irlower.target.attributes import HINT, REJECTED, TREATMENTS, get_names

PAL = "amdgcn--amdpal"


def make_shader(attributes="", body="", arguments="", convention="amdgpu_ps", epilogue=""):
    header = f"define {convention} void @main({arguments}) {attributes}"
    return f"{header} {{\n{body}\nret void\n}}\n{epilogue}"


def get_settings(ir, target="gfx1100"):
    return compile_ir(ir, target).functions[0].settings


def test_documented_table_matches_attribute_table():
    page = (ROOT / "docs" / "attributes.md").read_text()
    documented = {}
    for kind, treatment, names in re.findall(r"(?m)^\| (\w+) \| (\w+) \| (`.*?`) \|", page):
        documented.setdefault((kind, treatment), []).extend(re.findall("`(.*?)`", names))
    assert documented == {
        (kind, treatment): get_names(kind, treatment) for kind in TREATMENTS for treatment in TREATMENTS[kind]
    }


SYNTAX = {
    "section": 'section "code"',
    "prefix": "prefix i32 1",
    "prologue": "prologue i32 1",
    "optnone": "optnone noinline",
    "memory": "memory(readwrite)",
    **{name: name for name in "naked strictfp optsize minsize noinline convergent".split()},
}
ARITHMETIC = {
    "arguments": "ptr addrspace(1) %p, float %a",
    "body": "%x = load float, ptr addrspace(1) %p\n%y = fdiv float %x, %a\nstore float %y, ptr addrspace(1) %p",
}


@pytest.mark.parametrize("name", get_names("function", REJECTED))
def test_rejected_attribute_is_named_in_error(name):
    with pytest.raises(irlower.Error, match=f'(?s)test.ll:1:.*attribute "{name}".* for gfx1100'):
        compile_ir(make_shader(SYNTAX.get(name, f'"{name}"="16"')), "gfx1100")


@pytest.mark.parametrize(
    "attribute",
    [
        '"denormal-fp-math"="positive-zero"',
        '"denormal-fp-math-f32"="ieee,positive-zero"',
        '"amdgpu-dx10-clamp"="0"',
        '"amdgpu-num-vgpr"="many"',
        '"amdgpu-num-sgpr"="-1"',
        '"amdgpu-lds-size"="1,2,3"',
        '"amdgpu-waves-per-eu"=""',
        "align 512",
    ],
)
def test_unsupported_value_is_named_in_error(attribute):
    name = re.search(r"[\w-]+", attribute)[0]
    with pytest.raises(irlower.Error, match=f'attribute "{name}"'):
        compile_ir(make_shader(attribute))


def test_hints_and_inactive_values_leave_the_code_unchanged():
    hints = [SYNTAX.get(name, f'"{name.replace("*", "x")}"="true"') for name in get_names("function", HINT)]
    expected = compile_ir(make_shader(**ARITHMETIC)).assembly
    for attribute in [*hints, '"amdgpu-dynamic-vgpr-block-size"="0"', 'section ".text" align 256']:
        assert compile_ir(make_shader(attribute, **ARITHMETIC)).assembly == expected, attribute
    for feature in get_names("feature", HINT):
        assert compile_ir(make_shader(**ARITHMETIC), mattr="+" + feature).assembly == expected


@pytest.mark.parametrize(
    "call",
    [
        "void @llvm.set.rounding(i32 0)",
        "i32 @llvm.get.rounding()",
        "i64 @llvm.get.fpenv.i64()",
        "void @llvm.set.fpenv.i64(i64 0)",
        "i32 @llvm.amdgcn.s.getreg(i32 1)",
        "void @llvm.amdgcn.s.setreg(i32 1, i32 0)",
        "float @llvm.experimental.constrained.sqrt.f32("
        'float 2.0, metadata !"round.upward", metadata !"fpexcept.strict")',
    ],
)
def test_strictfp_rejects_float_environment_access(call):
    type = call.split()[0]
    body = f"%r = call {call} strictfp\nstore {type} %r, ptr addrspace(1) %p"
    body = f"call {call} strictfp" if type == "void" else body
    with pytest.raises(irlower.Error, match="cannot compile"):
        compile_ir(make_shader("strictfp", body, "ptr addrspace(1) %p"))


@pytest.mark.parametrize("name", get_names("feature", REJECTED))
def test_rejected_feature_is_named_in_error(name):
    with pytest.raises(irlower.Error, match=rf"(?s)test.ll:1:.*'\+{name}'"):
        compile_ir(make_shader(f'"target-features"="+{name}"'))
    with pytest.raises(irlower.Error, match=rf"'\+{name}'"):
        compile_ir(make_shader(), mattr="+" + name)
    assert compile_ir(make_shader(f'"target-features"="+{name}"'), mattr="-" + name).functions


@pytest.mark.parametrize(
    "placement",
    ["thread_local addrspace(1) global i32 0", 'addrspace(1) global i32 0, section "s"'],
)
def test_unallocatable_variable_is_rejected(placement):
    ir = make_shader(body="store i32 1, ptr addrspace(1) @v", epilogue="@v = " + placement)
    with pytest.raises(irlower.Error, match="the variable @v, which is"):
        compile_ir(ir)


XNACK, SRAMECC = 0x100, 0x200


@pytest.mark.parametrize(
    ("features", "module_flag", "mattr", "expected"),
    [
        ("", "", "", XNACK | SRAMECC),
        ("-xnack", "", "", SRAMECC),
        ("-xnack", "", "+xnack", XNACK | SRAMECC),
        ("+xnack", "", "-xnack", SRAMECC),
        ("", "", "-xnack,+xnack,+sramecc,-sramecc", XNACK),
        ("-sramecc,+sramecc", "", "", XNACK | SRAMECC),
        ("+xnack", '!"amdgpu.xnack", i32 0', "", SRAMECC),
        ("", '!"amdgpu.sramecc", i32 0', "", XNACK),
        ("", '!"amdgpu.sramecc", i32 0', "+sramecc", XNACK | SRAMECC),
    ],
)
def test_last_feature_setting_takes_precedence(features, module_flag, mattr, expected):
    flags = module_flag and f"!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, {module_flag}}}"
    ir = make_shader(f'"target-features"="{features}"', epilogue=flags)
    image = compile_ir(ir, "gfx906", mattr=mattr).object_file()
    assert struct.unpack_from("<I", image, 48) == (0x2F | expected,)


@pytest.mark.parametrize(
    ("mattr", "expected"),
    [
        ("", 64),
        ("-wavefrontsize64", 32),
        ("+wavefrontsize32", 32),
        ("+wavefrontsize32,+wavefrontsize64", 64),
    ],
)
def test_mattr_overrides_function_wave_size(mattr, expected):
    ir = make_shader('"target-features"="+wavefrontsize64"')
    assert get_settings(ir, f"gfx1100 {mattr}")["WAVE_SIZE"] == expected


def make_pressure_shader(attributes, qualifier, count):
    """All `count` loaded values are live at the second loop over them."""
    lines = ["%s0 = add i32 0, 0", f"%t0 = add i32 %s{count}, 0"]
    sums, products = lines[:1], lines[1:]
    for n in range(count):
        sums += [
            f"%p{n} = getelementptr i32, ptr addrspace(4) %p, i32 {64 * n}",
            f"%v{n} = load i32, ptr addrspace(4) %p{n}",
            f"%s{n + 1} = xor i32 %s{n}, %v{n}",
        ]
        products += [f"%m{n} = mul i32 %t{n}, 3", f"%t{n + 1} = xor i32 %m{n}, %v{n}"]
    body = "\n".join([*sums, *products, f"store i32 %t{count}, ptr addrspace(1) %out"])
    arguments = f"ptr addrspace(4) {qualifier} %p, ptr addrspace(1) %out"
    return make_shader(attributes, body, arguments, "amdgpu_vs")


@pytest.mark.parametrize("target", ["gfx700", "gfx900", "gfx1100"])
@pytest.mark.parametrize(("bank", "qualifier"), [("vgpr", ""), ("sgpr", "inreg")])
def test_register_limit_is_enforced(target, bank, qualifier):
    key = bank.upper() + "S"
    assert get_settings(make_pressure_shader("", qualifier, 40), target)[key] > 32
    result = assert_compiles_correctly(make_pressure_shader(f'"amdgpu-num-{bank}"="32"', qualifier, 40), target)
    assert result.functions[0].settings[key] <= 32


@pytest.mark.parametrize("target", ["gfx900", "gfx1100"])
@pytest.mark.parametrize(("bank", "qualifier"), [("vgpr", ""), ("sgpr", "inreg")])
def test_low_register_limit_is_enforced_or_rejected(target, bank, qualifier):
    rejected = []
    for limit in (1, 4, 6, 9, 24):
        ir = make_pressure_shader(f'"amdgpu-num-{bank}"="{limit}"', qualifier, 12)
        try:
            assert get_settings(ir, target)[bank.upper() + "S"] <= limit
        except irlower.Error as error:
            assert re.search(r"registers, but the arguments|ran out of|leave no SGPRs", error.message)
            rejected.append(limit)
    assert 1 in rejected
    assert 24 not in rejected


@pytest.mark.parametrize(
    ("target", "qualifier", "waves"),
    [("gfx900", "", 8), ("gfx700", "inreg", 10), ("gfx1030", "", 16)],
)
def test_minimum_occupancy_is_enforced(target, qualifier, waves):
    def get_occupancy(value):
        ir = make_pressure_shader(f'"amdgpu-waves-per-eu"="{value}"', qualifier, 70)
        return int(re.search(r"Occupancy: (\d+)", compile_ir(ir, target).assembly)[1])

    assert get_occupancy(f"{waves},{waves}") >= waves > get_occupancy(1) == get_occupancy(99)


LDS_VARIABLES = """
target datalayout = "p3:32:32"
@fixed = addrspace(3) global i32 poison, !absolute_symbol !0
@free = addrspace(3) global i32 poison
!0 = !{i32 256, i32 257}
"""


@pytest.mark.parametrize(
    ("attribute", "pointer", "address", "size"),
    [
        ('"amdgpu-lds-size"="4096"', "inttoptr (i32 64 to ptr addrspace(3))", 64, 4096),
        ('"amdgpu-lds-size"="512,1024"', "@free", 512, 516),
        ('"amdgpu-lds-size"="512"', "@fixed", 256, 512),
        ("", "@fixed", 256, 260),
    ],
)
def test_reserved_and_absolute_lds(attribute, pointer, address, size):
    body = f"store i32 %x, ptr addrspace(3) {pointer}"
    ir = LDS_VARIABLES + make_shader(attribute, body, "i32 %x", "amdgpu_cs")
    assert filter_lines(f"ds_store_b32 .* offset:{address}$", compile_to_instructions(ir, "gfx1100"))
    assert get_settings(ir)["LDS_BYTES"] == size


def test_lds_size_above_gpu_limit_is_rejected():
    with pytest.raises(irlower.Error, match="65540 bytes of LDS"):
        compile_ir(make_shader('"amdgpu-lds-size"="65540"'))


NONTEMPORAL = make_shader(
    arguments="ptr addrspace(1) %p, ptr addrspace(4) %c, ptr addrspace(4) inreg %u, <4 x i32> inreg %b",
    body="""
      %w = load i32, ptr addrspace(4) %u, !nontemporal !0
      store i32 %w, ptr addrspace(1) %p, !nontemporal !0
      %q = getelementptr i32, ptr addrspace(1) %p, i32 %w
      %x = load i16, ptr addrspace(1) %q, !nontemporal !0
      store volatile i16 %x, ptr addrspace(1) %q, !nontemporal !0
      %y = load i64, ptr addrspace(4) %c, !nontemporal !0
      store atomic i64 %y, ptr addrspace(1) %q monotonic, align 8, !nontemporal !0
      call void @llvm.amdgcn.raw.buffer.store.i8(i8 1, <4 x i32> %b, i32 0, i32 0, i32 0),
        !nontemporal !0
    """,
    convention="amdgpu_cs",
    epilogue="!0 = !{i32 1}",
)


def get_cache_policies(assembly):
    accesses = re.findall(r"(?m)^\t\w+_((?:load|store)_\w+) (.*)", assembly)
    return sorted((name, re.findall(r"\b(?:[gsd]lc|TH_\w+)", rest)) for name, rest in accesses)


@pytest.mark.parametrize("gpu", ["gfx803", "gfx900", "gfx1030", "gfx1100", "gfx1200"])
def test_nontemporal_cache_policy_matches_llc(gpu):
    expected = get_cache_policies(llvm_tools.run_llc(NONTEMPORAL, gpu, mattr="-real-true16"))
    assert get_cache_policies(compile_ir(NONTEMPORAL, gpu).assembly) == expected


def make_pal_module(metadata):
    if isinstance(metadata, str):
        node = f"!amdgpu.pal.metadata = !{{!0}}\n!0 = !{{{metadata}}}"
    else:
        packed = metadata if isinstance(metadata, bytes) else msgpack.packb(metadata)
        escaped = "".join(f"\\{byte:02X}" for byte in packed)
        node = f'!amdgpu.pal.metadata.msgpack = !{{!0}}\n!0 = !{{!"{escaped}"}}'
    stages = [
        make_shader('"amdgpu-lds-size"="1100" "InitialPSInputAddr"="2562"', convention="amdgpu_" + stage).replace(
            "main", stage
        )
        for stage in ("ps", "vs", "gs", "cs")
    ]
    return "".join(stages) + node


def make_driver_metadata(version):
    pipeline = {
        ".api": "Vulkan",
        ".name": "two words; 12",
        ".internal_pipeline_hash": [2**64 - 1, 0],
        ".hardware_stages": {".ps": {".uses_uavs": True, ".scratch_en": True}},
        ".registers": {0x2C0A: 1 << 30, 0x1234: 5},
        ".shaders": {".pixel": {".hardware_mapping": [".ps"], ".empty": [], ".nested": [[-1, "7"]]}},
    }
    return {"amdpal.version": version, "amdpal.pipelines": [pipeline]}


def get_note(image):
    """The name, type and descriptor of the last note. llc writes the ISA's name before it."""
    data = llvm_tools.parse_elf_sections(image)[".note"].data
    while data:
        name_size, size, type = struct.unpack_from("<III", data)
        start = 12 + name_size + -name_size % 4
        note = data[12 : 12 + name_size], type, data[start : start + size]
        data = data[start + size + -size % 4 :]
    return note


def read_note(image):
    """Without the register counts, which differ from llc's."""
    name, type, descriptor = get_note(image)
    if type == 12:
        pairs = struct.iter_unpack("<II", descriptor)
        contents = {key: value for key, value in pairs if not 0x10000020 < key < 0x10000030}
    else:
        contents = msgpack.unpackb(descriptor, strict_map_key=False)
        for stage in contents["amdpal.pipelines"][0][".hardware_stages"].values():
            del stage[".sgpr_count"], stage[".vgpr_count"]
    return name, type, contents


@pytest.mark.parametrize("gpu", ["gfx1030", "gfx1100", "gfx1200"])
@pytest.mark.parametrize(
    "metadata",
    [
        *map(make_driver_metadata, ([2, 6], [3, 0], [3, 6])),
        b"",
        "i32 11274, i32 1024, i32 9, i32 5",
    ],
    ids=["2.6", "3.0", "3.6", "empty", "legacy"],
)
def test_merged_pal_metadata_matches_llc(gpu, metadata):
    ir = make_pal_module(metadata)
    result = compile_ir(ir, gpu, mtriple=PAL)
    reference = llvm_tools.run_tool(
        "llc", f"-mtriple={PAL}", f"-mcpu={gpu}", "-filetype=obj", "-o", "-", input=ir.encode()
    )
    assert read_note(result.object_file()) == read_note(reference)
    assembled = llvm_tools.assemble_object(result.assembly, gpu, triple=PAL)
    assert get_note(assembled) == get_note(result.object_file())


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        (b"\x82\x01", "not valid MessagePack"),
        (b"\x81\x90\x01", "not valid MessagePack"),
        (b"\x81\x01" * 200 + b"\x01", "nested more than 100 deep"),
        ([1], "its root must be a map"),
        ({"key": b"binary"}, "binary or extension value"),
        ({"amdpal.version": [4, 0]}, "its version is 4"),
        ({"amdpal.version": "3"}, "array of two integers"),
        ({"amdpal.pipelines": {}}, "must be an array"),
        ({"amdpal.pipelines": [{".registers": {0x2C0A: "x"}}]}, "register 0x2c0a"),
        ("i32 1", "pairs of i32"),
    ],
)
def test_malformed_pal_metadata_is_rejected(metadata, reason):
    with pytest.raises(irlower.Error, match=rf"test.ll:\d+:1: .*PAL metadata: .*{reason}"):
        compile_ir(make_pal_module(metadata), mtriple=PAL)
