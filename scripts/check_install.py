"""Install irlower in new virtual environments outside the checkout, and smoke-test each one.

The wheel is built from the sdist, with mypyc. The sdist is installed with the C compiler disabled,
and the git URL (this repository's HEAD) as pure Python. Each installation is made read-only, and
must compile tests/corpus to the same bytes as the irlower that runs this script.
"""

import filecmp
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parent.parent
INSTALL_SOURCES = ("wheel", "sdist", "git")
# File permissions apply to root only after it drops CAP_DAC_OVERRIDE.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if process.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{process.stdout}{process.stderr}")
    return process.stdout


def install_package(source, directory):
    run_command(sys.executable, "-m", "venv", directory / "venv")
    pip = [directory / "venv/bin/pip", "install"]
    if source == "git":
        run_command(*pip, f"git+{ROOT.as_uri()}", env=os.environ | {"IRLOWER_PURE": "1"})
    elif source == "sdist":
        run_command(sys.executable, "-m", "build", "--sdist", "--outdir", directory, ROOT)
        run_command(*pip, *directory.glob("*.tar.gz"), env=os.environ | {"CC": "false"})
    else:
        run_command(sys.executable, "-m", "build", "--outdir", directory, ROOT)
        run_command(*pip, *directory.glob("*.whl"))
    run_command("chmod", "-R", "a-w", directory / "venv")
    if not subprocess.run([*UNPRIVILEGED_PREFIX, "test", "-w", directory / "venv"]).returncode:
        sys.exit("the installation could not be made read-only")


def compile_corpus(command, directory):
    for shader_directory in sorted((ROOT / "tests/corpus/shaders").glob("gfx*")):
        processor = shader_directory.name.partition("-")[0]
        for mcpu in [processor, "gfx1200"] if processor == "gfx1100" else [processor]:
            output = directory / f"{shader_directory.name}-for-{mcpu}"
            run_command(*command, shader_directory, f"-mcpu={mcpu}", "-show-encoding", "-o", f"{output}/")
    return sorted(path.relative_to(directory) for path in directory.rglob("*.s"))


def verify_installation(source, directory, expected_directory, output_names):
    irlower = [*UNPRIVILEGED_PREFIX, directory / "venv/bin/irlower"]
    version = run_command(*irlower, "--version").strip()
    if ("mypyc" in version) != (source == "wheel"):
        sys.exit(f"{source}: unexpected build type: {version}")
    shader = ROOT / "examples/triangle.ll"
    run_command(*irlower, "explain", shader, "--html", "page.html", cwd=directory)
    run_command(*irlower, "check", shader, cwd=directory)
    run_command(*irlower, "render", shader, "-o", "triangle.png", cwd=directory)
    verdicts = run_command(*irlower, "rules", "check", ROOT / "examples/mine.rules", "--probes=5", cwd=directory)
    if "proved" not in verdicts:
        sys.exit(f"{source}: no rule was proved:\n{verdicts}")
    run_command("glslangValidator", "-V", ROOT / "tests/corpus/shaders/glsl/toon-rim.frag", "-o", directory / "a.spv")
    run_command(*irlower, "a.spv", "-filetype=obj", "-o", "a.o", cwd=directory)
    compile_corpus(irlower, directory / "out")
    identical, *mismatches = filecmp.cmpfiles(expected_directory, directory / "out", output_names, shallow=False)
    if any(mismatches) or not identical:
        sys.exit(f"{source}: the output differs: {mismatches}")
    click.echo(f"{source}: {version} works read-only; {len(identical)} outputs are identical")


@click.command(help=__doc__)
@click.argument("sources", nargs=-1, type=click.Choice(INSTALL_SOURCES))
def main(sources):
    with tempfile.TemporaryDirectory() as temp_directory:
        expected_directory = Path(temp_directory, "expected")
        output_names = compile_corpus([sys.executable, "-Pm", "irlower"], expected_directory)
        for source in sources or INSTALL_SOURCES:
            directory = Path(temp_directory, source)
            install_package(source, directory)
            verify_installation(source, directory, expected_directory, output_names)


if __name__ == "__main__":
    main()
