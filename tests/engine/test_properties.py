"""What must hold of every feature, on any schema."""

import random
from dataclasses import replace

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
    records = {name: naive.records(table) for name, table in tables.items()}
    for position, row in list(enumerate(naive.records(case.rows)))[:2]:
        other = another_future(rng, naive.Moment(case.schema, records, row))
        after = Database(case.schema, other).evaluate(case.terms, case.rows)
        assert bits(after[position]) == bits(before[position])


def noisy(rng, schema, name, table):
    records, columns = naive.records(table), schema.tables[name].columns
    for record in records:
        for column, value in record.items():
            if columns[column].kind == "number" and value is not None:
                record[column] = value + rng.choice([1e12, -1e12, rng.random(), rng.random()])
    return to_arrow(schema, name, records)


def another_future(rng, moment):
    """The tables with all that a moment cannot see yet deleted, changed or added to."""
    schema = moment.schema
    # Rows that have expired were visible once, so the guarantee is not about them.
    joins = tuple(replace(join, memory=None) for join in schema.joins)
    lasting = {name: replace(table, until=None) for name, table in schema.tables.items()}
    ever = naive.Moment(replace(schema, tables=lasting, joins=joins), moment.tables, moment.origin)
    seen = {id(match[path]) for path in schema.paths() for match in ever.matches(path, {(): moment.origin})}
    return {
        name: to_arrow(schema, name, [new for row in rows for new in altered(rng, moment, name, row, id(row) in seen)])
        for name, rows in moment.tables.items()
    }


def altered(rng, moment, name, row, seen):
    """The rows that take one row's place."""
    schema, table = moment.schema, moment.schema.tables[name]
    joins = [join for join in schema.joins if join.right == name]
    soon = (moment.now or 0) + 1
    if seen:
        hidden = [column for column in row if moment.now is not None and moment.hidden(table, row, column)]
        dates = [column for column in hidden if table.columns[column].kind == "time"]
        values = {
            column: rng.choice([None, soon, soon + 10**12] if column in dates else [None, 0.5]) for column in hidden
        }
        return [row | values]
    unique = {right for join in joins if join.to_one for _, right in join.on}
    # The first time that no join to this table can see. A row with no prediction time sees no time at all.
    unseen = soon - min(join.horizon for join in joins)
    if table.time and (row[table.time] is None or moment.now is None or row[table.time] >= unseen):
        kept = {key: row[key] for key in unique} | {table.time: unseen + rng.choice([0, 1, 10**12])}
    else:  # It hangs below a row that is not visible, or below none, and stays there.
        kept = {key: row[key] for key in [*(right for join in joins for _, right in join.on), table.time] if key}
    return [
        {column: random_value(rng, schema, name, column, STARTS[0]) for column in row} | kept
        for _ in range(rng.choice([0, 1] if unique else [0, 1, 3]))
    ]
