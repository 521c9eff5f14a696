"""What a source that runs in the background says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Health:
    problem: str | None = None  # one sentence, with no secret in it
    lag: Mapping[str, int] = field(default_factory=dict)  # records yet to be read, by topic
    records: int = 0  # since the source was made, refused ones included
    refused: int = 0
