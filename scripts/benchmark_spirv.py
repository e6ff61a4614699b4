"""The benchmark's SPIR-V row: irlower's CPU time beside that of the installed RADV, which needs no GPU."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import click
from benchmark_timing import MCPU

import irlower
from irlower.ir.source import load

_ICD_DIRECTORY = Path("/usr/share/vulkan/icd.d")
# Mesa 22.3 offers pipeline libraries only with `gpl`.
_RADV_ENVIRONMENT = {"RADV_FORCE_FAMILY": MCPU, "RADV_DEBUG": "nocache", "RADV_PERFTEST": "gpl,pswave32"}
_RUNTIME_ARRAY_LENGTH = 16
# In the order of VkDescriptorType. 8 and 9 are the dynamic buffers.
_DESCRIPTOR_TYPES = (
    "sampler combined_image_sampler sampled_image storage_image uniform_texel_buffer storage_texel_buffer "
    "uniform_buffer storage_buffer - - input_attachment"
).split()


def measure_irlower_seconds(binary):
    start = time.process_time()
    _ = irlower.compile(binary, MCPU).functions[0].code
    return time.process_time() - start


def measure_radv_seconds(program, source, rounds, environment):
    """Return None if RADV cannot compile `source`."""
    path = program.with_name("shader.spv")
    path.write_bytes(source.binary)
    bindings = [
        f"{each.set}:{each.binding}:{_DESCRIPTOR_TYPES.index(each.kind)}:{each.element_count or _RUNTIME_ARRAY_LENGTH}"
        for each in source.interface.bindings
    ]
    argv = [program, path, source.interface.entry_point, str(rounds), *bindings]
    process = subprocess.run(argv, env=environment, capture_output=True, timeout=60)
    return None if process.returncode else float(process.stdout)


def benchmark_spirv(files, rounds):
    """Time each of `files` from SPIR-V to machine code. GLSL is compiled to SPIR-V first, outside the time."""
    manifests = sorted(_ICD_DIRECTORY.glob("radeon_icd*.json"))
    if not manifests or not Path("/usr/include/vulkan/vulkan.h").exists():
        click.echo("SPIR-V: skipped, because mesa-vulkan-drivers or libvulkan-dev is not installed")
        return
    environment = os.environ | _RADV_ENVIRONMENT | {"VK_ICD_FILENAMES": os.pathsep.join(map(str, manifests))}
    times = []
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "time_radv")
        subprocess.run(["gcc", Path(__file__).with_name("time_radv.c"), "-o", program, "-lvulkan"], check=True)
        for file in files:
            source = load(file.read_bytes(), str(file))
            if radv_seconds := measure_radv_seconds(program, source, rounds, environment):
                times.append((min(measure_irlower_seconds(source.binary) for _ in range(rounds)), radv_seconds))
    if not times:
        click.echo(f"SPIR-V: skipped, because RADV compiled none of {len(files)} files")
        return
    irlower_seconds, radv_seconds = map(sum, zip(*times, strict=True))
    click.echo(
        f"SPIR-V, {len(times)} of {len(files)} files: {irlower_seconds:.3f} s, RADV {radv_seconds:.3f} s: "
        f"{irlower_seconds / radv_seconds:.2f}x its time (goal: at most 1.5x)"
    )
