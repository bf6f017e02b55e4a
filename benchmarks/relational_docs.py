"""The tables and the plot of docs/benchmarks.md, from the results of relational.py."""

import re
from statistics import geometric_mean, median

FIT, LEARN = "joinsmith fit", "joinsmith learn"
NO_MEMORY = "joinsmith fit, no memory"
THREAD_ROUNDS = [
    [f"{LEARN}, {way}, round {number}" for way in ("one thread", "two threads", "two processes")]
    for number in (1, 2, 3)
]
WINDOWS, GETML, FEATURETOOLS = "windows", "getml fastprop", "featuretools"
ABLATIONS = ("rules", "windows", "windows,weights")
TIMED_FROM = 4
"""Times are compared on the tasks where getML needs at least this many seconds."""


def only(learners):
    return f"{LEARN}, {learners}"


class Results:
    def __init__(self, rows):
        self.rows, self.tasks = rows, sorted({task for task, _ in rows})
        self.timed = [task for task in self.tasks if self.seconds(task, GETML) >= TIMED_FROM]

    def error(self, task, system, field="score"):
        row = self.rows[task, system]
        return 1 - row[field] if row["metric"] in ("auc", "accuracy") else row[field]

    def ratio(self, task, system, field="score"):
        return self.error(task, system, field) / min(self.error(task, WINDOWS), self.error(task, GETML))

    def seconds(self, task, system):
        row = self.rows[task, system]
        return row.get("feature_seconds", row.get("stopped_after"))

    def score(self, task, system, field="score"):
        value = self.rows[task, system][field]
        return f"{value:.4f}" if value <= 1 else f"{value:.2f}"


def clipped_mean(ratios):
    return geometric_mean(min(max(ratio, 0.5), 2) for ratio in ratios)


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def accuracy(results):
    def row(task):
        ratio, scores = results.ratio(task, FIT), [results.score(task, system) for system in (WINDOWS, GETML, FIT)]
        return [task, results.rows[task, FIT]["metric"], *scores, f"{ratio:.3f}" + (" **lost**" if ratio >= 1 else "")]

    ratios = [results.ratio(task, FIT) for task in results.tasks]
    header = ["Task", "Metric", "Windows", "getML", "joinsmith", "Error ÷ the better rival's"]
    summary = f"joinsmith wins {sum(ratio < 1 for ratio in ratios)} of {len(ratios)} tasks."
    return f"{table(header, map(row, results.tasks))}\n\n{summary} The mean ratio is {clipped_mean(ratios):.3f}."


def learners(results):
    def row(name, system):
        ratios = [results.ratio(task, system) for task in results.tasks]
        time = geometric_mean(results.seconds(task, system) / results.seconds(task, GETML) for task in results.timed)
        return [name, sum(ratio < 1 for ratio in ratios), f"{clipped_mean(ratios):.3f}", f"{time:.2f}"]

    rows = [*(row(f"`{names}`", only(names)) for names in ABLATIONS), row("all three, the default", LEARN)]
    return table(["`--learners`", "Tasks won", "Mean error ratio", "Time ÷ getML's"], rows)


def speed(results):
    def cell(task, system):
        if (task, system) not in results.rows:
            return ""
        return (
            "over " if "stopped_after" in results.rows[task, system] else ""
        ) + f"{results.seconds(task, system):.1f}"

    systems = (WINDOWS, GETML, FEATURETOOLS, LEARN, only("windows"))
    header = ["Task", "Windows", "getML", "featuretools", "joinsmith", "`--learners windows`"]
    return table(header, ([task, *(cell(task, system) for system in systems)] for task in results.tasks))


def threads(results):
    def row(task):
        rounds = [[results.seconds(task, system) for system in systems] for systems in THREAD_ROUNDS]
        one, two, both = map(median, zip(*rounds, strict=True))
        gains = [alone / threaded for alone, threaded, _ in rounds]
        spread = f"{min(gains):.2f} to {max(gains):.2f}"
        return [task, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}", spread, f"{2 * one / both:.2f}"]

    header = ["Task", "One thread, s", "Two threads, s", "Gain", "By round", "Gain of two processes"]
    return table(header, (row(task) for task in results.tasks if (task, THREAD_ROUNDS[0][0]) in results.rows))


def whole_job(results):
    def row(task, system):
        found = results.rows[task, system]
        one = results.score(task, system, "lightgbm_score") if system == FIT else ""
        name = task + (", no `memory`" if system == NO_MEMORY else "")
        costs = [found[field] for field in ("fit_seconds", "predict_seconds", "peak_gb")]
        return [name, results.score(task, system, "predict_score"), one, *costs]

    rows = [row(*key) for key in sorted(results.rows) if key[1] in (FIT, NO_MEMORY)]
    gains = [results.error(t, FIT, "predict_score") / results.error(t, FIT, "lightgbm_score") for t in results.tasks]
    header = ["Task", "`predict`", "One LightGBM", "`fit`, s", "`predict`, s", "Peak, GB"]
    return (
        f"{table(header, rows)}\n\nThe chosen pipelines beat one LightGBM on {sum(gain < 1 for gain in gains)} tasks,"
        f" and their mean error ratio to it is {clipped_mean(gains):.3f}."
    )


def plot(results, path):
    from matplotlib.figure import Figure

    tasks = sorted(results.tasks, key=lambda task: -results.ratio(task, FIT))
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    errors, times = figure.subplots(1, 2, sharey=True)
    ratios = [results.ratio(task, FIT) for task in tasks]
    errors.barh(
        tasks, [ratio - 1 for ratio in ratios], left=1, color=["#1f6fb2" if r < 1 else "#c8553d" for r in ratios]
    )
    errors.axvline(1, color="black", linewidth=0.8)
    errors.set_xlabel("joinsmith's test error ÷ the better rival's (lower is better)")
    styles = [
        (WINDOWS, "windows", "s", "#999999"),
        (GETML, "getML", "^", "#e09f3e"),
        (LEARN, "joinsmith", "o", "#1f6fb2"),
    ]
    for system, label, marker, colour in styles:
        times.scatter([results.seconds(task, system) for task in tasks], tasks, label=label, marker=marker, c=colour)
    times.set(xscale="log", xlabel="Seconds to learn and compute the features")
    times.xaxis.set_major_formatter("{x:g}")
    times.grid(axis="y", alpha=0.3)
    times.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def write(rows, folder):
    """Replace what stands between each pair of markers on the page."""
    results, page = Results(rows), folder / "benchmarks.md"
    parts = {part.__name__: part(results) for part in (accuracy, learners, speed, threads, whole_job)}
    marked = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)
    page.write_text(marked.sub(lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}\n<!-- end -->", page.read_text()))
    plot(results, folder / "benchmarks.png")
