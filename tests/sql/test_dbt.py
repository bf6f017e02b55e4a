"""The dbt files, built by dbt-duckdb."""

import json
import subprocess
from datetime import datetime

import duckdb
import pyarrow as pa
import pytest

from joinsmith.errors import JoinsmithError
from joinsmith.features.terms import Aggregate, Column, Feature, InSet
from joinsmith.features.wording import sentence
from joinsmith.sql import dbt_files
from tests.features.shop import AMOUNT, CHANNEL, ORDERS, SHOP

ODD = "{{ 1 + 1 }} {% x %} {# O'Neil \\"
FEATURES = [
    Feature("odd_amount", Aggregate(ORDERS, "sum", AMOUNT, where=((InSet(CHANNEL, (ODD,)),),)), "rules", 0.6),
    Feature("customer_size", Column((2,), "größe"), "windows", 0.4),
]
RELATIONS = {"orders": 'shop."All Orders"'}
DAYS = [datetime(2024, 3, day) for day in (1, 2, 3)]
TABLES = {
    "population": {"customer": ["a", "b"], "time": DAYS[1:]},
    RELATIONS["orders"]: {"customer": ["a"] * 3, "placed": DAYS, "amount": [1, 2, 4], "channel": [ODD, "web", ODD]},
    "customers": {"id": ["a", "b"], "größe": [1.5, 2.5]},
}


@pytest.mark.dbt
def test_dbt_builds_the_features_and_stops_at_a_repeated_key(tmp_path, dbt):
    (tmp_path / "models").mkdir()
    for name, text in dbt_files(SHOP, FEATURES, "churn features", relations=RELATIONS).items():
        (tmp_path / "models" / name).write_text(text, encoding="utf-8")
    (tmp_path / "dbt_project.yml").write_text("{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}")
    (tmp_path / "profiles.yml").write_text("shop: {target: dev, outputs: {dev: {type: duckdb, path: store.duckdb}}}")
    with duckdb.connect(tmp_path / "store.duckdb") as database:
        database.execute("CREATE SCHEMA shop")
        for name, columns in TABLES.items():
            database.register("given", pa.table(columns))
            database.execute(f"CREATE TABLE {name} AS FROM given")

    def build():
        return subprocess.run([dbt, "build"], cwd=tmp_path, capture_output=True, text=True)

    first = build()
    assert first.returncode == 0, first.stdout
    described = json.loads((tmp_path / "target/manifest.json").read_text())["nodes"]["model.shop.churn_features"]
    assert described["columns"]["odd_amount"]["description"] == sentence(SHOP, FEATURES[0].term)
    with duckdb.connect(tmp_path / "store.duckdb") as database:
        rows = database.sql("SELECT customer, odd_amount, customer_size FROM churn_features ORDER BY 1").fetchall()
        assert rows == [("a", 1, 1.5), ("b", 0, 2.5)]
        database.execute("INSERT INTO customers VALUES ('a', 9)")
    second = build()
    assert second.returncode == 1
    assert "FAIL 1 source_unique" in second.stdout


def test_only_the_tables_that_the_features_read_are_sources():
    files = dbt_files(SHOP, FEATURES[:1], "churn")
    assert "source('churn_tables', 'orders')" in files["churn.sql"]
    assert "customers" not in files["churn.yml"]


def test_a_query_cannot_be_a_source():
    with pytest.raises(JoinsmithError, match="must be the name of a table"):
        dbt_files(SHOP, FEATURES, "churn", relations={"orders": "read_parquet('orders.parquet')"})
