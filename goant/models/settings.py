"""The names of the combination methods."""

from typing import Literal

CombinationMethod = Literal["model", "linear", "ridge", "static", "equal", "ensemble"]
# A run's default is `model` under the objective `model`, and `ridge` under `yield`.
CombinationName = Literal["default", CombinationMethod]
DEFAULT_COMBINATION: CombinationName = "default"
