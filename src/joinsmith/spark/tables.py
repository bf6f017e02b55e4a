"""A task's tables as DataFrames that the features' SQL can read."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import functions as sf

from joinsmith.errors import JoinsmithError
from joinsmith.features.schema import POPULATION, Schema, Stored, Table
from joinsmith.sources import conform
from joinsmith.sources.conforming import open_table
from joinsmith.sources.spark import is_spark
from joinsmith.task import Frame, Task

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession

_STORED: dict[pa.DataType, Stored] = {pa.string(): "text", pa.int64(): "integer", pa.float64(): "float"}


def column(name: str) -> Column:
    """Unquoted, a name with a dot would be a field of a struct."""
    return sf.col("`" + name.replace("`", "``") + "`")


def columns_in_use(schema: Schema, task: Task, name: str, frame: DataFrame) -> list[Column]:
    """The schema's columns of a frame, which must have them all."""
    open_table(schema, task, name, frame)
    return [column(each) for each in schema.tables[name].columns]


def joined_tables(schema: Schema, task: Task, session: SparkSession) -> tuple[Schema, dict[str, DataFrame]]:
    """Each joined table as a DataFrame, and the schema that says how those store their columns."""
    tables, frames = dict(schema.tables), {}
    for name in [name for name in tables if name != POPULATION]:
        source = task.table(name).source
        if isinstance(source, Frame) and is_spark(source.data):
            frames[name] = source.data.select(*columns_in_use(schema, task, name, source.data))
            _check_keys(schema, name, frames[name])
        else:
            tables[name], rows = _as_plain_values(tables[name], conform(schema, task, name))
            frames[name] = session.createDataFrame(rows)
    return replace(schema, tables=tables), frames


def _as_plain_values(table: Table, rows: pa.Table) -> tuple[Table, pa.Table]:
    """Rows that were read here, with their times as microseconds, which no session's time zone can shift."""
    columns = {}
    for name, type_ in table.columns.items():
        if type_.kind == "time":
            rows = rows.set_column(rows.column_names.index(name), name, rows[name].cast(pa.int64()))
        columns[name] = replace(type_, stored=_STORED[rows[name].type], timezone=None, date_format=None)
    return replace(table, columns=columns, time_unit=1), rows


def _check_keys(schema: Schema, name: str, frame: DataFrame) -> None:
    """In SQL, a second row for the key of a to-one join would repeat the population's rows without a word."""
    for on in {join.on for join in schema.joins if join.to_one and join.right == name}:
        names = list(dict.fromkeys(right for _, right in on))
        aliases = [f"key_{position}" for position in range(len(names))]
        keys = frame.select(*map(column, names)).toDF(*aliases).dropna()
        for row in keys.groupBy(*aliases).count().where("count > 1").take(1):
            key = ", ".join(f"{each} = {value}" for each, value in zip(names, row, strict=False))
            fix = "Remove the duplicates, or fit again."
            raise JoinsmithError(f"{name} has several rows with {key}, but had one for each key in training. {fix}")
