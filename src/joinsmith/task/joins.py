"""The joins as a graph that grows from the population."""

from collections.abc import Callable, Mapping, Sequence

from joinsmith.errors import JoinsmithError, suggest
from joinsmith.task.sections import JoinSettings, Labels, TableSettings

POPULATION = "population"
MAX_DEPTH = 8
MAX_PATHS = 500


def check_joins(
    tables: Mapping[str, TableSettings], joins: Sequence[JoinSettings], fail: Callable[[object, str], JoinsmithError]
) -> None:
    """Refuse unknown tables, cycles, joins that the population does not reach, and graphs past the limits."""
    population = tables[POPULATION]
    for join in joins:
        for name in (join.left, join.right):
            if name not in tables:
                raise fail(join, f'there is no table "{name}". {suggest(name, tables)}')
        if join.right == POPULATION:
            fix = "To read its past rows, add a table with the same source, and join to that."
            raise fail(join, f"a join to the population makes a cycle. {fix}")
        own_source = population.source is not None and tables[join.right].source == population.source
        if own_source and population.time is not None and "horizon" not in join.model_fields_set:
            fix = 'Say how old a row must be before it is known, as in horizon = "1h".'
            raise fail(join, f"{join.right} has the population's own source, so the join needs a horizon. {fix}")

    paths: list[tuple[str, ...]] = [(POPULATION,)]
    for path in paths:
        for join in (join for join in joins if join.left == path[-1]):
            longer = (*path, join.right)
            if join.right in path:
                cycle = " → ".join(longer[path.index(join.right) :])
                raise fail(join, f"the joins make a cycle, {cycle}. Remove one, or list the table under a second name.")
            if len(path) > MAX_DEPTH:
                raise fail(join, f"{' → '.join(longer)} is deeper than the limit of {MAX_DEPTH} joins. Shorten it.")
            if len(paths) > MAX_PATHS:
                raise fail("joins", f"they make more than the limit of {MAX_PATHS} paths. Remove some joins.")
            paths.append(longer)

    reached = {path[-1] for path in paths}
    for join in joins:
        if join.left not in reached:
            fix = "Joins point away from the population: swap left and right, or add the missing join."
            raise fail(join, f"no join leads from the population to {join.left}. {fix}")


def label_joins(labels: Labels, entity: str, joins: Sequence[JoinSettings]) -> tuple[JoinSettings, ...]:
    """The joins of a `[labels]` task. Unless it joins the population itself, that leads to the entities and events."""
    if any(join.left == POPULATION for join in joins):
        return tuple(joins)
    entities = labels.entities.table
    added = [] if labels.entities.column and entities != labels.events else [entities]
    if any(join.left == entities for join in joins):
        added = [entities]
    if labels.events not in (*added, *(join.right for join in joins)):
        added.append(labels.events)
    return (*(JoinSettings(left=POPULATION, right=name, on={entity: entity}) for name in added), *joins)
