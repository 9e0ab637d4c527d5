"""Trains a classifier, with its self-supervised head, from labelled images."""
