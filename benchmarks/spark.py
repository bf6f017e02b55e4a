"""The driver's memory on Spark, as the data grows tenfold.

    python -m benchmarks.spark [--rows 1000000 10000000]

Each size gets a new driver and two executor processes. A customer has 20 orders, but a tenth of all the orders are one
customer's. Both sizes are small enough to read whole, so the size of `fit`'s sample is lowered to 500,000 cells.
"""

import argparse
import json
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import joinsmith as js
from joinsmith.sources import subsets
from tests.warehouses import start_spark

RESULTS = Path(__file__).with_name("results") / "spark.json"
SAMPLE_CELLS = 500_000


def generate(spark: Any, rows: int, folder: str) -> dict[str, Any]:
    customers, files = rows // 20, max(2, rows // 500_000)
    orders = spark.range(0, rows, 1, files).selectExpr(
        f"IF(id % 10 = 0, 0, PMOD(XXHASH64(id), {customers})) AS customer",
        "TIMESTAMP_SECONDS(1700000000 + PMOD(XXHASH64(id, 1), 200 * 86400)) AS placed",
    )
    orders = orders.selectExpr("*", "customer % 10 + 20 * RAND(0) AS amount", "IF(RAND(1) < 0.3, 'web', 'shop') AS way")
    population = spark.range(0, customers, 1, files).selectExpr(
        "id AS customer",
        "TIMESTAMP_SECONDS(1700000000 + (100 + PMOD(XXHASH64(id), 100)) * 86400) AS time",
        "id % 10 + 4 * RANDN(2) > 5 AS stays",
    )
    tables = {"population": population, "orders": orders}
    for name, frame in tables.items():
        frame.write.parquet(f"{folder}/{name}")
    return {name: spark.read.parquet(f"{folder}/{name}") for name in tables}


def measure(rows: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    subsets.WHOLE_CELLS = subsets.PART_CELLS = SAMPLE_CELLS
    with tempfile.TemporaryDirectory() as folder, start_spark(folder) as spark:
        tables = generate(spark, rows, folder)
        task = js.Task(
            target="stays",
            population={"source": tables["population"], "time": "time", "ignore": ["customer"]},
            tables={"orders": {"source": tables["orders"], "time": "placed"}},
            joins=[{"left": "population", "right": "orders", "on": {"customer": "customer"}}],
        )
        start = time.monotonic()
        model = js.fit(task, pipelines=1, max_features=20, threads=1)
        fitted = time.monotonic()
        model.predict(tables["population"]).write.parquet(f"{folder}/predictions")
        predicted = time.monotonic()
        assert spark.read.parquet(f"{folder}/predictions").count() == rows // 20
        # The young generation fills with garbage whatever the data, so what counts is the peak of the old one.
        pools = spark._jvm.java.lang.management.ManagementFactory.getMemoryPoolMXBeans()
        old = next(pool for pool in pools if "Old" in pool.getName() or "Tenured" in pool.getName())
        usage = spark._jvm.java.lang.Class.forName("java.lang.management.MemoryPoolMXBean").getMethod(
            "getPeakUsage", None
        )
        return {
            "rows": rows,
            "features": len(model.sentences),
            "python_peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
            "jvm_old_peak_mb": usage.invoke(old, None).getUsed() >> 20,
            "fit_seconds": round(fitted - start),
            "predict_seconds": round(predicted - fitted),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    results = []
    for rows in parser.parse_args().rows:
        with ProcessPoolExecutor(1) as process:
            results.append(process.submit(measure, rows).result())
        print(json.dumps(results[-1]), flush=True)
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
