"""Encoding of tables with columns of mixed kinds."""

from ._encoder import MixedEncoder

__all__ = ["MixedEncoder"]
