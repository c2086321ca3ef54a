"""The former home of these names."""

from dstreams.operators.event_time.windows.row_totals import RowTotals

__all__ = ["RowTotals"]
