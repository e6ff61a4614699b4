"""Write irlower/mc/extra_opcodes.txt: the instructions that irlower decodes but never selects.

    python scripts/generate_extra_opcodes.py

It encodes every opcode of every format with a distinct register in each operand field, and reads the
mnemonic, the fields in use and the operand widths from the disassembly of llvm-mc-22.
"""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

from irlower.mc.layouts import get_format_layout
from irlower.target import instructions as isa, processors
from irlower.target.subtarget import make_target

OUTPUT = Path(__file__).parent.parent / "irlower" / "mc" / "extra_opcodes.txt"
# The probes skip interpolation, whose one missing entry follows the comment.
HEADER = """\
# Instructions that other compilers emit and irlower does not, in the columns of target/instructions.py.
# Written by scripts/generate_extra_opcodes.py. An entry of target/tables with the same opcode has priority.
v_interp_p2_legacy_f16 VINTRP16 f16 v:f32,v:f32 - - - - 276 - - - - -
"""
GPUS = "gfx810 gfx906 gfx900 gfx1012 gfx1030 gfx1100 gfx1150 gfx1200 gfx600 gfx700".split()
# llvm-mc cannot disassemble gfx6 or gfx7, so it assembles the text from the later GPUs, and these lines.
TEXTS_BY_LAYOUT = defaultdict(list)
TEXTS_BY_LAYOUT["VOP3"] += [
    *[f"v_{name}_e64 v8, v16, v32" for name in "lshl_b32 lshr_b32 ashr_i32 min_legacy_f32 max_legacy_f32".split()],
    *[f"v_{name}_f32_e64 v8, v16" for name in "rsq_clamp rcp_clamp log_clamp rsq_legacy rcp_legacy".split()],
    "v_rsq_clamp_f64_e64 v[8:9], v[16:17]",
]
# Matrix, ray tracing, global data share, debugger and scalar store instructions, and constant comparisons.
EXCLUDED = re.compile(
    r"wmma|bvh|gws|ordered|gs_reg|src2|addtid|_block|_tr_|[fb]p?8|atc_|^s_(buffer_|scratch_)?(store|atomic)|s_scratch"
    r"|prefetch_(inst|data)|cdbg|_fork|_join|subvector|s_call|sendmsg_rtn|v_cmps|v_cmpx?_(f|t|tru)_|discard|_lds_"
    r"|append|consume|ttrace|perflevel|qsad|v_interp|_param_load|_direct_load|v_illegal|movrelsd_2|swaprel|ds_nop"
    r"|barrier_(init|join|leave|state|signal)|alloc_vgpr|sleep_var|s_rfe|regrd|fed_|s_waitcnt$|pkaccum|s_version"
)
RESULT, SOURCES = 8, (16, 32, 48)
LITERAL = 0xBF80ABCD  # also a valid s_nop, for the instructions that take no literal
TRAITS = {
    "trans": r"v_(s_)?(rcp|rsq|sqrt|exp|log|sin|cos)_",
    "slow": r"v_\w*(f64|mul_lo_i32)",
    "exec": r"v_cmpx|s_\w+(save|wr)exec",
    "branch": r"s_cbranch",
    "samples": r"image_(sample|gather)",
    "atomic": r"\w+_atomic_",
    "stores": r"\w+_store_",
    "needs=fma_mix": r"v_fma_mix",
    "tied=2": r"[sv]_\w*(mac|acc|dot\dc)_",
    "dual=12": r"v_dot2acc_f32_f16",
    "fields=offset0+offset1": r"ds_(\w+_2addr|(read|write|wrxchg)2)",
    "fields=fi+bound_ctrl": r"v_permlanex?16_var",
}


