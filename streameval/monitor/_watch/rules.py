"""Every kind of alert rule. To add one, write its class here or beside it, and list it below."""

from streameval.monitor._watch.drift_rule import ScoreDrift
from streameval.monitor._watch.metric_rules import LimitRule, MetricChange
from streameval.monitor._watch.rule import Context, Rule
from streameval.monitor._watch.traffic_rules import FlagRate, LabelArrivals, LabelShare, Volume

# A rule comes after those that it is explained by.
RULES: tuple[type[Rule], ...] = (
    Volume,
    LabelArrivals,
    LabelShare,
    ScoreDrift,
    FlagRate,
    MetricChange,
    LimitRule,
)


def rules_for(context: Context) -> list[Rule]:
    rules = [rule for kind in RULES for rule in kind.for_monitor(context)]
    names = dict.fromkeys(rule.name for rule in rules)
    for name in context.alerts.min_change:
        if name not in names:
            raise ValueError(
                f"min_change names {name!r}, which this monitor does not watch. "
                f"It watches: {', '.join(names)}."
            )
    return rules
