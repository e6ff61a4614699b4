"""`irlower rules`: search the rule set, check rules, and report rule coverage."""

import math
import shlex
import sys
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import chain

import click

from irlower.cli.common import EXIT_BAD_INPUT, EXIT_COULD_NOT_TELL, EXIT_WRONG_CODE, LlcStyleCommand, add_target_options
from irlower.cli.parallel import clear_progress_bar, get_cpu_count, map_with_progress
from irlower.errors import Error, OptionError, format_suggestion
from irlower.ir.source import load
from irlower.isel.rule_set import load_rule_set
from irlower.mc.symbols import escape_unprintable
from irlower.options import Options, RuleSource
from irlower.rule_check.coverage import count_fired_rules
from irlower.rule_check.results import RuleResult, Verdict
from irlower.rule_check.search import search_rules
from irlower.rules.ast import format_count
from irlower.rules.patterns import ALL_GENERATIONS, describe_generations
from irlower.rules.rule_set import RuleSet
from irlower.support import file_io
lazy from irlower.rule_check.api import CheckSettings, check_rule, select_rules
lazy from irlower.rule_check.report import format_json, format_summary, format_verdict

_QUICK_TEST_COUNT, _THOROUGH_TEST_COUNT = 6, 100
_QUICK_TIMEOUT, _THOROUGH_TIMEOUT = 2.0, 10.0

type _CheckJob = tuple[tuple[RuleSource, ...], str]  # the rule files to load, and the rule to check


@click.group("rules", short_help="Search, check and count selection rules.")
def run_command() -> None:
    """Search the rule set, check rules, and report rule coverage."""


def _print_escaped(text: str, err: bool = False) -> None:
    click.echo("\n".join(map(escape_unprintable, text.expandtabs().split("\n"))), err=err)


@run_command.command("list", cls=LlcStyleCommand)
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--names", is_flag=True, help="Print only the rules' names.")
@add_target_options
def list_rules(words: tuple[str, ...], names: bool, options: Options) -> None:
    """Print the rules that match all these words.

    A WORD is part of a rule's name or file, an operation or intrinsic, an instruction, a GPU or a
    generation. The rules of one operation are listed in the order in which they are tried.
    """
    rules = load_rule_set(options.rules, options.disable_rules).rules
    matches = search_rules(rules, words, options.mcpu)
    if not matches:
        hint = format_suggestion(words[0], rules.rules) if len(words) == 1 else ""
        raise Error(f"no rule has {' and '.join(map(repr, words))}{hint}")
    for rule_entry in matches:
        annotations = [rule_entry.rule.name.location]
        if rule_entry.generations != ALL_GENERATIONS:
            annotations.append(describe_generations(rule_entry.generations))
        annotations += [
            f"{'with' if is_enabled else 'without'} {name}" for name, is_enabled in sorted(rule_entry.features)
        ]
        annotations += ["disabled"] * (rule_entry.name in options.disable_rules)
        _print_escaped(rule_entry.name if names else f"# {', '.join(annotations)}\n{rule_entry.rule.text}")


