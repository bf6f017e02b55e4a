"""The task file as validated types."""

from joinsmith.task.durations import format_duration, parse_duration
from joinsmith.task.locations import Database, Frame, Source, as_source
from joinsmith.task.sections import JoinSettings, Labels, TableSettings
from joinsmith.task.task import Task

__all__ = [
    "Database",
    "Frame",
    "JoinSettings",
    "Labels",
    "Source",
    "TableSettings",
    "Task",
    "as_source",
    "format_duration",
    "parse_duration",
]
