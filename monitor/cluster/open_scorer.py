"""Scoring here or on a cluster. With no scheduler, nothing of Dask is imported."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from monitor.bundle.bundle import load_bundle
from monitor.common.errors import require_extra
from monitor.config.settings import ModelSettings, Settings
from monitor.windows.scorer import Scorer


@contextmanager
def open_scorer(settings: Settings, model: ModelSettings, patience: float) -> Iterator[Scorer]:
    """`patience` is how many seconds a cluster may be without workers."""
    if not settings.scheduler:
        bundle = load_bundle(model.bundle, model.code)
        yield Scorer(
            bundle,
            settings.device,
            model.estimator,
            precision=settings.precision,
            thumbnails=settings.thumbnails > 0,
        )
        return
    require_extra("dask", "distributed", needed_by="a scheduler")

    from monitor.cluster.coordinator import ClusterScorer

    with closing(ClusterScorer(settings, model, patience)) as scorer:
        yield scorer
