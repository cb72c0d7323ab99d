import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.market.books.kernels.encoding import encode_short_strings

TEXTS = st.text("60.SH茅", max_size=5) | st.sampled_from(["600000.XSHG", "600000.XSHE", "x" * 16])


@given(st.lists(TEXTS, min_size=2), st.sampled_from([pa.string(), pa.large_string()]))
def test_encode_short_strings_matches_arrow(texts, dtype):
    column = pa.array(texts, dtype).slice(1)
    codes, dictionary = encode_short_strings(column)
    expected = column.dictionary_encode()
    assert (codes.tolist(), dictionary) == (expected.indices.to_pylist(), expected.dictionary)


@pytest.mark.parametrize(
    "texts", [["x" * 17], ["a", None], list(map(str, range(20_000)))], ids=["long", "null", "many"]
)
def test_encode_short_strings_returns_none_for_unsupported_column(texts):
    assert encode_short_strings(pa.array(texts)) is None
