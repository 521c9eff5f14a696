"""What a rule must say for a series of its samples to be watched."""

from typing import Any, NamedTuple

from streameval.alerts._alarm import Alarm, Side
from streameval.alerts._finding import Finding
from streameval.alerts._settings import AlertSettings
from streameval.monitor._alerting.sample import Sample
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.settings import Settings
from streameval.monitor._read.raw_cells import RawFormula


class Context(NamedTuple):
    settings: Settings
    alerts: AlertSettings
    layout: Layout


class Rule:
    """Turns cells into steps of a detector. It holds no state: one serves every series.

    A rule that watches a share or a count needs less: see `ShareRule` and `CountRule`.
    """

    name: str  # an alert's `metric`
    kind = "change"  # an alert's `rule`
    title = ""  # how a sentence names it, if not by `name`
    judges_quality = False  # its alert means that the model is worse, not only that it may be
    needs_final = False  # it waits for a bucket's labels
    by_slice = True
    by_model = True
    sees_silence = False  # it is also sampled where a series has no cell
    needs_channels = False  # what it measures depends on the reference
    relearns = False  # accepting a new level takes a whole new reference
    watches_predictions = False  # what is normal for it changes with the model's version
    explained_by: tuple[str, ...] = ()  # keys of rules whose alert makes this one's redundant
    blames: tuple[str, ...] = ()  # the features that its alerts are about
    why_thin = "too few events"  # the reasons that a verdict gives for not judging a series
    why_undefined = "it is undefined on these events"
    formula: RawFormula | None = None  # for a rule whose values can come many at once
    stays_undefined = False  # no further event can give an undefined sample a value

    def __init__(self, context: Context) -> None:
        self.min_change = context.alerts.min_change.get(self.name)  # None for the rule's default

    @classmethod
    def for_monitor(cls, context: Context) -> list["Rule"]:
        """The rules of this kind that suit a monitor."""
        return [cls(context)]

    @property
    def key(self) -> str:
        """Its name in the store, which must never change."""
        return self.name

    def begins(self, cell: Cell | None, bucket: DueBucket, age: int) -> bool:
        """Whether a series is worth watching from here, `age` after the monitor's first bucket."""
        return cell is not None

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample | None:
        """None where the bucket says nothing."""
        raise NotImplementedError

    def sample_with(self, cell: Cell, value: Any) -> Sample | None:
        """`sample`, where what it reads of the cell is already worked out: see `ReadAhead`."""
        raise NotImplementedError

    def weight(self, sample: Sample) -> float:
        """Its sampling variance is inversely proportional to this; 0 if it is too thin to use."""
        raise NotImplementedError

    def channels(self, reference: Sample) -> Any:
        """A JSON value that `values` and `finding` will be given.

        Without `needs_channels`, the reference's own steps are given None.
        """
        return None

    def overall(self, reference: Sample) -> float | None:
        """The reference's value, where that may differ from the mean of its steps' values."""
        return None

    def values(self, sample: Sample, weight: float, channels: Any) -> list[float] | None:
        """Each channel on its scale; None if undefined."""
        raise NotImplementedError

    def calibrate(self, reference: Sample, channels: Any) -> tuple[list[float], list[Side]]:
        """Each channel's sampling variance at weight 1, and the directions to watch."""
        raise NotImplementedError

    def finding(self, alarm: Alarm, side: Side, channels: Any) -> Finding:
        """`side` is the one that has moved most clearly."""
        raise NotImplementedError
