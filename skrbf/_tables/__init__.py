"""Read a table of any library into numbers and category codes."""

from .column import UNSEEN, Column
from .containers import as_table, column_names, row_blocks
from .schema import Schema

__all__ = ["UNSEEN", "Column", "Schema", "as_table", "column_names", "row_blocks"]
