"""Labelled images: folders of classes, tables of labels, class names and public data sets.

A new public data set goes in `public/`, and is listed in `DATA_SETS` in `public/catalogue.py`.
"""
