"""One file an estimator. Each is fitted on labelled windows and predicts from arrays."""
