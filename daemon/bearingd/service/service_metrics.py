"""The metrics of reloads, refused peers and shadow models. docs/metrics.md is their manual."""

from collections.abc import Iterator

from bearingd.service.exposition import Family, counter, gauge
from bearingd.service.intake import Intake
from bearingd.service.reload import Reloader
from bearingd.service.shadow import Shadow


class ServiceCollector:
    def __init__(self, reloader: Reloader, shadow: Shadow, intake: Intake) -> None:
        self._reloader, self._shadow, self._intake = reloader, shadow, intake

    def collect(self) -> Iterator[Family]:
        reloader, shadow = self._reloader, self._shadow
        for family, value in (
            (
                gauge("config_last_reload_successful", "0 if the last reload was refused."),
                reloader.successful,
            ),
            (gauge("config_last_reload_success_timestamp_seconds", "Or the start."), reloader.succeeded_at),
            (
                gauge("config_restart_needed", "1 if a reload left a change out."),
                bool(reloader.restart_needed),
            ),
            (counter("connections_refused", "By inputs with keys or addresses."), self._intake.refused),
            (counter("shadow_skipped", "Stretches that a shadow model did not judge."), shadow.skipped),
        ):
            family.add_metric([], value)
            yield family
        channel, pair = ("sensor", "channel", "model"), ("model", "diagnosis", "shadow_diagnosis")
        for family, counts in (
            (
                counter("shadow_comparisons", "Stretches that both models judged.", *channel),
                shadow.comparisons,
            ),
            (counter("shadow_disagreements", "Those with two diagnoses.", *channel), shadow.disagreements),
            (counter("shadow_verdicts", "Those with each pair of diagnoses.", *pair), shadow.verdicts),
        ):
            for labels, count in list(counts.items()):
                family.add_metric(labels, count)
            yield family
