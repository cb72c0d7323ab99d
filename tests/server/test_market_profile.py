"""A request names a market profile, holds one, or names a file under the data directory."""

import pytest
from pydantic import ValidationError

from goant.api.settings import RunSettings
from goant.server.datasets import DataDirectory
from goant.server.errors import RequestError
from goant.server.requests import DataRequest, EvaluationRequest, RunRequest

PROFILE = 'base = "us"\ncommission = 0.002'


def resolve_market(root, market, request_class=RunRequest):
    body = {"data": "bars.csv", "market": market}
    body |= {"formulas": ["close"]} if request_class is EvaluationRequest else {}
    return RunSettings(**request_class(**body).resolve_settings(DataDirectory(root))).market


def test_market_is_a_name_an_object_or_a_served_file(tmp_path):
    (tmp_path / "desk.toml").write_text(PROFILE)
    assert resolve_market(tmp_path, "HK") == "hk"
    from_file = resolve_market(tmp_path, "desk.toml")
    assert (from_file.calendar, from_file.commission) == ("XNYS", 0.002)
    assert (
        resolve_market(tmp_path, {"name": "desk", "base": "us", "commission": 0.002}) == from_file
    )
    with pytest.raises(ValidationError, match="unknown key `comission`"):
        resolve_market(tmp_path, {"comission": 0.002})


@pytest.mark.parametrize("request_class", [DataRequest, EvaluationRequest, RunRequest])
def test_profile_outside_data_directory_is_not_read(tmp_path, request_class):
    (root := tmp_path / "data").mkdir()
    (outside := tmp_path / "outside.toml").write_text(PROFILE)
    (root / "link.toml").symlink_to(outside)
    for name in (str(outside), "../outside.toml", "link.toml"):
        with pytest.raises(RequestError, match="does not exist"):
            resolve_market(root, name, request_class)
