"""Evidence that a series has moved up, gathered step by step."""

import math
from dataclasses import dataclass, field

# Each CUSUM is the best test for a shift of twice its k, in standard deviations.
_HALF_SHIFTS = (0.25, 0.5, 1.0, 2.0)


@dataclass(slots=True)
class Evidence:
    """Log-likelihood ratios for four sizes of shift, and the steps each has been growing for."""

    sums: list[float] = field(default_factory=lambda: [0.0] * len(_HALF_SHIFTS))
    runs: list[int] = field(default_factory=lambda: [0] * len(_HALF_SHIFTS))
    strongest: float = 0.0

    def add(self, z: float, tolerance: float, degrees_of_freedom: int) -> float:
        """Take a standardised step; shifts up to `tolerance` gather no evidence."""
        excess = z - tolerance
        if excess <= 0 and self.strongest == 0:
            return 0.0
        if excess > 1:  # read it as Student's t: the noise is an estimate, and real tails are heavy
            excess = math.sqrt(degrees_of_freedom * math.log1p(excess**2 / degrees_of_freedom))
        sums, runs = self.sums, self.runs
        strongest = 0.0
        for index, k in enumerate(_HALF_SHIFTS):
            slack = k - tolerance if tolerance < k / 2 else k / 2
            total = sums[index] + 2 * k * (excess - slack)
            if total > 0:
                sums[index] = total
                runs[index] += 1
                if total > strongest:
                    strongest = total
            else:
                sums[index] = 0.0
                runs[index] = 0
        self.strongest = strongest
        return strongest

    def run(self) -> int:
        """How many steps ago the shift most likely began."""
        return self.runs[self.sums.index(self.strongest)]