@run_command.command("check", cls=LlcStyleCommand)
@click.argument("paths", nargs=-1, metavar="[FILE]...")
@click.option("--rule", "rule_names", multiple=True, metavar="NAME", help="Check only this rule.")
@click.option("--mcpu", default="", metavar="GPU", help="Only on this GPU. Default: on all.")
@click.option("--seed", type=click.IntRange(0, 2**63), default=0, metavar="N", help="Random seed.")
@click.option(
    "--probes",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help=f"The minimum number of test shaders per rule. Default: {_THOROUGH_TEST_COUNT}, "
    f"or {_QUICK_TEST_COUNT} for the whole built-in rule set.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 10**6, min_open=True),
    metavar="SECONDS",
    help=f"The solver's CPU time per rule. Default: {_THOROUGH_TIMEOUT:g}, "
    f"or {_QUICK_TIMEOUT:g} for the whole built-in rule set.",
)
@click.option("--trace", is_flag=True, help="Show a probe of each rule: its IR, rules and code.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("-v", "--verbose", is_flag=True, help="Name each rule, and each alternative missed.")
def check_rules(
    paths: tuple[str, ...],
    rule_names: tuple[str, ...],
    mcpu: str,
    seed: int,
    probes: int | None,
    timeout: float | None,
    trace: bool,
    as_json: bool,
    verbose: bool,
) -> None:
    """Prove and test each rule of FILE on its own, or with no FILE each built-in rule.

    An SMT solver proves the rule or finds a counterexample. Shaders built from the rule's pattern
    are also compiled and simulated. Exit code 1 means an invalid rule, 3 a wrong one, and 4 that a
    rule of FILE, or one named with --rule, could not be exercised.
    """
    if file_io.STANDARD_STREAM in paths:
        raise click.UsageError("rules are read from a file, not from standard input")
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("nan is not a number of seconds", param_hint="'--timeout'")
    has_explicit_rules = bool(paths or rule_names)
    given_options = {"-mcpu": mcpu, "--seed": seed, "--probes": probes, "--timeout": timeout}
    repro_command = ["irlower", "rules", "check", *paths, *[f"{k}={v}" for k, v in given_options.items() if v]]
    settings = CheckSettings(
        mcpu=mcpu,
        timeout=timeout or (_THOROUGH_TIMEOUT if has_explicit_rules else _QUICK_TIMEOUT),
        probes=probes or (_THOROUGH_TEST_COUNT if has_explicit_rules else _QUICK_TEST_COUNT),
        seed=seed,
        trace=trace,
    )
    invalid_results, jobs = _plan_checks(paths, rule_names, settings)
    results = []
    with closing(map_with_progress(partial(_run_check, settings), jobs, get_cpu_count())) as checked:
        for result in chain(invalid_results, checked):
            results.append(result)
            if not as_json:
                _print_result(result, verbose or has_explicit_rules, [] if trace else repro_command)
    if as_json:
        click.echo(format_json(results))
    else:
        _print_escaped(format_summary(results))
    sys.exit(_get_exit_code({result.verdict for result in results}, has_explicit_rules))


def _plan_checks(
    paths: tuple[str, ...], rule_names: tuple[str, ...], settings: CheckSettings
) -> tuple[list[RuleResult], list[_CheckJob]]:
    """Return the results for invalid rules, and the valid rules. Each file is loaded without the others."""
    invalid_results: list[RuleResult] = []
    jobs: list[_CheckJob] = []
    unknown_name_errors = []
    for group in [[path] for path in paths] or [[]]:
        try:
            files = [RuleSource(path, file_io.decode_text(file_io.read_input(path))) for path in group]
            sources, results, names = select_rules(files, rule_names, settings)
        except Error as error:
            if len(paths) < 2:
                raise
            if isinstance(error, OptionError):  # another file may define the rules of --rule
                unknown_name_errors.append(error)
            else:
                invalid_results.append(RuleResult("", group[0], error.line, Verdict.INVALID, diagnostic=str(error)))
            continue
        invalid_results += results
        jobs += [(sources, name) for name in names]
    if unknown_name_errors and not jobs:
        raise unknown_name_errors[0]
    return invalid_results, jobs


def _run_check(settings: CheckSettings, job: _CheckJob) -> RuleResult:
    return check_rule(job[0], settings, job[1])


def _print_result(result: RuleResult, is_detailed: bool, repro_command: list[str]) -> None:
    lines = format_verdict(result, is_detailed) + [result.trace] * bool(result.trace)
    if result.diagnostic or lines:
        clear_progress_bar()
    if result.diagnostic:
        repro_hint = f"\n  to step through it: {shlex.join([*repro_command, '--rule', result.name, '--trace'])}"
        _print_escaped(result.diagnostic + repro_hint * bool(repro_command and result.counterexample), err=True)
    if lines:
        _print_escaped("\n".join(lines))


def _get_exit_code(verdicts: set[Verdict], has_explicit_rules: bool) -> int:
    if Verdict.INVALID in verdicts:
        return EXIT_BAD_INPUT
    if Verdict.WRONG in verdicts:
        return EXIT_WRONG_CODE
    return EXIT_COULD_NOT_TELL if has_explicit_rules and Verdict.NOT_EXERCISED in verdicts else 0


@run_command.command("coverage", cls=LlcStyleCommand)
@click.argument("inputs", nargs=-1, required=True, metavar="FILE or DIRECTORY...")
@click.option("--unfired", is_flag=True, help="List the rules that did not fire instead.")
@add_target_options
def report_coverage(inputs: tuple[str, ...], unfired: bool, options: Options) -> None:
    """Compile shaders, and count how often each rule fires.

    With -mcpu, only the rules for that GPU are counted.
    """
    rules = load_rule_set(options.rules, options.disable_rules).rules
    names = [rule_entry.name for rule_entry in search_rules(rules, [], options.mcpu)]
    paths = [path for path, _ in file_io.find_shaders(list(inputs))]
    match_counts: Counter[str] = Counter()
    failure_count = 0
    for path in paths:
        try:
            match_counts += count_fired_rules(
                load(file_io.read_input(path), file_io.get_display_name(path), options), options
            )
        except OptionError:
            raise
        except Error as error:
            _print_escaped(str(error).partition("\n")[0], err=True)
            failure_count += 1
    for name in sorted(names, key=lambda name: -match_counts[name]):
        if unfired != (name in match_counts):
            _print_escaped(f"{match_counts[name]:7}  {name}  ({rules.rules[name].name.location})")
    _print_escaped(_format_coverage_table(rules, names, match_counts))
    skipped = f"; {failure_count} more did not compile" * bool(failure_count)
    shaders = format_count(len(paths) - failure_count, "file")
    _print_escaped(f"{len(match_counts)} of {len(names)} rules fired in {shaders}{skipped}")
    sys.exit(EXIT_BAD_INPUT if failure_count else 0)


def _format_coverage_table(rules: RuleSet, names: list[str], match_counts: Counter[str]) -> str:
    totals = Counter(rules.rules[name].name.file for name in names)
    hits = Counter(rules.rules[name].name.file for name in match_counts)
    return "".join(f"\n{hits[file]:7} of {totals[file]:<4} {file}" for file in sorted(totals))
