import shutil
from contextlib import closing
from random import Random

import pytest

from goant.api import mine
from goant.queen.model.card import read_card
from goant.queen.model.local import LocalClient
from goant.queen.model.served import ServedClient
from tests.queen.states import sample_summary

PROGRAM = shutil.which("llama-server")


@pytest.mark.skipif(not PROGRAM, reason="llama.cpp's llama-server is not on the PATH")
def test_llama_server_answers_match_local_client(tiny_adapter, market_file, tmp_path):
    pytest.importorskip("gguf")
    from benchmarks.queen_gguf import run_llama_server, write_gguf

    write_gguf(tiny_adapter, tmp_path)
    local = LocalClient(str(tiny_adapter))
    with run_llama_server(PROGRAM, tmp_path) as url, closing(ServedClient(url, "queen")) as served:
        for summary in (sample_summary(Random(seed)) for seed in range(5)):
            actual, expected = served.submit_question(summary)(), local.submit_question(summary)()
            assert actual.plan == expected.plan
            assert actual.probabilities == pytest.approx(expected.probabilities, abs=0.05)
        assert served.question_version == read_card(tiny_adapter).question_version
        settings = {"queen": url, "budget": 60, "options": {"opening_share": 0.1}}
        audit = mine(market_file, tmp_path / "run", **settings).summary()["queen"]
    assert (audit["decisions"], audit["parse_rate"], audit["passed"]) == (5, 1, True)
