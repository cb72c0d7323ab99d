"""A probabilistic context-free grammar over formula text."""

import re
from collections.abc import Collection, Mapping, Sequence
from random import Random
from string import Formatter

type Rules = Mapping[str, Sequence[str]]


def escape_template(text: str) -> str:
    """Return a template that expands to `text`."""
    return text.replace("{", "{{").replace("}", "}}")


class TemplateSampler:
    """Expands nonterminals to text.

    Args:
        rules: The equally likely templates of each nonterminal. In a template, `{name}` expands
            once, so its occurrences are equal; `{name2}` is an independent expansion of `name`.
        missing_fields: Templates that name one of these are dropped, and so are those that
            depend on a nonterminal with no template left.
    """

    def __init__(self, rules: Rules, missing_fields: Collection[str]) -> None:
        self._rules: dict[str, list[tuple[str, tuple[str, ...]]]] = {
            name: [
                (template, _list_slots(template))
                for template in templates
                if not set(re.findall(r"(?<![\w{`])\w+", template)) & set(missing_fields)
            ]
            for name, templates in rules.items()
        }
        while empty := {name for name, templates in self._rules.items() if not templates}:
            self._rules = {
                name: [t for t in templates if empty.isdisjoint(map(_get_nonterminal, t[1]))]
                for name, templates in self._rules.items()
                if templates
            }

    def __contains__(self, name: str) -> bool:
        return name in self._rules

    def expand_text(self, name: str, rng: Random) -> str:
        """Sample the text of the nonterminal `name`."""
        template, slots = rng.choice(self._rules[name])
        return template.format_map({s: self.expand_text(_get_nonterminal(s), rng) for s in slots})


def _list_slots(template: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(slot for _, slot, _, _ in Formatter().parse(template) if slot))


def _get_nonterminal(slot: str) -> str:
    return slot.removesuffix("2")
