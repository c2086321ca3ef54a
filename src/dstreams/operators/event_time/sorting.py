"""The former home of these names."""

from dstreams.operators.event_time.watermarks.splitting import LateSplitter as Sorter
from dstreams.operators.event_time.watermarks.splitting import RowSplitter as RowSorter

__all__ = ["RowSorter", "Sorter"]
