"""A guided run of the real commands, on the digits that scikit-learn ships."""
