"""The compile command's processing of one input file."""

import time

import click

from irlower import api, pipeline
from irlower.errors import Error, UnsupportedError
from irlower.graph.nodes import Graph
from irlower.ir.source import load
from irlower.mir.function import Function
from irlower.options import Options
from irlower.support import file_io
from irlower.support.file_io import decode_text
lazy from irlower.graph.parser import parse_graphs
lazy from irlower.graph.printer import format_graph
lazy from irlower.mir.parser import parse_functions
lazy from irlower.mir.printer import print_function
lazy from irlower.support.text_table import format_table


class CompileJob:
    def __init__(
        self,
        options: Options,
        filetype: str,
        emit_llvm: bool,
        show_encoding: bool,
        stop_after: str | None,
        run_pass: list[str],
        print_after_all: bool,
        time_passes: bool,
    ) -> None:
        self.options = options
        self.filetype = filetype
        self.emit_llvm = emit_llvm
        self.show_encoding = show_encoding
        self.stop_after = stop_after or ""
        self.run_pass = run_pass
        self.print_after_all = print_after_all
        self.time_passes = time_passes
        self._prints_graphs = (run_pass[0] if run_pass else stop_after) in pipeline.GRAPH_STEP_NAMES
        self.pass_seconds: dict[str, float] = {}
        self._start_time = 0.0

    @property
    def suffix(self) -> str:
        if self.emit_llvm:
            return ".ll"
        if self._prints_graphs and self.stop_after != pipeline.PREPARE:
            return ".graph"
        return ".mir" if self.stop_after or self.run_pass else ".o" if self.filetype == "obj" else ".s"

    def compile_file(self, path: str) -> bytes:
        self._start_time = time.perf_counter()
        with api.pause_gc():
            data = self._compile_data(file_io.read_input(path), file_io.get_display_name(path))
        self._record_pass_time("output")
        return data

    def write_output(self, output: str, data: bytes, *, create_directory: bool = False) -> None:
        self._start_time = time.perf_counter()
        if self.filetype != "null":
            file_io.write_output(output, data, create_directory)
        self._record_pass_time("output")

    def _compile_data(self, data: bytes, name: str) -> bytes:
        observer = self._observe_step if self.print_after_all or self.time_passes else None
        if self._prints_graphs and self.run_pass:
            return _print_graphs(self._run_graph_passes(decode_text(data), name, observer))
        if self.run_pass:
            return _print_machine_ir(self._run_passes(decode_text(data), name, observer))
        source = load(data, name, self.options)
        self._record_pass_time("read")
        if self.emit_llvm:
            return source.llvm_ir.encode()
        if self._prints_graphs:
            return _print_graphs(api.compile_to_graphs(source, self.options, self.stop_after, observer))
        if self.stop_after:
            return _print_machine_ir(api.compile_to_machine_ir(source, self.options, self.stop_after, observer))
        result = api.compile_source(source, self.options, observer)
        if self.filetype == "obj":
            return result.object_file()
        return (result.assembly_with_encodings() if self.show_encoding else result.assembly).encode()

    def _run_graph_passes(self, text: str, name: str, observer: pipeline.PassObserver | None) -> list[Graph]:
        graphs = parse_graphs(text, name)
        try:
            for graph in graphs:
                pipeline.run_graph_passes(self.run_pass, graph, self.options, observer)
        except UnsupportedError as error:
            raise Error(error.message, name) from None
        return graphs

    def _run_passes(self, text: str, name: str, observer: pipeline.PassObserver | None) -> list[Function]:
        functions = parse_functions(text, name, self.options)
        for function in functions:
            for step in map(pipeline.find_pass, self.run_pass):
                if function.stage != step.stage:
                    expected, actual = step.stage.name.lower(), function.stage.name.lower()
                    raise Error(
                        f"'{step.name}' needs {expected} registers, but {function.name} has {actual} ones", name
                    )
                try:
                    step.run(function)
                except UnsupportedError as error:
                    raise Error(error.message, name) from None
                pipeline.run_post_pass_hooks(step.name, function, self.options, observer)
        return functions

    def _observe_step(self, step: str, code: Function | Graph) -> None:
        self._record_pass_time(step)
        if self.print_after_all:
            text = format_graph(code) if isinstance(code, Graph) else _print_machine_ir([code]).decode()
            click.echo(f"; *** after {step} ***\n{text}", err=True)
            self._start_time = time.perf_counter()

    def _record_pass_time(self, step: str) -> None:
        now = time.perf_counter()
        self.pass_seconds[step] = self.pass_seconds.get(step, 0.0) + now - self._start_time
        self._start_time = now

    def report_times(self) -> None:
        if not self.time_passes:
            return
        total = sum(self.pass_seconds.values())
        times = [*self.pass_seconds.items(), ("total", total)]
        rows = [(f"{1000 * seconds:.2f}", f"{seconds / (total or 1):.1%}", step) for step, seconds in times]
        click.echo("\n".join(format_table([("ms", "share", "step"), *rows], ">><")), err=True)


def _print_graphs(graphs: list[Graph]) -> bytes:
    return "\n".join(format_graph(graph) for graph in graphs).encode()


def _print_machine_ir(functions: list[Function]) -> bytes:
    return "\n".join(print_function(function) for function in functions).encode()
