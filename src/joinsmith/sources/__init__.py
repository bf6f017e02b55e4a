"""Files, frames and databases into Arrow, and labels from events."""

from joinsmith.sources.conforming import conform, moment, read_rows
from joinsmith.sources.frames import is_frame, like
from joinsmith.sources.training import TaskData, read_task
from joinsmith.sources.writing import check_output, write_table

__all__ = ["TaskData", "check_output", "conform", "is_frame", "like", "moment", "read_rows", "read_task", "write_table"]
