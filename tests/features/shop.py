"""A small schema for tests of how features are stored, worded and written as SQL."""

from joinsmith.features.schema import ColumnType, Join, Schema, Table
from joinsmith.features.terms import Column

NUMBER, TEXT, TIME = ColumnType("number", "float"), ColumnType("category", "text"), ColumnType("time", "timestamp")
SHOP = Schema(
    {
        "population": Table({"customer": TEXT, "referrer": TEXT, "time": TIME, "budget": NUMBER}, time="time"),
        "orders": Table({"id": TEXT, "customer": TEXT, "placed": TIME, "amount": NUMBER, "channel": TEXT}, "placed"),
        "lines": Table({"order": TEXT, "quantity": NUMBER}),
        "customers": Table({"id": TEXT, "größe": NUMBER}),
    },
    (
        Join("population", "orders", (("customer", "customer"),)),
        Join("orders", "lines", (("id", "order"),)),
        Join("population", "customers", (("customer", "id"),), to_one=True),
        Join("population", "customers", (("referrer", "id"),), to_one=True),
    ),
    "churned",
)
ORDERS, LINES = (0,), (0, 1)
AMOUNT, CHANNEL, PLACED = (Column(ORDERS, name) for name in ("amount", "channel", "placed"))
