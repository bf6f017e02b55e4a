"""Time and peak memory of learning and computing features, as generated tables grow tenfold.

python benchmarks/scaling.py
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import joinsmith as js

DAY = 86_400
ORDERS_EACH = 10
TASK = {
    "target": "spend",
    "population": {"time": "time", "ignore": ["customer"]},
    "joins": [{"left": "population", "right": "orders", "on": {"customer": "customer"}}],
}


def generated(customers):
    """A population and its task. The target follows the last 37 days' orders by web."""
    random, size = np.random.default_rng(0), customers * ORDERS_EACH
    now, placed = random.integers(300 * DAY, 365 * DAY, customers), random.integers(0, 365 * DAY, size)
    customer, channel = random.integers(customers, size=size), random.integers(4, size=size, dtype=np.int8)
    amount, age = random.gamma(2, 25, size), now[customer] - placed
    spend = np.bincount(customer, amount * ((channel == 0) & (age >= 0) & (age <= 37 * DAY)), customers)
    orders = {
        "customer": customer,
        "placed": placed.astype("datetime64[s]"),
        "amount": amount,
        "items": random.poisson(3, size),
        "channel": pa.array(["web", "app", "shop", "fax"]).take(channel),
        "product": pa.array([f"p{number}" for number in range(1000)]).take(random.integers(1000, size=size)),
    }
    spend += random.normal(0, 20, customers)
    rows = pa.table({"customer": np.arange(customers), "time": now.astype("datetime64[s]"), "spend": spend})
    tables = {"orders": {"source": pa.table(orders), "time": "placed"}}
    return rows, js.Task(**TASK | {"population": TASK["population"] | {"source": rows}, "tables": tables})


def measure(customers, learners="rules,windows,weights"):
    rows, task = generated(customers)
    started = time.perf_counter()
    learner = js.FeatureLearner(task, learners=learners, threads=2)
    learner.fit_transform(rows)
    return {
        "population_rows": customers,
        "joined_rows": customers * ORDERS_EACH,
        "features": len(learner.features_),
        "seconds": round(time.perf_counter() - started, 2),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
    }


def warm_up():
    """Load the compiled kernels, so that the next run is timed without that."""
    measure(500)


def in_a_new_process(customers):
    return json.loads(
        subprocess.run([sys.executable, __file__, str(customers)], check=True, capture_output=True).stdout
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        warm_up()
        print(json.dumps(measure(int(sys.argv[1]))))
    else:
        print(result := json.dumps([in_a_new_process(count) for count in (10_000, 100_000, 1_000_000)], indent=1))
        (Path(__file__).parent / "results" / "scaling.json").write_text(result + "\n")
