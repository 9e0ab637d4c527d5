"""Every estimator, by name."""

from collections.abc import Mapping

from monitor.estimators.base import Estimator
from monitor.estimators.contrastive import Contrastive

ESTIMATORS: Mapping[str, type[Estimator]] = {kind.name: kind for kind in (Contrastive,)}
DEFAULT_ESTIMATOR = Contrastive.name
