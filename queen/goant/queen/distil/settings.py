"""The settings of corpus collection and training. Every command imports this, so it stays light."""

from pydantic import Field

from goant.market.settings import Settings

HINDSIGHT = "hindsight"
DEFAULT_RUN_COUNT = 40
MAX_RUN_COUNT = 100_000
MAX_STATE_COUNT = 10
# Far from the usual seeds, so that a comparison does not repeat the training runs.
FIRST_SEED = 10_001
# The values that vLLM accepts for --max-lora-rank.
LORA_RANKS = (8, 16, 32, 64, 128, 256)


class TrainingSettings(Settings):
    base_model: str = Field(
        "Qwen/Qwen2.5-1.5B-Instruct",
        min_length=1,
        description="A causal language model: a Hugging Face name or a directory.",
    )
    epochs: int = Field(3, ge=1, le=1000, description="Passes over the corpus.")
    rank: int = Field(8, ge=1, le=LORA_RANKS[-1], description="The LoRA rank.")
    layers: int | None = Field(
        None, ge=1, le=1000, description="Adapt only the top N layers. Default: all."
    )
    learning_rate: float = Field(5e-4, gt=0, le=1, description="The peak learning rate.")
    batch_size: int = Field(8, ge=1, le=1024, description="Examples per step.")
    seed: int = Field(101, ge=0, lt=2**63, description="Seeds the weights and the example order.")
