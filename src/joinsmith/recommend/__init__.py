"""Choosing pipelines for a task from its description, by what worked on similar tasks."""

from joinsmith.recommend.ranking import Ranking, recommend
from joinsmith.recommend.shape import Shape

__all__ = ["Ranking", "Shape", "recommend"]
