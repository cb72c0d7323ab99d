import pytest

from tests.queen.servers import WAIT_TIMEOUT_SECONDS
from tests.queen.states import generate_examples, save_tiny_qwen, vote_for_leader, write_corpus


@pytest.fixture(autouse=True)
def long_queen_timeout(monkeypatch):
    """Prevent a loaded machine from turning an answer into a timeout."""
    monkeypatch.setenv("GOANT_QUEEN_TIMEOUT", str(2 * WAIT_TIMEOUT_SECONDS))


@pytest.fixture(scope="session")
def tiny_qwen(tmp_path_factory):
    return save_tiny_qwen(tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="session")
def leader_corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.jsonl"
    return write_corpus(path, generate_examples(24, vote_for_leader))


@pytest.fixture(scope="session")
def tiny_adapter(tiny_qwen, leader_corpus, tmp_path_factory):
    """Trained to favour the leading island. Copy it before changing it."""
    from goant.api.queen import train

    directory = tmp_path_factory.mktemp("adapter")
    train(
        leader_corpus,
        directory,
        base_model=str(tiny_qwen),
        epochs=6,
        learning_rate=0.005,
        threads=1,
    )
    return directory
