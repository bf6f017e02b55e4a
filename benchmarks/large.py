"""Time and peak memory of `fit` and `predict` on generated Parquet files, with the default settings.

    python benchmarks/large.py [--rows 1000000 10000000 100000000] [--threads N]

The orders are stored by time, so every file holds some of each customer's. A customer has 50 on average, and one row
to predict. The target is a noisy function of the web orders of the last 37 days, and `ceiling_auc` is the score of
that count itself. The largest size needs 1.5 GB of temporary disk space.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

RESULTS = Path(__file__).with_name("results") / "large.json"
DAY, START, FILE_ROWS = 86_400, 1_700_000_000, 1_000_000
TASK = """
description = "A shop's orders. Predict which customers order again."
target = "again"
population = { source = "customers.parquet", time = "time", ignore = ["customer"] }
tables.orders = { source = "orders", time = "placed" }
joins = [{ left = "population", right = "orders", on = { customer = "customer" } }]
"""


def generate(rows, folder):
    """Write the task, and return the AUC of the planted feature."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    from sklearn.metrics import roc_auc_score

    random, customers, files = np.random.default_rng(0), rows // 50, rows // FILE_ROWS
    now = START + random.integers(180, 360, customers) * DAY
    planted = np.zeros(customers)
    (folder / "orders").mkdir()
    for file in range(files):
        buyer = (random.random(FILE_ROWS) ** 1.3 * customers).astype(np.int64)
        placed = START + ((file + np.sort(random.random(FILE_ROWS))) * 360 * DAY / files).astype(np.int64)
        channel, age = random.integers(0, 3, FILE_ROWS), now[buyer] - placed
        planted += np.bincount(buyer, (channel == 0) & (age >= 0) & (age <= 37 * DAY), customers)
        orders = {
            "customer": buyer,
            "placed": placed.astype("datetime64[s]"),
            "channel": pa.array(["web", "app", "shop"]).take(channel),
            "amount": random.gamma(2, 20, FILE_ROWS).round(2),
            "items": random.integers(1, 9, FILE_ROWS),
        }
        pq.write_table(pa.table(orders), folder / "orders" / f"{file:03}.parquet")
    again = planted + random.normal(0, 1, customers) > 2
    population = {"customer": np.arange(customers), "time": now.astype("datetime64[s]"), "again": again}
    pq.write_table(pa.table(population), folder / "customers.parquet")
    (folder / "task.toml").write_text(TASK)
    return roc_auc_score(again, planted)


def score(folder):
    import pyarrow.parquet as pq
    from sklearn.metrics import roc_auc_score

    predictions = pq.read_table(folder / "predictions.parquet")
    assert predictions["customer"].equals(pq.read_table(folder / "customers.parquet")["customer"])
    return roc_auc_score(predictions["again"], predictions["probability"])


def apart(function, *arguments):
    """A command's peak memory includes that of the process that starts it, so this one stays small."""
    with ProcessPoolExecutor(1) as process:
        return round(process.submit(function, *arguments).result(), 4)


def run(folder, *arguments):
    """The cost of one command, and what it printed."""
    started = time.monotonic()
    with subprocess.Popen([sys.executable, "-m", "joinsmith", *arguments], cwd=folder, stdout=subprocess.PIPE) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed.")
    seconds = {"seconds": round(time.monotonic() - started), "cpu_seconds": round(usage.ru_utime + usage.ru_stime)}
    return seconds | {"peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2)}, printed


def measure(rows, threads):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        option = f"--threads={threads}"
        ceiling = apart(generate, rows, folder)
        fit, printed = run(folder, "fit", "task.toml", "-o", "model.joinsmith", "--json", option)
        predict, _ = run(folder, "predict", "model.joinsmith", "customers.parquet", "-o", "predictions.parquet", option)
        summary = json.loads(printed)
        return {
            "rows": rows,
            "threads": threads,
            "fit": fit,
            "predict": predict,
            "features": summary["features"],
            "validation_auc": round(summary["validation_score"], 4),
            "all_rows_auc": apart(score, folder),
            "ceiling_auc": ceiling,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000, 100_000_000])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    results = {result["rows"]: result for result in json.loads(RESULTS.read_text())} if RESULTS.exists() else {}
    for rows in options.rows:
        results[rows] = measure(rows, options.threads)
        print(json.dumps(results[rows]), flush=True)
        RESULTS.write_text(json.dumps([results[size] for size in sorted(results)], indent=1) + "\n")


if __name__ == "__main__":
    main()
