"""The ways in which input and saved state are refused."""

import reprlib
from typing import Any

# Counts stay exact in a double, even when doubled.
MOST_EVENTS = 10**15


class EventError(ValueError):
    """A value that cannot be counted. `role` is "truth", "prediction" or "weight"."""

    def __init__(self, role: str, reason: str) -> None:
        super().__init__(reason)
        self.role = role
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.role, self.reason)


class RowError(EventError):
    """A bad row of a batch, counted from 0."""

    def __init__(self, row: int, role: str, reason: str) -> None:
        super().__init__(role, reason)
        self.row = row
        self.args = (f"row {row}: {reason}",)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.row, self.role, self.reason)


def bad_value(role: str, value: object, complaint: str) -> EventError:
    if isinstance(value, float):
        value = int(value) if value.is_integer() and abs(value) < 1e15 else float(value)
    return EventError(role, f"{role} {reprlib.repr(value)} {complaint}")


def damaged(detail: str) -> ValueError:
    return ValueError(f"the saved state is damaged ({detail}). Restore it from another copy.")


def checked_count(events: Any) -> Any:
    if events > MOST_EVENTS:
        raise damaged("it has more events than can be counted")
    return events
