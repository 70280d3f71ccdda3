"""Repeat the experiments of :doc:`the report <report>`, on its data or on yours."""

from ._experiments import run_report
from ._results import DatasetResults, Report

__all__ = ["DatasetResults", "Report", "run_report"]
