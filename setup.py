"""The build: put the built-in rules and their matcher into the package, then compile it with mypyc.

Without a C compiler, or with IRLOWER_PURE=1, the same source is installed as plain Python.
An editable install is always plain Python, so that edits take effect.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError, SetupError

IS_NATIVE_BUILD = not os.environ.get("IRLOWER_PURE")
WRITE_TABLES = "from irlower.isel import rule_set; rule_set.write_builtin_tables()"

# mypyc compiles every module below irlower/ except these, so a new module is compiled by default.
INTERPRETED = (
    # Drivers, and the tools beside the compiler.
    "__init__.py",
    "__main__.py",
    "api.py",
    "errors.py",
    "notebook.py",
    "options.py",
    "reference.py",
    "version.py",
    "support/file_io.py",
    "ir/front_ends.py",
    "ir/source.py",
    "cli/",
    "explain/",
    "reduce/",
    "rule_check/",
    "rules/",
    "sim/",
    "stats/",
    "update_checks/",
    # Calls into llvmlite, and generated code that is loaded at run time.
    "ir/llvm/binding.py",
    "isel/rule_set.py",
    # No ordinary compilation runs these.
    "graph/parser.py",
    "graph/printer.py",
    "graph/verifier.py",
    "ir/printer.py",
    "ir/inline_assembly.py",
    "lowering/inline_assembly.py",
    "ir/llc_attributes.py",
    "ir/llvm/newer_syntax.py",
    "ir/llvm/parse_diagnostics.py",
    "ir/llvm/source_locations.py",
    "ir/llvm/text_builder.py",
    "isel/builtin_tracing_matcher.py",
    "isel/user_rule_validation.py",
    "emit/metrics.py",
    "mc/asm_parser.py",
    "mc/code_object.py",
    "mc/cycle_model.py",
    "mc/elf_reader.py",
    "mc/instruction_parser.py",
    "mc/listing.py",
    "mc/opcodes.py",
    "mc/target_inference.py",
    "mir/lexer.py",
    "mir/migration.py",
    "mir/operand_parser.py",
    "mir/parser.py",
    "mir/printer.py",
    "mir/syntax.py",
    "mir/verifier/",
)


def find_compiled_modules(package: Path) -> list[str]:
    """Return the paths below `package` that mypyc compiles. A stale entry of INTERPRETED fails the build."""
    if stale_entries := [entry for entry in INTERPRETED if not (package / entry).exists()]:
        raise SetupError(f"INTERPRETED names paths that do not exist: {', '.join(stale_entries)}")
    paths = sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py"))
    return [path for path in paths if not path.startswith(INTERPRETED)]


def verify_extensions_exist(package: Path) -> None:
    for path in find_compiled_modules(package):
        if not (package / path).with_suffix(sysconfig.get_config_var("EXT_SUFFIX")).exists():
            raise SetupError(f"irlower/{path} was left uncompiled")


class BuildPackage(build_py):
    def run(self) -> None:
        if self.editable_mode:
            return
        shutil.rmtree(self.build_lib, ignore_errors=True)  # it may hold the other kind of build
        super().run()
        shutil.copytree("patterns", Path(self.build_lib, "irlower", "patterns"))
        subprocess.run([sys.executable, "-B", "-c", WRITE_TABLES], cwd=self.build_lib, check=True)
        if IS_NATIVE_BUILD and self.has_c_compiler():
            self.build_extensions(self.generate_c_extensions(), self.build_lib)
            verify_extensions_exist(Path(self.build_lib, "irlower"))

    @property
    def temp_directory(self) -> Path:
        return Path(self.get_finalized_command("build").build_temp).absolute()

    def has_c_compiler(self) -> bool:
        self.temp_directory.mkdir(parents=True, exist_ok=True)
        probe = self.temp_directory / "probe.c"
        probe.write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return 0; }\n")
        try:
            self.build_extensions([Extension("probe", [str(probe)])], str(self.temp_directory))
        except CCompilerError, BaseError, OSError:
            self.warn("no C compiler or no Python headers: installing irlower as plain Python")
            return False
        return True

    def generate_c_extensions(self) -> list[Extension]:
        from mypyc.build import mypycify

        sources = [f"irlower/{path}" for path in find_compiled_modules(Path(self.build_lib, "irlower"))]
        flags = ["--ignore-missing-imports", "--follow-imports=silent", f"--cache-dir={os.devnull}"]
        output_directory = str(self.temp_directory)
        with chdir(self.build_lib):
            return mypycify(
                flags + sources,
                opt_level="2",
                debug_level="0",
                multi_file=True,
                target_dir=output_directory,
                group_name="irlower",
            )

    def build_extensions(self, extensions: list[Extension], output_directory: str) -> None:
        command = ParallelBuild(Distribution({"ext_modules": extensions}))
        command.build_lib, command.build_temp = output_directory, str(self.temp_directory)
        command.force = True
        command.ensure_finalized()
        command.run()


class ParallelBuild(build_ext):
    """setuptools compiles the files of an extension one by one, and nearly all are in one."""

    def build_extensions(self) -> None:
        compile_files = self.compiler.compile

        if self.compiler.compiler_type == "unix":  # most of the time goes to short calls into CPython
            for extension in self.extensions:
                extension.extra_compile_args = [*extension.extra_compile_args, "-fno-plt"]

        def compile_on_all_cores(sources: list[str], **options: object) -> list[str]:
            # The generated matcher is a third of the code, so it must start first.
            sources = sorted(sources, key=os.path.getsize, reverse=True)
            with ThreadPoolExecutor(os.process_cpu_count()) as pool:
                parts = pool.map(lambda source: compile_files([source], **options), sources)
                return [path for part in parts for path in part]

        self.compiler.compile = compile_on_all_cores
        self.parallel = True
        super().build_extensions()


class Package(Distribution):
    def has_ext_modules(self) -> bool:
        return IS_NATIVE_BUILD


setup(distclass=Package, cmdclass={"build_py": BuildPackage})
