"""How long `joinsmith recommend` takes as a whole process, beside importing FLAML's zero-shot models.

    python benchmarks/automl_startup.py FLAML_PYTHON

FLAML_PYTHON is the Python of an environment that has FLAML.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

RUNS = 5
RESULTS = Path(__file__).parent / "results" / "automl_startup.json"


def timed(command):
    """Seconds by the wall's clock and by the processor's."""

    def clocks():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = clocks()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return [end - start for start, end in zip(before, clocks(), strict=True)]


def main(flaml_python):
    commands = {
        "recommend": [sys.executable, "-m", "joinsmith", "recommend", "Predict churn of customers", "--kind", "binary"],
        "import flaml.default": [flaml_python, "-c", "import flaml.default"],
    }
    runs = [[timed(command) for command in commands.values()] for _ in range(RUNS + 1)][1:]  # the first warms caches
    result = {
        name: {clock: round(statistics.median(run[i][j] for run in runs), 2) for j, clock in enumerate(("wall", "cpu"))}
        for i, name in enumerate(commands)
    }
    print(text := json.dumps(result, indent=1))
    RESULTS.write_text(text + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
