"""Compares two reports."""

from dataclasses import dataclass
from typing import Any

from irlower.emit.metrics import METRICS, Metric
from irlower.stats.report import ShaderStats, StatsReport


@dataclass(frozen=True)
class MetricChange:
    """The value of one metric of `shader` in the old and the new report."""

    shader: ShaderStats
    before: int
    after: int


@dataclass(frozen=True)
class MetricSummary:
    """The totals of `metric` over the shaders in which any metric changed."""

    metric: Metric
    before: int
    after: int
    helped: list[MetricChange]
    hurt: list[MetricChange]  # largest relative regression first


class ReportComparison:
    def __init__(self, old: StatsReport, new: StatsReport) -> None:
        self.old, self.new = old, new
        old_by_key = {shader.key: shader for shader in old.shaders}
        new_keys = {shader.key for shader in new.shaders}
        self.pairs = [(old_by_key[entry.key], entry) for entry in new.shaders if entry.key in old_by_key]
        self.only_old = [shader for shader in old.shaders if shader.key not in new_keys]
        self.only_new = [shader for shader in new.shaders if shader.key not in old_by_key]
        self.affected = [pair for pair in self.pairs if _has_changed_metric(*pair)]
        self.summaries = [self._summarize_metric(metric) for metric in METRICS]

    def _summarize_metric(self, metric: Metric) -> MetricSummary:
        changes = [
            MetricChange(new, old.stats[metric.key], new.stats[metric.key])
            for old, new in self.affected
            if metric.key in old.stats and metric.key in new.stats
        ]
        increased = [change for change in changes if change.after > change.before]
        decreased = [change for change in changes if change.after < change.before]
        helped, hurt = (increased, decreased) if metric.is_higher_better else (decreased, increased)
        hurt.sort(key=lambda change: abs(change.after - change.before) / max(change.before, 1), reverse=True)
        before, after = (sum(change.before for change in changes), sum(change.after for change in changes))
        return MetricSummary(metric, before, after, helped, hurt)

    def to_json(self) -> dict[str, Any]:
        metrics = {
            entry.metric.key: {
                "before": entry.before,
                "after": entry.after,
                "helped": len(entry.helped),
                "hurt": len(entry.hurt),
            }
            for entry in self.summaries
        }
        return {
            "compared": len(self.pairs),
            "affected": len(self.affected),
            "measures": metrics,
            "baseline": self.old.to_json(),
        }


def _has_changed_metric(old: ShaderStats, new: ShaderStats) -> bool:
    return any(new.stats.get(key, value) != value for key, value in old.stats.items())
