"""From a user's own model and labelled images to a classifier that can be calibrated."""
