"""What must hold of every feature, on any schema."""

import random

import numpy as np
from hypothesis import given

from joinsmith.engine import Database
from tests import naive
from tests.cases import STARTS, cases, disagreements, examples, random_value, to_arrow


def bits(matrix):
    return np.where(np.isnan(matrix), np.float32("nan"), matrix).view(np.uint32).tolist()


@examples(100)
@given(cases(size=3))
def test_the_engine_agrees_with_its_naive_twin(case):
    expected = naive.evaluate(case.schema, case.tables, case.terms, case.rows)
    assert disagreements(case, Database(case.schema, case.tables).evaluate(case.terms, case.rows), expected) == []


@examples(25)
@given(cases(size=8))
def test_a_row_has_the_same_features_alone_reordered_bound_and_on_two_threads(case):
    database, order = Database(case.schema, case.tables), list(reversed(range(len(case.rows))))
    together = database.evaluate(case.terms, case.rows)
    assert bits(database.evaluate(case.terms, case.rows.take(order), threads=2)) == bits(together[order])
    bound = Database(case.schema, case.tables).bind(case.terms)
    for position in range(3):
        row = case.rows.slice(position, 1)
        assert bits(database.evaluate(case.terms, row)) == bits(bound(row)) == bits(together[[position]])


@examples(60)
@given(cases(size=8).filter(lambda case: case.schema.timed))
def test_deleting_or_changing_what_is_not_yet_visible_changes_no_bit(case):
    rng = random.Random(case.seed)
    # Sums of these are rounded, so they show any change in the order of the additions.
    tables = {name: noisy(rng, case.schema, name, table) for name, table in case.tables.items()}
    before = Database(case.schema, tables).evaluate(case.terms, case.rows)
    for position, row in list(enumerate(naive.records(case.rows)))[:2]:
        moment = naive.Moment(case.schema, tables, row)
        other = {name: another_future(rng, moment, name, table) for name, table in tables.items()}
        after = Database(case.schema, other).evaluate(case.terms, case.rows)
        assert bits(after[position]) == bits(before[position])


def noisy(rng, schema, name, table):
    records, columns = naive.records(table), schema.tables[name].columns
    for record in records:
        for column, value in record.items():
            if columns[column].kind == "number" and value is not None:
                record[column] = value + rng.choice([1e12, -1e12, rng.random(), rng.random()])
    return to_arrow(schema, name, records)


def another_future(rng, moment, name, table):
    """The table with all that a moment cannot see yet deleted, changed or added to."""
    schema, settings = moment.schema, moment.schema.tables[name]
    joins = [join for join in schema.joins if join.right == name]
    keys = {right for join in joins if join.to_one for _, right in join.on}
    # The first time that no join to this table can see. A row with no prediction time sees no time at all.
    soon = (moment.now or 0) + 1
    unseen = soon - min(join.horizon for join in joins)
    changed = []
    for record in naive.records(table):
        time = record[settings.time] if settings.time else None
        if settings.time and (time is None or moment.now is None or time >= unseen):
            for _ in range(rng.choice([0, 1] if keys else [0, 1, 3])):
                fresh = {column: random_value(rng, schema, name, column, STARTS[0]) for column in record}
                late = {settings.time: unseen + rng.choice([0, 1, 10**12])}
                changed.append(fresh | {key: record[key] for key in keys} | late)
            continue
        for column, type_ in settings.columns.items():
            if moment.now is not None and moment.hidden(settings, record, column):
                record[column] = soon + rng.choice([0, 10**12]) if type_.kind == "time" else rng.random()
        changed.append(record)
    return to_arrow(schema, name, changed)
