"""Scoring archives into a history of their own, which pages nobody and moves no gauge."""
