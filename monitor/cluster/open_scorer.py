"""Opens a scorer that measures here or on a cluster. With no scheduler, Dask is not imported."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from monitor.bundle.bundle import load_bundle
from monitor.common.errors import require_extra
from monitor.config.settings import ModelSettings, Settings
from monitor.windows.scorer import Scorer


@contextmanager
def open_scorer(settings: Settings, model: ModelSettings, patience: float) -> Iterator[Scorer]:
    """`patience` is how many seconds a cluster may be without workers."""
    bundle = load_bundle(model.bundle, model.code)
    if not settings.scheduler:
        yield Scorer(
            bundle,
            settings.device,
            model.estimator,
            precision=settings.precision,
            thumbnails=settings.thumbnails > 0,
        )
        return
    require_extra("dask", "distributed", needed_by="a scheduler")
    from monitor.cluster.measurer import ClusterMeasurer

    with closing(ClusterMeasurer(settings, model, bundle.id, patience)) as measurer:
        yield Scorer(bundle, estimator=model.estimator, measurer=measurer)
