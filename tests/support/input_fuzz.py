"""Hypothesis strategies that mutate valid input, and the properties checked on the result.

Every input must either be accepted or raise `irlower.Error`. test_input_fuzz.py runs a few hundred
inputs of each kind; scripts/fuzz_input.py runs for a given duration.
"""

import re
from functools import cache
from typing import NamedTuple

from hypothesis import strategies as st
from paths import ROOT

from irlower import api, pipeline
from irlower.errors import Error, InternalError, UnsupportedError
from irlower.ir.llvm.binding import parse_module
from irlower.ir.source import load
from irlower.mir.parser import parse_functions
from irlower.mir.printer import print_function
from irlower.mir.verifier import verify
from irlower.options import Options
from irlower.sim import Verdict, check_source
from irlower.sim.scene import load_scene

SEED_DIRECTORIES = [ROOT / "tests/corpus", ROOT / "tests/lit", ROOT / "examples"]
MAX_SEED_SIZE = 12_000

TOKEN_PATTERN = re.compile(r'"[^"\n]*"|[%@!#]?[\w.$-]+|\s+|.', re.DOTALL)
BOUNDARY_VALUES = "0 1 -1 2 3 4 7 8 15 16 31 32 33 63 64 255 256 4095 65535 65536 2147483647 -2147483648"
BOUNDARY_VALUES += " 4294967295 4294967296 99999999999999999999 undef poison"
TOKEN_CLASSES = [
    words.split()
    for words in (
        "i1 i2 i8 i16 i24 i32 i33 i64 i65 i128 i256 half bfloat float double fp128 ptr void",
        "i32 float token label metadata {} {float} <{float,i32}> [0xi8] <1xfloat> <3xi1> <2xptr>",
        "add sub mul udiv sdiv urem srem and or xor shl lshr ashr",
        "fadd fsub fmul fdiv frem",
        "zext sext trunc bitcast fpext fptrunc fptoui fptosi uitofp sitofp inttoptr ptrtoint",
        "eq ne ugt uge ult ule sgt sge slt sle oeq one olt oge ord uno une",
        "true false undef poison zeroinitializer null",
        "amdgpu_ps amdgpu_vs amdgpu_gs amdgpu_cs amdgpu_hs amdgpu_gfx amdgpu_kernel inreg",
        "off null vcc vcc_lo exec exec_lo m0 scc v0 v255 v256 s0 s105 v[0:1] s[3:2] v0.h",
    )
]
INVALID_TOKENS = [
    *'()[]{}<>,=*:;"\\\0\n\r\t%@!#-|',
    "\ufeff",
    "é",
    "\u2028",
    "\udcff",
    "x" * 300,
    " :: ",
]


class FuzzInput(NamedTuple):
    data: bytes
    options: Options
    ir: str = ""  # the source IR, if `data` is assembly


@cache
def load_seeds():
    files = sorted(file for directory in SEED_DIRECTORIES for file in directory.rglob("*.ll"))
    texts = [(file, re.sub(r"(?m)^\s*;.*\n", "", file.read_text())) for file in files]
    return [(text, _infer_processor(file, text)) for file, text in texts if len(text) < MAX_SEED_SIZE]


def _infer_processor(file, text):
    match = re.search(r"gfx\d{3,}", file.parent.name)
    return match[0] if match else "gfx900" if re.search(r"interp\.(p1|mov)", text) else "gfx1100"


def _get_token_signature(token):
    return re.sub(r"[a-z_.]+", "a", re.sub(r"\d+", "0", token))[:3]


def _choose_replacement_token(token, tokens, random):
    """Prefer a token of the same class as `token`: a syntax error exercises only the parser."""
    if token_classes := [token_class for token_class in TOKEN_CLASSES if token in token_class]:
        return re.sub(r"(\d)x", r"\1 x ", random.choice(random.choice(token_classes)))
    if re.fullmatch(r"-?\d+", token):
        return random.choice(BOUNDARY_VALUES.split())
    if re.search(r"\d", token) and random.random() < 0.3:
        digits = random.choice(list(re.finditer(r"\d+", token)))
        return token[: digits.start()] + random.choice(BOUNDARY_VALUES.split()) + token[digits.end() :]
    return random.choice([other for other in tokens if _get_token_signature(other) == _get_token_signature(token)])


