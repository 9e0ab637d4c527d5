"""The default estimator, which gives each image's probability of each true class.

`reader` reads classes from a network's features, `steady` combines the classifier and the witness
for unchanged images, `opinions` collects all that is known of a window, and `mixer` weighs it.
"""
