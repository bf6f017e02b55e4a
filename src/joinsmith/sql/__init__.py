"""Features as SQL for DuckDB, SQLite, PostgreSQL and Spark."""

from joinsmith.sql.dbt import dbt_files
from joinsmith.sql.dialects import DIALECTS
from joinsmith.sql.statement import expression, query

__all__ = ["DIALECTS", "dbt_files", "expression", "query"]
