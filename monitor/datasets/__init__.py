"""Labelled images: folders of classes, tables of labels, class names and public data sets."""
