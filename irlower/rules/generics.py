"""Generic rules: a rule with `for` clauses has one instance for each combination of values.

Instantiation substitutes text in tokens, so each instance is parsed and type-checked as an
ordinary rule, and a diagnostic points into the generic rule.
"""

import re
from dataclasses import dataclass, replace
from itertools import product
from math import prod

from irlower.errors import format_suggestion
from irlower.rules.ast import Token

MAX_INSTANCE_COUNT = 256
_PLACEHOLDER = re.compile(r"(?<=(_))?\{(\w+)\}")

type Bindings = dict[str, str]


@dataclass
class ParameterClause:
    """`for (A, B) in (a, b), ...`. Each tuple of `values` has one token for each of `names`."""

    names: list[Token]
    values: list[list[Token]]


def enumerate_bindings(clauses: list[ParameterClause], rule_tokens: list[Token]) -> list[Bindings]:
    """Return the parameter values of each instance. `rule_tokens[1]` is the rule's name."""
    names = [name.text for clause in clauses for name in clause.names]
    for name in (name for clause in clauses for name in clause.names):
        if names.count(name.text) > 1:
            raise name.make_error(f"the parameter '{name.text}' is declared twice", "rename one of them")
    for token in rule_tokens:
        for _, name_text in _PLACEHOLDER.findall(token.text):
            if name_text not in names:
                raise token.make_error(
                    f"no parameter is named '{name_text}'{format_suggestion(name_text, names)}",
                    f"declare it after the rule's name: for {name_text} in f32, f16",
                )
    if not clauses:
        return [{}]
    instance_count = prod(len(clause.values) for clause in clauses)
    if instance_count > MAX_INSTANCE_COUNT:
        raise rule_tokens[1].make_error(
            f"this rule has {instance_count} instances; the limit is {MAX_INSTANCE_COUNT}",
            "split it into several rules",
        )
    instances = [
        dict(zip(names, [value.text for values in combination for value in values], strict=True))
        for combination in product(*[clause.values for clause in clauses])
    ]
    instance_names = {substitute_text(rule_tokens[1].text, bindings) for bindings in instances}
    if len(instance_names) < instance_count:
        raise rule_tokens[1].make_error(
            f"two instances of '{rule_tokens[1].text}' have the same name",
            f"use the parameters in the name, as in {rule_tokens[1].text}_{{{names[0]}}}",
        )
    return instances


def substitute_text(text: str, bindings: Bindings) -> str:
    """Replace each `{NAME}`. After an underscore, the dots of a value become underscores, so that
    one parameter can spell both `image.sample.lz` and `image_sample_lz`."""
    return _PLACEHOLDER.sub(lambda match: bindings[match[2]].replace(".", match[1] or "."), text)


def substitute_tokens(tokens: list[Token], bindings: Bindings) -> list[Token]:
    return [
        replace(token, text=substitute_text(token.text, bindings)) if "{" in token.text else token for token in tokens
    ]
