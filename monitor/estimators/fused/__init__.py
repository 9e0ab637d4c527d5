"""Our estimator: the classifier's own signs, fused with the opinion of a witness."""
