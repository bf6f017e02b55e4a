"""Run joinsmith and its peers side by side on relational tasks, and write the tables and the plot of the docs.

    uv run --group benchmarks python benchmarks/relational.py DATA PEERS ENVIRONMENTS

DATA has a folder for each database, with its task files. PEERS has the peers' scripts, and ENVIRONMENTS is where their
`envs.sh` built them. Each result is saved as it comes, so a second call goes on where the first stopped. `--again`
forgets the results of the systems whose names start so.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import relational_docs as docs

HERE = Path(__file__).parent
RESULTS = HERE / "results" / "relational.jsonl"
SECONDS = 900
FEATURETOOLS_SECONDS = 150
LOOPBACK_ONLY = ["unshare", "-n", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"]
"""getML's engine is a local server whose settings name an analytics address."""
BESIDE_A_COPY = ["sh", "-c", '"$@" > /dev/null & "$@" && wait $!', "sh"]
LARGEST = ("nycflights13/arrival_delay", "consumer_expenditures/gift", "complete_journey/spend_28d")
FOR_FEATURETOOLS = ("berka/loan_default", "f1/driver_top3", "occupancy/occupied", "online_retail/repurchase_30d")


def commands(name, task, peers, environments):
    """What to run on a task, by the name of the system."""

    def peer(environment, script):
        return [environments / environment / "bin" / "python", peers / script, task]

    ours = [sys.executable, HERE / "relational_run.py", peers, task]
    found = {
        docs.FIT: [*ours, "fit"],
        docs.LEARN: [*ours, "learn"],
        docs.GETML: [*LOOPBACK_ONLY, *peer("getml", "run_getml.py")],
        docs.WINDOWS: peer("base", "run_windows.py"),
    }
    found |= {docs.only(learners): [*ours, "learn", "--learners", learners] for learners in docs.ABLATIONS}
    if name in FOR_FEATURETOOLS:
        found[docs.FEATURETOOLS] = peer("featuretools", "run_featuretools.py")
    if name in LARGEST:
        one, two = ([*ours, "time", "--threads", count] for count in "12")
        for systems in docs.THREAD_ROUNDS:
            found |= zip(systems, (one, two, [*BESIDE_A_COPY, *one]), strict=True)
    if name == LARGEST[0]:
        found[docs.NO_MEMORY] = [*ours, "fit", "--no-memory"]
    return found


def run(system, command):
    seconds = FEATURETOOLS_SECONDS if system == docs.FEATURETOOLS else SECONDS
    try:
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=seconds).stdout
    except subprocess.TimeoutExpired:
        return {"stopped_after": seconds}
    return json.loads(next(line for line in reversed(output.splitlines()) if line.startswith("{")))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for folder in ("data", "peers", "environments"):
        parser.add_argument(folder, type=lambda text: Path(text).absolute())
    parser.add_argument("--only", nargs="+", default=[""], help="run the systems whose names start so")
    parser.add_argument("--again", nargs="+", default=[])
    options = parser.parse_args()
    saved = [json.loads(line) for line in RESULTS.read_text().splitlines()] if RESULTS.exists() else []
    results = {(row["task"], row["system"]): row for row in saved if not row["system"].startswith(tuple(options.again))}
    for task in sorted(options.data.glob("*/*.toml")):
        name = f"{task.parent.name}/{task.stem}"
        for system, command in commands(name, task, options.peers, options.environments).items():
            if (name, system) not in results and system.startswith(tuple(options.only)):
                results[name, system] = run(system, command) | {"task": name, "system": system}
                print(json.dumps(results[name, system]), flush=True)
                RESULTS.write_text("".join(json.dumps(results[key], sort_keys=True) + "\n" for key in sorted(results)))
    if options.only == [""]:
        docs.write(results, HERE.parent / "docs")


if __name__ == "__main__":
    main()
