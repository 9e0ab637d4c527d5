"""The default estimator: the classifier's own signals, fused with the opinion of a witness."""
