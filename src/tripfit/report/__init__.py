"""Self-contained HTML reports."""

from tripfit.report.evaluation import write_report

__all__ = ["write_report"]