def mutate_text(text, random):
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        tokens, lines, random_value = TOKEN_PATTERN.findall(text), text.split("\n"), random.random()
        words = [index for index, token in enumerate(tokens) if re.search(r"\w", token)]
        if not words:
            break
        index = random.choice(words)
        if random_value < 0.55:
            tokens[index] = _choose_replacement_token(tokens[index], tokens, random)
        elif random_value < 0.7:  # replace every occurrence, so that types stay consistent
            old, new = tokens[index], _choose_replacement_token(tokens[index], tokens, random)
            tokens = [new if token == old else token for token in tokens]
        elif random_value < 0.8:
            tokens[index] = random.choice(["", tokens[index]]) + random.choice(INVALID_TOKENS)
        elif random_value < 0.83:
            del tokens[index:]
        else:
            line = lines.pop(random.randrange(len(lines)))
            for _ in range(random.choice([0, 1, 2])):
                lines.insert(random.randrange(len(lines) + 1), line)
            tokens = ["\n".join(lines)]
        text = "".join(tokens)
    return text.encode(errors="surrogateescape")


def _choose_seed(random):
    text, processor = random.choice(load_seeds())
    other_processors = ["gfx1150", "gfx1200"] if processor == "gfx1100" else ["gfx600", "gfx810", "gfx1030"]
    processor = random.choice([processor, processor, *other_processors])
    return text, Options(processor, opt_level=random.choice([0, 2, 2]), verify=True)


def make_ir_input(random):
    text, options = _choose_seed(random)
    return FuzzInput(mutate_text(text, random), options)


def make_bitcode_input(random):
    text, options = _choose_seed(random)
    with parse_module(load(text).canonical) as module:
        data = bytearray(module.as_bitcode())
    for _ in range(random.choice([1, 1, 2, 8])):
        data[random.randrange(4, len(data))] ^= 1 << random.randrange(8)
    return FuzzInput(bytes(data[: random.choice([len(data)] * 9 + [len(data) // 8 * 4])]), options)


def make_assembly_input(random):
    text, options = _choose_seed(random)
    return FuzzInput(mutate_text(api.compile_source(load(text), options).assembly, random), options, text)


def make_machine_ir_input(random):
    text, options = _choose_seed(random)
    step = random.choice(pipeline.PASSES).name
    machine_ir = "\n".join(map(print_function, api.compile_to_machine_ir(load(text), options, step)))
    return FuzzInput(mutate_text(re.sub(r" +;.*", "", machine_ir), random), options)


def make_scene_input(random):
    return FuzzInput(mutate_text((ROOT / "examples/triangle.toml").read_text(), random), Options())


def run_ir_input(fuzz_input):
    source = load(fuzz_input.data, "fuzz.ll")
    result = api.compile_source(source, fuzz_input.options)
    result.object_file()
    report = check_source(source, fuzz_input.options, result.assembly, trials=4, step_limit=2000)
    assert report.verdict is not Verdict.WRONG, report.message


def run_assembly_input(fuzz_input):
    check_source(load(fuzz_input.ir), fuzz_input.options, fuzz_input.data, trials=2, step_limit=2000)


def run_machine_ir_input(fuzz_input):
    """Run each pass of the input's stage. No pass may crash on text that the verifier accepts."""
    text = fuzz_input.data.decode(errors="replace")
    for step in pipeline.PASSES:
        for function in parse_functions(text, "fuzz.mir", fuzz_input.options):
            try:
                verify(function)
            except InternalError:
                return
            if function.stage == step.stage:
                try:
                    step.run(function)
                except UnsupportedError:
                    continue
                print_function(function)


FUZZ_TARGETS = {
    "ir": (make_ir_input, run_ir_input),
    "bitcode": (make_bitcode_input, run_ir_input),
    "assembly": (make_assembly_input, run_assembly_input),
    "machine-ir": (make_machine_ir_input, run_machine_ir_input),
    "scene": (make_scene_input, lambda fuzz_input: load_scene(fuzz_input.data)),
}


def make_input_strategy(kind):
    def make_input(random):
        try:
            return FUZZ_TARGETS[kind][0](random)
        except Error:  # the seed is a negative test, or is invalid for the GPU
            return None

    return st.randoms(use_true_random=True).map(make_input).filter(bool)


def run_fuzz_input(kind, fuzz_input):
    """Return "accepted", or "rejected" on `irlower.Error`. Other exceptions propagate."""
    try:
        FUZZ_TARGETS[kind][1](fuzz_input)
    except Error as error:
        assert error.message and error.file, error
        return "rejected"
    return "accepted"
