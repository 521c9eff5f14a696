"""Fixed limits, such as "recall < 0.8"."""

import math
import re
from dataclasses import dataclass

_FORM = re.compile(r"\s*([^<>\s]+)\s*([<>])=?\s*(\S+)\s*")
STEPS_TO_CLEAR = 3


@dataclass(frozen=True)
class Limit:
    """The condition that is bad."""

    metric: str
    below: bool
    bound: float

    @classmethod
    def parse(cls, text: object) -> "Limit":
        match = _FORM.fullmatch(text) if isinstance(text, str) else None
        try:
            bound = float(match[3]) if match else math.nan
        except ValueError:
            bound = math.nan
        if match is None or not math.isfinite(bound):
            raise ValueError(
                f"{text!r} is not a limit. Write the condition that should raise an alert, "
                "such as 'recall < 0.8' or 'mae > 30'."
            )
        return cls(match[1], match[2] == "<", bound)

    def passed_by(self, value: float) -> bool:
        return value < self.bound if self.below else value > self.bound

    def surely_passed(self, low: float, high: float) -> bool:
        return self.passed_by(high if self.below else low)

    def surely_kept(self, low: float, high: float) -> bool:
        return low >= self.bound if self.below else high <= self.bound

    def __str__(self) -> str:
        return f"{self.metric} {'<' if self.below else '>'} {self.bound!r}"
