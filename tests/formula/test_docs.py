import re
import runpy
from pathlib import Path

from goant.formula.dialects.registry import DIALECTS
from goant.formula.invariance import is_unit_invariant
from goant.formula.operators import DAILY_OPERATORS, OPERATORS
from goant.formula.parser import parse
from goant.formula.units import find_unit_error
from tests.formula.samples import FIELDS

DOCS = Path(__file__).parents[2] / "docs" / "reference"
FORMULAS = (DOCS / "formulas.md").read_text("utf-8")


def read_table_rows(section):
    text = FORMULAS.split(f"## {section}\n")[1].split("\n## ")[0]
    return [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| `")]


def list_code_spans(cell):
    return cell.split("`")[1::2]


def test_operator_table_lists_every_operator_once():
    calls = (
        re.sub(r"\bw\b", "5", re.sub(r"\b([pq]|decay)\b", "1", call))
        for row in read_table_rows("Operators")
        for call in list_code_spans(row[0])
    )
    assert sorted(parse(text).op for text in calls) == sorted(DAILY_OPERATORS)


def test_intraday_table_lists_every_intraday_operator_once():
    rows = read_table_rows("Intraday operators")
    names = [call.partition("(")[0] for row in rows for call in list_code_spans(row[0])]
    assert sorted(names) == sorted(OPERATORS.keys() - DAILY_OPERATORS.keys())


def test_unit_examples_match_unit_checker():
    assert read_table_rows("Units")
    for row in read_table_rows("Units"):
        invalid, valid = list_code_spans("".join(row))
        assert find_unit_error(parse(invalid), FIELDS)
        assert find_unit_error(parse(valid), FIELDS) is None


def test_invariance_examples_match_analysis():
    assert read_table_rows("Unit invariance")
    for row in read_table_rows("Unit invariance"):
        assert [is_unit_invariant(parse(text)) for text in list_code_spans("".join(row))] == [
            False,
            True,
        ]


def test_python_example_runs(tmp_path, capsys):
    script = tmp_path / "example.py"
    script.write_text(re.search(r"```python\n(.*?)```", FORMULAS, re.DOTALL)[1])
    runpy.run_path(str(script))
    assert "None" not in capsys.readouterr().out


def test_dialects_page_lists_every_function():
    documented_names = set(re.findall(r"`(\w+)[`(]", (DOCS / "dialects.md").read_text("utf-8")))
    for dialect in DIALECTS.keys() - {"goant"}:
        names = DIALECTS[dialect].functions
        assert {name.upper() if dialect == "gtja" else name for name in names} <= documented_names
