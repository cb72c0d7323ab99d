from datetime import date

import pytest
from pydantic import ValidationError

from goant.market.settings import DataSettings


@pytest.mark.parametrize(
    "value", ["2022-01-14", "2022/1/14", "20220114", 20220114, "14.01.2022", "14 Jan 2022"]
)
def test_holdout_from_accepts_common_date_formats(value):
    assert DataSettings(holdout_from=value).holdout_from == date(2022, 1, 14)


@pytest.mark.parametrize("value", ["03/04/2022", "2022", "20220", "soon", "", True])
def test_holdout_from_rejects_ambiguous_or_invalid_date(value):
    with pytest.raises(ValidationError, match="YYYY-MM-DD"):
        DataSettings(holdout_from=value)
