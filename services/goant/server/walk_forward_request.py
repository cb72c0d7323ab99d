"""The request body that starts a walk-forward."""

from pydantic import ConfigDict, Field

from goant.api.settings import WalkForwardSettings
from goant.server.requests import RunRequest

_EXAMPLE = {
    "data": "cn_daily.parquet",
    "universe": "in_csi300",
    "holdout_from": "2022-01-01",
    "test_from": "2019-01-01",
    "step": "1y",
}


class WalkForwardRequest(RunRequest, WalkForwardSettings):
    model_config = ConfigDict(json_schema_extra={"examples": [{**_EXAMPLE}]})

    from_run: None = Field(None, description="Not allowed: that run has seen the tested dates.")
