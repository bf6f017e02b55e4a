"""Encoded columns, match ranges and the evaluation of features."""

from joinsmith.engine.database import Database

__all__ = ["Database"]
