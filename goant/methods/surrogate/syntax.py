"""Feature hashing of formulas, so that a cosine measures syntactic similarity.

A subtree is named at three levels: as written; in outline, where related operators and fields share
a name and rescalings are omitted; and coarsely, where all prices share a name too. There are two
weightings: a score depends mostly on the operator families, and identity on the exact inputs.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, starmap
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from goant.formula.operators import OPERATORS, Kind
from goant.formula.tree import Formula

DIMENSIONS = 1024
type Vectors = NDArray[np.float32]

_FAMILIES = {
    **dict.fromkeys(("ts_sum", "ts_mean", "ts_median", "decay_linear", "ts_ema"), "level"),
    **dict.fromkeys(("ts_std", "ts_var", "ts_mad"), "spread"),
    **dict.fromkeys(("ts_zscore", "ts_rank", "ts_resid"), "surprise"),
    **dict.fromkeys(("ts_slope", "ts_delta", "ts_pct"), "change"),
    **dict.fromkeys(("ts_corr", "ts_cov", "ts_beta"), "comovement"),
}
_RESCALINGS = frozenset({"rank", "zscore", "demean", "scale", "log", "sqrt", "signed_power", "neg"})
_ACTIVITY_FIELDS = frozenset({"volume", "amount", "turnover"})
_PRICE_FIELDS = frozenset({"open", "high", "low", "close", "vwap"})

# The (score, identity) weights of each kind of feature. Integers make dot products exact.
_WEIGHTS = {
    "root": (3, 1),
    "family": (3, 1),
    "operator": (2, 0),
    "coarse": (2, 1),
    "outline": (1, 2),
    "written": (1, 1),
    "input": (1, 1),
    "rescaled": (1, 0),
    "span": (1, 1),
    "outline span": (0, 1),
}
# The dimension's index, and the two weights.
type _Feature = tuple[int, int, int]


class _Encoding(NamedTuple):
    coarse: str
    outline: str
    written: str
    features: tuple[_Feature, ...]


def _hash_feature(kind: str, name: str) -> _Feature:
    return crc32(f"{kind} {name}".encode()) % DIMENSIONS, *_WEIGHTS[kind]


@lru_cache(maxsize=1 << 14)
def _encode_node(node: Formula) -> _Encoding:
    if not node.args:
        outline = "activity" if node.text in _ACTIVITY_FIELDS else node.text
        coarse = "price" if node.text in _PRICE_FIELDS else outline
        features = (_hash_feature("input", node.text), _hash_feature("input", coarse))
        return _Encoding(coarse, outline, node.text, features)
    coarse_names, outlines, texts, children = zip(*map(_encode_node, node.args), strict=True)
    written = f"{node.op}({','.join(texts)})"
    if node.op in _RESCALINGS:
        feature = _hash_feature("rescaled", node.op + coarse_names[0])
        return _Encoding(coarse_names[0], outlines[0], written, (*children[0], feature))
    family = _FAMILIES.get(node.op, node.op)
    coarse, outline = (f"{family}({','.join(sorted(names))})" for names in (coarse_names, outlines))
    keys = [("coarse", coarse), ("outline", outline), ("written", written)]
    if OPERATORS[node.op].windowed and OPERATORS[node.op].kind is not Kind.LAG:
        # Two staggered sets of bins, so that adjacent windows always share a bin.
        w = node.window
        spans = (f"a{(w > 4) + (w > 14) + (w > 45)}", f"b{(w > 7) + (w > 25)}")
        keys += [("family", family), ("operator", node.op)]
        keys += [("span", span) for span in spans]
        keys += [("outline span", outline + span) for span in spans]
        keys += [("input", family + operand) for operand in outlines]
    return _Encoding(coarse, outline, written, (*chain(*children), *starmap(_hash_feature, keys)))


def encode_formulas(formulas: Sequence[Formula]) -> tuple[Vectors, Vectors]:
    """Return the score vectors and the identity vectors, each of shape (formulas, `DIMENSIONS`)."""
    features = [
        (*_encode_node(f).features, _hash_feature("root", _FAMILIES.get(f.op, f.op)))
        for f in formulas
    ]
    rows = np.repeat(np.arange(len(features)), list(map(len, features)))
    flat = np.fromiter(chain.from_iterable(chain(*features)), np.int64).reshape(-1, 3)
    vectors = np.zeros((2, len(formulas), DIMENSIONS), np.float32)
    vectors[:, rows, flat[:, 0]] = flat[:, 1:].T
    return vectors[0], vectors[1]


def compute_cosines(first: Vectors, second: Vectors) -> NDArray[np.float64]:
    """Return the cosine of each row of `first` with each row of `second`."""
    norms = [np.sqrt(np.einsum("ij,ij->i", rows, rows).astype(float)) for rows in (first, second)]
    return (first @ second.T) / np.outer(*norms)
