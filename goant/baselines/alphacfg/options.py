"""AlphaCFG's settings. The defaults suit hundreds of evaluations, not tens of thousands."""

from typing import Literal

from pydantic import Field, JsonValue

from goant.baselines.alphacfg.language import GrammarLevel
from goant.search.settings import MethodOptions

PUBLISHED: dict[str, JsonValue] = {
    "max_length": 10,
    "simulations": 64,
    "exploration": 1.0,
    "embedding": 128,
    "learning_rate": 1e-4,
    "pool": 10,
    "target": "pool",
    "imitation": 0.0,
    "masked_share": 0.0,
}


class AlphaCfgOptions(MethodOptions):
    grammar: GrammarLevel = "length"
    max_length: int = Field(10, ge=4, le=60, description="K, the length grammar's bound.")
    simulations: int = Field(8, ge=1, le=10_000, description="Simulations before each rule.")
    exploration: float = Field(0.4, ge=0, le=1000, description="c in the PUCT rule.")
    embedding: int = Field(32, ge=2, le=1024)
    learning_rate: float = Field(3e-3, gt=0, le=1)
    batch: int = Field(64, ge=1, le=4096)
    replay: int = Field(20_000, ge=1, le=10**9, description="Replay buffer capacity, in examples.")
    steps: float = Field(0.4, ge=0, le=100, description="Training steps per trial.")
    pool: int = Field(10, ge=1, le=100, description="Factors in the linear pool.")
    target: Literal["pool", "score"] = Field(
        "score", description="Reward for a novel formula: the pool's IC, or its score."
    )
    imitation: float = Field(
        0.5, ge=0, le=1, description="Weight of reward-scaled actions in the policy target."
    )
    masked_share: float = Field(
        0.95, ge=0, le=1, description="Share of episodes that start from a masked pool member."
    )
    refine: str | None = Field(None, description="A formula to improve, instead of mining.")
    kinship: float = Field(
        0.5, ge=0, lt=1, description="Minimum |correlation| of a refinement with `refine`."
    )
