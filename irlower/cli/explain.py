"""`irlower explain`: why each instruction was chosen."""

import os
import sys

import click

from irlower import api
from irlower.cli.common import LlcStyleCommand, add_target_options
from irlower.explain import terminal
from irlower.explain.explanation import explain_module, select_entries, select_source_line
from irlower.ir.source import load
from irlower.options import Options
from irlower.support import file_io
lazy from irlower.explain.html_report import render_html_report
lazy from irlower.sim.scene import load_scene


@click.command("explain", cls=LlcStyleCommand, short_help="Say why each instruction was chosen.")
@click.argument("path", metavar="FILE", default=file_io.STANDARD_STREAM)
@click.option(
    "--value",
    "values",
    multiple=True,
    metavar="%NAME",
    help="Only this value, with every rule that was tried and its encoding.",
)
@click.option(
    "--line",
    "lines",
    multiple=True,
    type=int,
    metavar="N",
    help="The same for the instruction on this line, which need not have a name.",
)
@click.option(
    "--source-line", type=click.IntRange(1), metavar="N", help="Only what comes from this line of the GLSL or HLSL."
)
@click.option("--function", default="", metavar="NAME", help="Only this shader.")
@click.option("--html", metavar="FILE", help="Write a self-contained web page; - is stdout.")
@click.option("--scene", metavar="FILE", help="For the page's triangle, as in `irlower render`.")
@click.option(
    "--color",
    type=click.Choice(["auto", "always", "never"]),
    default="auto",
    help="Default: on a terminal, unless NO_COLOR is set.",
)
@add_target_options
def run_command(
    path: str,
    values: tuple[str, ...],
    lines: tuple[int, ...],
    source_line: int | None,
    function: str,
    html: str | None,
    scene: str | None,
    color: str,
    options: Options,
) -> None:
    """Say why each instruction was chosen, as text or as a web page."""
    if html is not None:
        file_io.check_outputs([path, *options.rules, *filter(None, [scene])], [html])
    elif scene is not None:
        raise click.UsageError("--scene is for the triangle on the page, so it needs --html")
    source = load(file_io.read_input(path), file_io.get_display_name(path), options)
    is_terminal = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    use_color = color == "always" or (color == "auto" and is_terminal)
    with api.pause_gc():
        explanations = explain_module(source, options, function.removeprefix("@"), for_html=html is not None)
        selected = select_entries(explanations, list(values), list(lines))
        is_detailed = bool(selected)
        selected += select_source_line(explanations, source_line) if source_line else []
        if html is not None:
            # Only the HTML report needs these lazy imports, which load numpy.
            loaded_scene = load_scene(file_io.read_input(scene), scene) if scene else None
            if loaded_scene is not None:
                file_io.check_outputs(loaded_scene.texture_paths, [html])
            text = render_html_report(source, options, explanations, selected[0] if selected else None, loaded_scene)
        elif selected:
            text = terminal.format_entries(selected, use_color=use_color, is_detailed=is_detailed)
        else:
            text = terminal.format_summary(explanations, use_color=use_color)
    file_io.write_output(file_io.STANDARD_STREAM if html is None else html, text.encode())
