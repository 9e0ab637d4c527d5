"""How far each estimator is from the truth, on real shifted data."""
