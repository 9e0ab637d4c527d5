"""The histogram of how long each stage of the daemon's work takes."""

from prometheus_client import Histogram

from monitor.reporting import metrics

STAGE_SECONDS = Histogram(
    metrics.STAGE_SECONDS.name,
    metrics.STAGE_SECONDS.help,
    ["stage"],
    buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
    registry=None,
)
ADMIT, MEASURE, ESTIMATE, STORE = map(
    STAGE_SECONDS.labels, ("admit", "measure", "estimate", "store")
)
