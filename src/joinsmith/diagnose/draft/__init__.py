"""`init`: a commented task file from bare tables."""

from pathlib import Path

from joinsmith.diagnose.draft.finding import find_column, find_table
from joinsmith.diagnose.draft.plan import plan_for_events, plan_for_target
from joinsmith.diagnose.draft.sections import labels_section, sections
from joinsmith.diagnose.draft.tables import Table, look_at

__all__ = ["draft_for_events", "draft_for_target", "look_at"]


def draft_for_target(tables: list[Table], target: str, folder: Path, description: str = "") -> str:
    """The text of a task that predicts TABLE.COLUMN, with paths that start at `folder`."""
    plan = plan_for_target(tables, find_column(tables, target, "--target"))
    return "\n".join(map(str, sections(plan, folder, description)))


def draft_for_events(
    tables: list[Table], events: str, entity: str | None, window: str, folder: Path, description: str = ""
) -> str:
    """The text of a task that predicts whether an entity has an event within the window."""
    table = find_table(tables, events, "--events")
    plan, entities = plan_for_events(tables, table, find_column([table], entity, "--entity") if entity else None)
    labels = labels_section(table, entities, window, guessed=not entity)
    return "\n".join(map(str, sections(plan, folder, description, labels)))
