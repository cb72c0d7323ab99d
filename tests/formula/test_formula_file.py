import pytest

from goant.errors import FormulaError
from goant.formula import formula_file
from goant.formula.formula_file import parse_named_formulas, read_formulas

TEXT = "# 我的因子, 每行一个\n反转: -ts_pct(close, 5)\n\n  rank(volume)\nsize\uff1a log(`a:b`)\n"
EXPECTED = {"反转": "-ts_pct(close, 5)", "f2": "rank(volume)", "size": "log(`a:b`)"}


def get_texts(formulas):
    return {name: formula.text for name, formula in formulas.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "factors.txt"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_read_formulas_accepts_each_encoding_and_newline(path, encoding, newline):
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    options = {} if encoding.startswith("utf-8") else {"encoding": encoding}
    assert get_texts(read_formulas(path, **options)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_read_formulas_does_not_guess_encoding(path, encoding):
    path.write_text(TEXT, encoding)
    with pytest.raises(FormulaError, match=r"factors.txt with encoding='utf-8'.*--encoding"):
        read_formulas(path)


def test_read_formulas_rejects_unknown_encoding(path):
    path.write_text("close")
    with pytest.raises(FormulaError, match=r"encoding='klingon'.*--encoding"):
        read_formulas(path, encoding="klingon")


def test_parse_named_formulas_ignores_colons_inside_formulas():
    lines = ["a < b ? 1 : 2", "Alpha#7: a < b ? 3 : 4", "`a:b` + 1"]
    assert list(parse_named_formulas(lines, "worldquant")) == ["f1", "Alpha#7", "f3"]


def test_generated_name_does_not_collide_with_explicit_name():
    assert get_texts(parse_named_formulas(["close", "f1: open"])) == {"f1_": "close", "f1": "open"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"close\n\n# note\nx: rank(close\n", "factors.txt: Line 4: This bracket"),
        (b"a: close\na: open\n", "Line 2: the name 'a' is also on line 1"),
        (b"# nothing\n", "contains no formulas"),
        (b"", "contains no formulas"),
        (bytes(range(256)) * 4, "Cannot decode"),
    ],
    ids=["syntax", "duplicate", "comments", "empty", "binary"],
)
def test_read_formulas_reports_invalid_content(path, content, message):
    path.write_bytes(content)
    with pytest.raises(FormulaError, match=message):
        read_formulas(path)


def test_read_formulas_rejects_oversized_file(path, monkeypatch):
    monkeypatch.setattr(formula_file, "MAX_FILE_BYTES", 4)
    path.write_text("close")
    with pytest.raises(FormulaError, match=r"factors.txt: .* limit of 4 bytes"):
        read_formulas(path)


def test_read_formulas_reports_missing_file(path):
    with pytest.raises(FormulaError, match="Cannot read"):
        read_formulas(path)


def test_read_formulas_prefers_file_to_builtin_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(read_formulas("alpha101")) == 101
    assert len(read_formulas("Alpha158")) == 158
    (tmp_path / "alpha101").write_text("close")
    assert get_texts(read_formulas("alpha101")) == {"f1": "close"}


@pytest.mark.parametrize(
    "text",
    [
        'Name,Formula,IC\na,"-ts_pct(close, 5)",0.1\n,,\nb,rank(open),0.2\n',
        "My factors\n\nexpression;id\n-ts_pct(close, 5);a\nrank(open);b\n",
        "formula,name\n-ts_pct(close, 5),a\nrank(open),b\n",
        "a\t-ts_pct(close, 5)\nb\trank(open)\n",
        '"a: -ts_pct(close, 5)"\nb: rank(open)\n',
        "lag(x, expr, w) = ts_pct(x, w) * expr\na: -ts_pct(close, 5)\nb: rank(open)\n",
    ],
)
def test_spreadsheet_table_gives_the_formulas_of_its_rows(path, text):
    path.write_text(text)
    assert get_texts(read_formulas(path)) == {"a": "-ts_pct(close, 5)", "b": "rank(open)"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("name,formula\n\na,open\nb,rank(\n", "Line 4"), ('// pool\n{"exprs": []}', "not valid JSON")],
)
def test_error_in_table_or_pool_names_its_cause(path, text, message):
    path.write_text(text)
    with pytest.raises(FormulaError, match=message):
        read_formulas(path)
