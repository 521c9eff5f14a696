"""Any metric or bundle over the recent past: by count, by time, or fading."""

from streameval.windows._kinds import Fading, Rolling, TimeRolling

__all__ = ["Fading", "Rolling", "TimeRolling"]
