"""Generate the tutorial's CSV files: two years of a made-up web shop.

python scripts/make_shop.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

START = pd.Timestamp("2023-01-01")
DAYS = 730
CUSTOMERS = 1_200
SHELVES = ["coffee", "tea", "filters", "grinders", "mugs", "gifts"]


def shop() -> dict[str, pd.DataFrame]:
    """Each customer orders at a pace of their own until they leave. A refund often makes them leave."""
    random = np.random.default_rng(0)
    products = pd.DataFrame({"product_id": np.arange(100, 160), "shelf": np.resize(SHELVES, 60)})
    products["price"] = random.gamma(4, 4, 60).round(2)
    joined = random.uniform(0, DAYS - 60, CUSTOMERS)
    customers = pd.DataFrame(
        {
            "customer_id": np.arange(5_000, 5_000 + CUSTOMERS),
            "signed_up": (START + pd.to_timedelta(joined, "D")).date,
            "country": random.choice(["DE", "FR", "NL", "SE"], CUSTOMERS),
        }
    )
    orders, lines = [], []
    for customer, day in zip(customers.customer_id, joined, strict=True):
        pause = random.lognormal(3.2, 0.7)
        while day < DAYS:
            order, refunded = 100_000 + len(orders), random.random() < 0.08
            placed = (START + pd.Timedelta(days=day)).round("s")
            orders.append((order, customer, placed, random.choice(["web", "app"]), "refund" if refunded else "sale"))
            basket = random.choice(60, random.integers(1, 4), replace=False)
            lines += [(order, products.product_id[item], random.integers(1, 4)) for item in basket]
            if random.random() < (0.5 if refunded else 0.02):
                break
            day += random.gamma(3, pause / 3)
    return {
        "customers": customers,
        "orders": pd.DataFrame(orders, columns=["order_id", "customer_id", "placed", "channel", "kind"]),
        "order_lines": pd.DataFrame(lines, columns=["order_id", "product_id", "quantity"]),
        "products": products,
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in shop().items():
        table.to_csv(folder / f"{name}.csv", index=False)
