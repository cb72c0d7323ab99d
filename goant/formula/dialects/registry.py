"""Every dialect by name, and the recognition of a dialect that resembles the declared one."""

from collections.abc import Sequence
from itertools import pairwise

from goant.errors import FormulaError
from goant.formula.dialects.alphagen import ALPHAGEN
from goant.formula.dialects.dialect import GOANT, Dialect
from goant.formula.dialects.gtja import GTJA
from goant.formula.dialects.qlib import QLIB
from goant.formula.dialects.worldquant import WORLDQUANT
from goant.formula.operators import MAX_LENGTH
from goant.formula.tokens import list_called_names, tokenize

DIALECTS = {dialect.name: dialect for dialect in (GOANT, QLIB, WORLDQUANT, GTJA, ALPHAGEN)}

# The dialect that users commonly declare as each key.
_VARIANTS = {QLIB.name: ALPHAGEN, WORLDQUANT.name: GTJA}
# AlphaGen's `Pow` is also a likely misspelling of Qlib's `Power`, so it is no evidence.
_INCONCLUSIVE_NAMES = {"pow"}


def get_dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        raise FormulaError(f"dialect must be one of {', '.join(DIALECTS)}; got {name!r}.")
    return DIALECTS[name]


def detect_dialects(texts: Sequence[str], declared: str, macro_names: set[str]) -> list[str]:
    """Return the dialect of each formula of one collection.

    If any formula uses a construct that only the variant of `declared` has, the variant reads all
    of them, except those with a function that only `declared` has. `Rank` and `WMA`, for example,
    are valid in both Qlib and AlphaGen, with different values.
    """
    dialect, variant = get_dialect(declared), _VARIANTS.get(declared)
    if variant is None:
        return [declared] * len(texts)
    declared_only = dialect.spellings.keys() - variant.spellings.keys() - variant.infix.keys()
    variant_only = variant.spellings.keys() - dialect.spellings.keys()
    variant_only -= _INCONCLUSIVE_NAMES | macro_names
    fits_variant, has_evidence = [], False
    for text in texts:
        try:
            tokens = tokenize(text[:MAX_LENGTH])
        except FormulaError:  # The parser reports it.
            tokens = []
        names, suffix = list_called_names(tokens), ("name", variant.window_suffix)
        has_suffix = any(a.kind == "number" and b[:2] == suffix for a, b in pairwise(tokens))
        fits_variant.append(not names & declared_only)
        has_evidence |= fits_variant[-1] and (has_suffix or bool(names & variant_only))
    return [variant.name if has_evidence and fits else declared for fits in fits_variant]
