"""Fuzz the three parsers. Install atheris, then:

python -m tests.formula.fuzz_parsers -max_total_time=60
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["goant"]):
    from goant.errors import FormulaError
    from goant.formula.dialects.printers import to_dialect
    from goant.formula.dialects.registry import DIALECTS
    from goant.formula.formula_file import parse_named_formulas
    from goant.formula.grammar import Grammar
    from goant.formula.parser import bind_names, parse
    from goant.formula.simplify import canonical
    from goant.formula.units import find_unit_error

from tests.formula.samples import DAILY, FIELDS, get_structure

GRAMMAR = Grammar(DAILY)
LEAVES = ["close", "$open", "returns", "adv20", "`a b`", "IndClass.industry", "industry"]
LEAVES += ["0", "1", "2", "5", "0.5", "-1", "10000", "1e308", "1e-320"]


def generate_expression(source, dialect, depth):
    """Generate mostly well-formed text: random bytes seldom parse beyond the first token."""
    kind = source.ConsumeIntInRange(0, 7) if depth else 0
    if kind < 2:
        return source.PickValueInList(LEAVES)
    if kind == 2:
        return source.ConsumeUnicode(4)
    parts = [
        generate_expression(source, dialect, depth - 1)
        for _ in range(source.ConsumeIntInRange(1, 3))
    ]
    if kind == 3:
        return source.PickValueInList([*dialect.infix, "?", ":"]).join(parts)
    if kind == 4:
        return f"-({parts[0]})"
    return f"{source.PickValueInList(list(dialect.functions))}({', '.join(parts)})"


def check_input(data):
    source = atheris.FuzzedDataProvider(data)
    dialect = source.PickValueInList(list(DIALECTS.values()))
    text = (
        generate_expression(source, dialect, 6)
        if source.ConsumeBool()
        else source.ConsumeUnicode(300)
    )
    try:
        formulas = parse_named_formulas([text], dialect.name)
    except FormulaError as error:
        str(error).encode()
        return
    for formula in formulas.values():
        assert get_structure(parse(formula.text)) == get_structure(formula)
        assert canonical(canonical(formula)) == canonical(formula)
        find_unit_error(formula, FIELDS)
        GRAMMAR.accept_formula(formula)
        with contextlib.suppress(FormulaError):
            bind_names(formula, FIELDS, DAILY.groups)
        for target in DIALECTS:
            with contextlib.suppress(FormulaError):
                to_dialect(formula, target)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_input)
    atheris.Fuzz()
