"""The common settings of a search as a type, from which editors complete and check them."""

from collections.abc import Mapping
from typing import Any

from ..evaluation.objectives import FitnessFunction
from ..policies.base import Network
from ..tasks.typed_keywords import EnvKeywords


class SearchSettings(EnvKeywords, total=False):
    """The env keywords and the settings that all agents share. Other names are an agent's own."""

    network: Network | Mapping[str, Any] | None
    rollouts: int | None
    protocol: str | None
    fitness_function: FitnessFunction | None
    max_steps: int | None
    stop_on_success: bool | None
    backend: str | None
