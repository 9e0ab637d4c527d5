"""Each class's recall and precision, as sums over a posterior, and what they should be."""
