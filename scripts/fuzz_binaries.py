"""Fuzz the decoder, the ELF reader and the listing reader. Exits with 1 on any failure.

Each input goes through disassemble, stats and the static checks, which may raise only `irlower.Error`.
Every decoded instruction must also encode to its own bytes, and its text must give its size.
"""

import itertools
import random
import time
import traceback
from collections import Counter
from pathlib import Path

import click

import irlower
from irlower.mc.decoder import get_decoder
from irlower.mc.disassembler import decode_code
from irlower.mc.encoder import encode_inst
from irlower.mc.instruction_parser import parse_statement
from irlower.mc.layouts import list_instruction_layouts
from irlower.mc.listing import Disassembly, read_code_object
from irlower.options import Options
from irlower.sim.check.static_checks import check_machine_code
from irlower.stats.collect import load_shaders

GPUS = "gfx600 gfx700 gfx803 gfx900 gfx1010 gfx1030 gfx1100 gfx1150 gfx1200".split()
SHADER = """
@table = addrspace(4) constant [4 x float] [float 1.0, float 2.0, float 3.0, float 4.0]
define amdgpu_ps float @main(i32 inreg %index, float %x) {
entry:
  %is_zero = icmp eq i32 %index, 0
  br i1 %is_zero, label %exit, label %loop
loop:
  %sum = phi float [%x, %entry], [%next, %loop]
  %pointer = getelementptr float, ptr addrspace(4) @table, i32 %index
  %element = load float, ptr addrspace(4) %pointer
  %next = fadd float %sum, %element
  %is_done = fcmp ogt float %next, 100.0
  br i1 %is_done, label %exit, label %loop
exit:
  %result = phi float [%x, %entry], [%next, %loop]
  ret float %result
}"""
BOUNDARY_VALUES = [0, 1, 4, 0x7F, 0xFF, 0xFFF1, 0xFFFF, 1 << 31, (1 << 32) - 1, 1 << 62, (1 << 64) - 1]


def generate_instruction(rng, decoder):
    """Return the bytes of one instruction of a valid format. Many fields are 0, as valid code has them."""
    layout = rng.choice(list_instruction_layouts(decoder.target.generation))
    density = rng.choice([0.3, 0.6, 1.0])
    values = {
        name: rng.choice([rng.getrandbits(field.width)] * 3 + [233, 249, 250, 255] * (name == "src0"))
        for name, field in layout.fields.items()
        if name != "encoding" and (name == "op" or rng.random() < density)
    }
    extra_dwords = [rng.getrandbits(32) & rng.choice([0xFFFFFFFF, rng.getrandbits(32)]) for _ in range(3)]
    code = layout.pack_fields(values).to_bytes(layout.size, "little")
    code += b"".join(dword.to_bytes(4, "little") for dword in extra_dwords)
    return code[: (decoder.decode_inst(code) or (None, 0))[1]]


def check_round_trip(code, decoder):
    for item in decode_code(code, decoder):
        if item.inst:
            assert encode_inst(item.inst) == item.code, item.text
            assert parse_statement(item.text, 1).compute_size(decoder.target) == len(item.code), item.text


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        size = rng.choice([1, 1, 2, 4, 8])
        offset = rng.randrange(len(data)) // size * size
        value = rng.choice([rng.getrandbits(64), rng.getrandbits(6), rng.choice(BOUNDARY_VALUES)])
        data[offset : offset + size] = value.to_bytes(8, "little")[:size]
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def generate_listing(rng, code, decoder):
    """Return `code` in the form of llvm-objdump or RADV, with some lines changed, dropped or added."""
    is_objdump = rng.random() < 0.5
    lines = ["0000000000000000 <main>:" if is_objdump else "disasm:"]
    for item in decode_code(code, decoder):
        dwords = " ".join(bytes(dword[::-1]).hex() for dword in itertools.batched(item.code, 4, strict=True))
        lines.append(f"\t{item.text} " + (f"// {item.offset:012X}: " if is_objdump else "; ") + dwords)
    index = rng.randrange(len(lines))
    replacements = [f"\t(then repeated {rng.choice([2, 10**8])} times)", lines[0], "", "BB1:", lines[index][:-3]]
    lines[index : index + rng.randint(0, 1)] = [rng.choice([*replacements, "; " + lines[index][-8:]])]
    return "\n".join(lines).encode()


def generate_input(rng, kind, result, decoder):
    if kind == "instructions":
        return b"".join(generate_instruction(rng, decoder) for _ in range(4))
    if kind == "listing":
        return generate_listing(rng, result.functions[0].code, decoder)
    return mutate_bytes(rng, result.object_file() if kind == "object" else result.functions[0].code)


def run_commands(data, options):
    """Return the number of commands that accept `data`."""

    def disassemble():
        if code_object := read_code_object(data, "input"):
            Disassembly(code_object, "input", options, shows_encoding=True).format_text()

    accepted_count = 0
    for command in (
        disassemble,
        lambda: [shader.collect_stats("input") for shader in load_shaders(data, "input", options)],
        lambda: check_machine_code(data, "input", options),
    ):
        try:
            command()
            accepted_count += 1
        except irlower.Error:
            pass
    return accepted_count


@click.command(help=__doc__)
@click.option("--seconds", default=60.0, help="CPU time to run for.")
@click.option("--cases", type=int, help="Run this many inputs instead.")
@click.option("--seed", default=0)
@click.option("--output-directory", type=click.Path(path_type=Path), default="fuzz-failures")
def main(seconds, cases, seed, output_directory):
    rng, counts, failures = random.Random(seed), Counter(), set()
    results = {gpu: irlower.compile(SHADER, gpu) for gpu in GPUS}
    while counts["inputs"] < cases if cases else time.process_time() < seconds:
        gpu, kind = rng.choice(GPUS), rng.choice(["instructions", "instructions", "code", "object", "listing"])
        wave_size = rng.choice([32, 64]) if len(gpu) == len("gfx1010") else 64
        decoder, data = get_decoder(gpu, wave_size), b""
        try:
            data = generate_input(rng, kind, results[gpu], decoder)
            if kind in ("instructions", "code"):
                check_round_trip(data, decoder)
            options = Options() if kind == "object" else Options(gpu, mattr=f"+wavefrontsize{wave_size}")
            counts["accepted by all commands"] += run_commands(data, options) == 3
        except Exception as exception:
            location = traceback.extract_tb(exception.__traceback__)[-1]
            if (key := (location.filename, location.lineno)) not in failures:
                failures.add(key)
                output_directory.mkdir(exist_ok=True)
                path = output_directory / f"{kind}-{gpu}-wave{wave_size}-{counts['inputs']}.bin"
                path.write_bytes(data)
                click.echo(f"{path}:\n{traceback.format_exc(limit=-2)}")
        counts["inputs"] += 1
    click.echo(", ".join(f"{count} {name}" for name, count in sorted(counts.items(), reverse=True)))
    click.echo(f"{len(failures)} kinds of failure")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
