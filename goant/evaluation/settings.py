"""The scoring settings."""

from contextlib import suppress
from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from goant.errors import FormulaError
from goant.formula.settings import MAX_OPERATOR_COUNT, list_operator_entries, require_operator_count
from goant.market.settings import CommandOption, DataSettings

DEFAULT_HORIZON = 5
Money = Annotated[float, Field(ge=1, le=1e15)]


class ScoringSettings(DataSettings):
    """How a formula is scored."""

    horizon: Annotated[int, CommandOption("BARS")] = Field(
        DEFAULT_HORIZON, ge=1, le=1000, description="Bars from a label's entry to its exit."
    )
    label: Annotated[str | None, CommandOption("COLUMN|FORMULA")] = Field(
        None,
        description="The target to predict: a column that looks `horizon` bars ahead, or a formula "
        "with lead(x, bars). Default: the forward return.",
    )
    entry_price: Literal["open", "close", "vwap"] = Field(
        "open", description="The price at which a label enters and exits."
    )
    entry_lag: Annotated[int, CommandOption("BARS")] = Field(
        1, ge=1, le=100, description="Bars from the signal to the entry."
    )
    admission: Literal["basic", "verified"] = Field(
        "basic", description="`verified` also requires a trial to pass the verification gates."
    )
    capital: Money | None = Field(
        None,
        description="The capital for market impact. Default: 10 million, or 1 million intraday.",
    )
    max_turnover: float | None = Field(
        None, gt=0, le=1000, description="Reject a trial whose turnover per bar exceeds this share."
    )
    neutralize: tuple[str, ...] = Field(
        (), description="Score the residual after size, volatility, reversal or any column."
    )
    trust_fields: Annotated[tuple[str, ...], CommandOption("NAME", "--trust-field")] = Field(
        (), description="Columns to accept although they appear to hold future returns."
    )
    library_formulas: Annotated[tuple[str, ...], CommandOption(enabled=False)] = Field(
        (), description="Existing factors, as formulas. Score the residual after them."
    )
    operators: Annotated[tuple[str, ...], CommandOption("FILE|DEFINITION")] = Field(
        (),
        max_length=MAX_OPERATOR_COUNT,
        description="Your own operators, each as `name(x, w) = formula`, or files of them.",
    )

    @property
    def label_overlap(self) -> int:
        """The number of consecutive bars whose labels share a future bar."""
        if self.label is None:
            return self.horizon
        from goant.formula.label import compute_label_horizon, parse_label

        return max(self.horizon, compute_label_horizon(parse_label(self.label), self.entry_lag))

    @field_validator("operators", mode="before")
    @classmethod
    def _read_operators(cls, value: Any, info: ValidationInfo) -> Any:
        """Replace each file by its definitions, so that a run does not depend on the file."""
        entries = list_operator_entries(value)
        if not entries or not all(isinstance(entry, str | PathLike) for entry in entries):
            return entries
        from goant.formula.formula_file import read_definitions

        encoding = info.data.get("encoding", "utf-8")
        texts = [text for entry in entries for text in read_definitions(entry, encoding=encoding)]
        require_operator_count(texts)
        return texts

    @field_validator("label")
    @classmethod
    def _validate_label(cls, label: str | None) -> str | None:
        if label is not None:
            from goant.formula.label import parse_label

            try:
                parse_label(label)
            except FormulaError as error:
                raise ValueError(str(error).splitlines()[0].rstrip(".")) from None
        return label

    @model_validator(mode="before")
    @classmethod
    def _derive_horizon(cls, values: Any) -> Any:
        """Default `horizon` to the period of a label with leads."""
        if not isinstance(values, dict) or "horizon" in values or not values.get("label"):
            return values
        from goant.formula.label import compute_label_horizon, list_target_columns, parse_label
        from goant.market.columns import CONTRACT_FIELDS

        with suppress(FormulaError, TypeError, ValueError):  # The fields' validators report these.
            label = parse_label(values["label"])
            horizon = compute_label_horizon(label, int(values.get("entry_lag", 1)))
            # `horizon` also states how far a column looks ahead, so it must not shrink then.
            if not horizon or list_target_columns(label, CONTRACT_FIELDS):
                horizon = max(horizon, DEFAULT_HORIZON)
            return values | {"horizon": horizon}
        return values
