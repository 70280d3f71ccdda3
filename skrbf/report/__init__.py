"""Reproduce the report's tables and figures. Run ``python -m skrbf.report``."""

from ._experiments import run_report
from ._results import Report

__all__ = ["Report", "run_report"]
