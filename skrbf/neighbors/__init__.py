"""Exact nearest-neighbour classification."""

from ._classifier import KNNClassifier

__all__ = ["KNNClassifier"]