def list_variants(format):
    """Return the field values to try for each opcode of the layout `format`, from the most operands to none."""
    result, (first, second, third) = RESULT, SOURCES
    vop3 = {"vdst": result, "src0": 256 + first, "src1": 256 + second, "src2": 256 + third}
    fields = {
        "SOP1": {"sdst": result, "ssrc0": first},
        "SOP2": {"sdst": result, "ssrc0": first, "ssrc1": second},
        "SOPC": {"ssrc0": first, "ssrc1": second},
        "SOPK": {"sdst": result, "simm16": 1},
        "SOPP": {"simm16": 1},
        "VOP3": vop3,
        "VOP3P": vop3,
        "VOP2": {"vdst": result, "src0": 256 + first, "vsrc1": second},
        "VOP1": {"vdst": result, "src0": 256 + first},
        "SMEM": {"sdata": 2 * result, "sbase": second // 2},
        "MUBUF": {"vdata": result, "srsrc": first // 4},
        "FLAT": {"vdst": result, "vaddr": first, "vdata": second},
        "MIMG": {"vdata": result, "vaddr0": first, "dmask": 1},
        "DS": {"vdst": result, "addr": first, "data0": second, "data1": third},
    }[{"VIMAGE": "MIMG"}.get(format, format)]
    items = list(fields.items())
    variants = [dict(items[start:end]) for end in range(len(items), -1, -1) for start in (0, 1)]
    if format == "VOP3":  # a lane mask or a scalar source, and the EXEC result of v_cmpx
        variants += [vop3 | {"src2": third}, {"vdst": result, "src0": first}, vop3 | {"vdst": 126, "src2": 0}]
    if format == "SMEM":
        variants.append({"imm": 0})
    if format == "VOP3P":
        variants = [variant | {"op_sel_hi": 7} for variant in variants]
    if format == "FLAT":
        variants = [
            variant | {"segment": segment, "saddr": saddr, "sve": int(segment == 1)}
            for variant in variants
            for segment, saddr in ((0, 0), (0, 124), (0, 125), (1, 127), (1, 124), (1, 125), (2, 64), (2, 124))
        ]
    return variants


def probe_format(format, target):
    """Yield (opcode, disassembly) for each valid encoding of the layout `format`."""
    layout = get_format_layout(format, target.generation)
    opcodes = {}
    for opcode in range(1 << layout.fields["op"].width):
        for variant in list_variants(format):
            opcodes[layout.pack_fields(variant | {"op": opcode}).to_bytes(layout.size, "little")] = opcode
    literal = LITERAL.to_bytes(4, "little")
    lines = ["[" + ",".join(map(hex, code + literal)) + "]" for code in opcodes]
    for text, code in run_llvm_mc(lines, target, "-disassemble"):
        if code[: layout.size] in opcodes and "/*" not in text:
            TEXTS_BY_LAYOUT[format].append(text)
            yield opcodes[code[: layout.size]], text


def assemble_format(format, target):
    """Like `probe_format`, for a GPU that llvm-mc cannot disassemble."""
    layout = get_format_layout(format, target.generation)
    lines = dict.fromkeys(re.sub(r" dim:\S+", "", text) for text in TEXTS_BY_LAYOUT[format])
    for text, code in run_llvm_mc(lines, target):
        bits = int.from_bytes(code, "little")
        if layout.fields["encoding"].unpack_value(bits) == layout.fields["encoding"].default:
            yield layout.fields["op"].unpack_value(bits), text


def run_llvm_mc(lines, target, *options):
    """Return (text, encoding) for each valid one of `lines`."""
    features = "+wavefrontsize64" + ",+real-true16" * (target.generation >= processors.GFX11)
    command = ["llvm-mc-22", "-triple=amdgcn", f"-mcpu={target.processor.name}", f"-mattr={features}", "-show-encoding"]
    output = subprocess.run([*command, *options], input="\n".join(lines), capture_output=True, text=True).stdout
    matches = re.findall(r"\t(.*?)\s*; encoding: \[(.*)\]", output)
    return [(text, bytes.fromhex(re.sub("0x|,", "", encoding))) for text, encoding in matches]


def get_type(mnemonic, operand, target, *, is_result):
    """Derive the type from the width of `operand` and from the type suffixes of `mnemonic`."""
    register_range = re.search(r"\[(\d+):(\d+)\]", operand)
    bits = 32 * (int(register_range[2]) - int(register_range[1]) + 1) if register_range else 32
    suffixes = re.findall(r"_b?([fiub])(\d+)", mnemonic) or [("i", "32")]
    kind, width = suffixes[0 if is_result else -1]
    kind = "f" if kind == "f" else "i"
    if mnemonic.startswith("v_pk_") and "mac" not in mnemonic:
        return f"p{kind}16"
    if "_mix" in mnemonic:
        return "f32" if is_result else "mix"
    if target.generation >= processors.GFX11:
        return kind + ("16" if operand.endswith(".l") else str(bits))
    is_half = width == "16" and mnemonic[0] == "v" and not (is_result and "_pk" in mnemonic)
    return kind + ("16" if is_half else str(bits))


def describe_alu(format, mnemonic, operands, target):
    """Return the result and source types of an ALU instruction."""
    results, sources = [], []
    for index, operand in enumerate(operands):
        is_register = bool(re.match(r"[sv][\d[]", operand))
        number = int(re.search(r"\d+", operand)[0]) if is_register else -1
        is_result = index == 0 and number == RESULT and not re.match("s_(cmpk|setreg|waitcnt)", mnemonic)
        type = get_type(mnemonic, operand, target, is_result=is_result)
        is_carry_in = index == 4 and "sub" in mnemonic
        if is_carry_in or (format == "VALU" and operand.startswith("s[")):
            (sources if is_carry_in else results).append("mask")
        elif is_register:
            (results if is_result else sources).append("s:" * (format == "VALU" and operand[0] == "s") + type)
        elif operand.endswith("abcd"):
            sources.append(f"k:{type}")
        elif operand.startswith("gpr_idx") or (mnemonic == "s_set_gpr_idx_on" and index):
            sources += ["i32"] * (format == "SOPC")
    return results, sources


def describe_memory(format, mnemonic, operands, target):
    """Return the result and source types of a memory instruction, in the order of its format."""
    types = [re.sub(r"\D+(16$)?", "i", get_type("", operand, target, is_result=True), count=1) for operand in operands]
    types = [{"i": "i32"}.get(type, type) for type in types]
    if format == "DS":
        has_result = bool(operands) and bool(re.match(rf"v\[?{RESULT}\b", operands[0]))
        return types[:has_result], types[has_result:]
    if format == "SMEM":
        return types[:1], [f"s:{types[1]}", "s:i32"] if types[1:] else []
    if not operands:
        return [], []
    is_store, is_atomic = "_store_" in mnemonic, "_atomic_" in mnemonic
    if format == "MIMG":
        return ["any"] * (not is_store), ["s:i256", "s:i128", "any"]
    data = "any" if "format" in mnemonic else types[0 if format == "MUBUF" or not (is_store or is_atomic) else 1]
    result = f"i{int(data[1:]) // 2}" if "cmpswap" in mnemonic else data
    addresses = {"MUBUF": ["any", "s:i128", "si:i32"], "SCRATCH": ["i32", "s:i32"], "GLOBAL": ["any", "s:i64"]}
    sources = [*addresses.get(format, ["i64", "s:i64"]), data if is_store or is_atomic else "any"]
    return [result] * (not is_store), sources


def describe_instruction(layout, text, target):
    """Return the first five table columns for the disassembly `text`."""
    mnemonic, _, rest = text.partition(" ")
    mnemonic = re.sub("_e(32|64)$", "", mnemonic)
    operands = [operand.split()[0] for operand in rest.split(", ") if re.match(r"[^ :]+(:\d+\])?( |$)", operand)]
    format = {"VOP1": "VALU", "VOP2": "VALU", "VOP3": "VALU", "VIMAGE": "MIMG"}.get(layout, layout)
    if format == "FLAT":
        format = mnemonic.partition("_")[0].upper()
    is_alu = isa.FORMATS[format][0] in (isa.VALU, isa.SALU, isa.CONTROL)
    results, sources = (describe_alu if is_alu else describe_memory)(format, mnemonic, operands, target)
    traits = [trait for trait, pattern in TRAITS.items() if re.match(pattern, mnemonic)]
    if "tied=2" in traits:
        sources.append(results[0])
    if format == "SOPP" and (not rest or "branch" in traits):
        traits.append("fields=")
    if layout in ("VOP1", "VOP2"):
        traits.append("short")
    if layout == "VOP3" and processors.GFX9 <= target.generation < processors.GFX11 and "16" in "".join(sources):
        traits += ["op_sel"] * ("_e64" not in text)
    if format == "SOPK" and "imm32" in mnemonic:
        sources = ["k:i32"]
    return mnemonic, format, *[",".join(column) or "-" for column in (results, sources, traits)]


def collect_opcodes(target):
    """Yield (table columns, opcode) for each instruction of `target` that the selector's tables lack."""
    ops = filter(None, map(isa.get_instruction_set(target).find_op, isa.load_instruction_table()))
    seen = {op.mnemonic for op in ops}
    layouts = "SOP1 SOP2 SOPC SOPK SOPP VOP3 VOP2 VOP1 SMEM MUBUF DS".split()
    layouts += ["FLAT"] * (target.generation >= processors.GFX7) + ["VOP3P"] * (target.generation >= processors.GFX9)
    layouts.append("VIMAGE" if target.generation >= processors.GFX12 else "MIMG")
    vop1_start = 0x140 if target.generation in (processors.GFX8, processors.GFX9) else 0x180
    for layout in layouts:
        probe = assemble_format if target.generation < processors.GFX8 else probe_format
        for opcode, text in probe(layout, target):
            prefix = {"SMEM": "s_(buffer_)?load|s_dcache|s_gl1|s_mem", "MUBUF": "buffer_", "VOP3": "v_(?!pk_|dot[48])"}
            if EXCLUDED.search(text.split()[0]) or not re.match(prefix.get(layout, ""), text):
                continue
            mnemonic = re.sub("_e(32|64)$", "", text.split()[0])
            if mnemonic not in seen and is_in_opcode_space(layout, opcode, text):
                seen.add(mnemonic)
                columns = describe_instruction(layout, text, target)
                yield columns, opcode + {"VOP2": 0x100, "VOP1": vop1_start}.get(layout, 0)


def is_in_opcode_space(layout, opcode, text):
    """The highest opcodes of a format are the prefixes of other formats."""
    is_vop3p = layout == "VOP3" and opcode >= 0x380 and bool(re.match(r"v_(\w+_mix|dot)", text))
    return not is_vop3p and opcode < {"SOP2": 0x60, "SOPK": 0x1D, "VOP2": 0x3E}.get(layout, 1 << 10)


def main():
    rows = defaultdict(lambda: ["-"] * len(processors.GENERATION_NAMES))
    for gpu in GPUS:
        target = make_target(gpu, "+real-true16" if gpu.startswith(("gfx11", "gfx12")) else "")
        for columns, opcode in collect_opcodes(target):
            rows[columns][target.generation] = f"{opcode:x}"
    # An entry that needs a feature comes before the one that has its opcode on the other GPUs.
    order = sorted(rows, key=lambda columns: ("needs" not in columns[4], columns[1], columns))
    OUTPUT.write_text(HEADER + "".join(" ".join([*columns, *rows[columns]]) + "\n" for columns in order))


if __name__ == "__main__":
    main()
