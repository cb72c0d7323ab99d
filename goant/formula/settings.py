"""The dialect names and the forms of the setting `operators`, importable without the parser."""

from collections.abc import Mapping, Sized
from typing import Any, Literal

from goant.errors import FormulaError

DialectName = Literal["goant", "qlib", "worldquant", "gtja", "alphagen"]
DEFAULT_DIALECT: DialectName = "goant"
MAX_OPERATOR_COUNT = 100


def is_operator_path(entry: object) -> bool:
    """Return whether an entry of `operators` names a file. A definition has an equals sign."""
    return not isinstance(entry, str) or not ("=" in entry or "\uff1d" in entry)


def list_operator_entries(value: Any) -> list[Any]:
    """Return the entries of `operators`: one, a list, or a mapping from signatures to formulas."""
    if isinstance(value, Mapping):
        return [f"{signature} = {body}" for signature, body in value.items()]
    return list(value) if isinstance(value, list | tuple) else [value]


def require_operator_count(definitions: Sized) -> None:
    if len(definitions) > MAX_OPERATOR_COUNT:
        raise FormulaError(f"Got {len(definitions):,} operators (limit {MAX_OPERATOR_COUNT}).")
