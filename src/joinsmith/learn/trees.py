"""A small gradient booster for steering the search.

It differs from LightGBM in what the search needs: columns are binned once and can be added between rounds, and each
split is also scored on held-out rows. That gain is near zero for a column that only fits noise or the era.
"""

from typing import NamedTuple

import numpy as np

from joinsmith.engine.threads import Array, kernel, step

BINS = 64
"""Bin 0 is null."""
_BLOCK = 512
_RIDGE = 5.0
_LEAST_ROWS = 10.0


class Problem(NamedTuple):
    bins: Array
    """One row for each column."""
    target: Array
    held_out: Array
    logistic: bool
    clip: float
    """Residuals count for at most this much, as in Huber's loss."""
    rate: float


class Tree(NamedTuple):
    """Node n has the children 2n and 2n + 1. A row goes left if its bin is at most `cut`, or by `null_left`."""

    column: Array
    cut: Array
    null_left: Array
    span: Array
    """Where each node's rows are in the sample."""
    sums: Array
    """(Σg, Σh) of each node: over the sample, then over the held-out rows."""
    histograms: Array


@kernel
def _bin(values: Array, edges: Array, null: int, out: Array) -> None:
    """Bisect a block of values one level at a time. One value's steps would wait on each other, and mispredict."""
    for start in range(0, len(values), _BLOCK):
        block, low, size = values[start : start + _BLOCK], out[start : start + _BLOCK], len(edges)
        for i in range(len(block)):
            low[i] = 0
        while size > 0:
            upper, stride = edges[size >> 1 :], size - (size >> 1)
            for i in range(len(block)):
                low[i] += stride & -np.int64(upper[np.uint64(low[i])] < block[i])
            size >>= 1
        for i in range(len(block)):
            low[i] = low[i] if block[i] == block[i] else null


def digitise(values: Array, edges: Array | list[float]) -> Array:
    """How many edges lie below each value, or -1 for null."""
    out = np.empty(len(values), np.int32)
    _bin(np.asarray(values, np.float64), np.asarray(edges, np.float64), -1, out)
    return out


def quantile_bins(values: Array) -> Array:
    seen = np.sort(values[:: len(values) // 2048 + 1])
    seen = seen[: np.searchsorted(seen, np.nan)]
    edges = np.unique(seen[np.arange(BINS - 2) * len(seen) // (BINS - 2)]) if len(seen) else seen
    return (digitise(values, edges) + 1).astype(np.uint8)


@step
def _gradient(problem: Problem, margin: float, row: int) -> tuple[float, float]:
    if problem.logistic:
        chance = 1 / (1 + np.exp(-margin))
        return problem.target[row] - chance, max(chance * (1 - chance), 1e-4)
    return min(max(problem.target[row] - margin, -problem.clip), problem.clip), 1.0


@step
def _add(histogram: Array, bin_: int, g: float, h: float) -> None:
    at = np.uint64(bin_) * np.uint64(2)
    histogram[at] += g
    histogram[at + np.uint64(1)] += h


@step
def _tally(problem: Problem, tree: Tree, node: int, columns: Array, rows: Array, gradients: Array) -> None:
    """Four columns at a time, which share each row's reads and do not wait on each other's sums."""
    start, stop, histograms = np.uint64(tree.span[node, 0]), np.uint64(tree.span[node, 1]), tree.histograms[node]
    for slot in range(len(columns)):
        for cell in range(2 * BINS):
            histograms[slot, cell] = 0
    rest = len(columns) % 4
    for slot in range(rest):
        bins = problem.bins[columns[slot]]
        for i in range(start, stop):
            _add(histograms[slot], bins[np.uint64(rows[i])], gradients[i, 0], gradients[i, 1])
    for slot in range(rest, len(columns), 4):
        first, second = problem.bins[columns[slot]], problem.bins[columns[slot + 1]]
        third, fourth = problem.bins[columns[slot + 2]], problem.bins[columns[slot + 3]]
        for i in range(start, stop):
            row, g, h = np.uint64(rows[i]), gradients[i, 0], gradients[i, 1]
            for offset, at in enumerate((first[row], second[row], third[row], fourth[row])):
                _add(histograms[slot + offset], at, g, h)


@step
def _choose(tree: Tree, node: int, columns: Array, least: float, ridge: float) -> None:
    total_g, total_h = tree.sums[node, 0], tree.sums[node, 1]
    best = total_g**2 / (total_h + ridge) * (1 + 1e-9) + 1e-12
    for slot in range(len(columns)):
        histogram = tree.histograms[node, slot]
        for null_left in range(2 if histogram[1] > 1e-9 else 1):
            g, h = histogram[0] * null_left, histogram[1] * null_left
            for cut in range(1, BINS):
                g, h = g + histogram[2 * cut], h + histogram[2 * cut + 1]
                left, right = h + ridge, total_h - h + ridge
                score = g * g * right + (total_g - g) ** 2 * left
                if score > best * left * right and min(h, total_h - h) >= least:
                    best = score / (left * right)
                    tree.column[node], tree.cut[node], tree.null_left[node] = columns[slot], cut, null_left


@step
def _split(problem: Problem, tree: Tree, node: int) -> tuple:
    """A node's column of bins, its cut as a byte, and whether null goes right."""
    return problem.bins[tree.column[node]], np.uint8(tree.cut[node]), tree.null_left[node] == 0


@step
def _goes_right(split: tuple, row: int) -> bool:
    bins, cut, null_right = split
    return (bins[row] > cut) | ((bins[row] == 0) & null_right)


@step
def _partition(problem: Problem, tree: Tree, node: int, rows: Array, gradients: Array) -> None:
    (start, stop), split = tree.span[node], _split(problem, tree, node)
    middle, left_g, left_h = start, 0.0, 0.0
    for i in range(start, stop):
        row, g, h = rows[i], gradients[i, 0], gradients[i, 1]
        left = not _goes_right(split, row)
        rows[i], gradients[i, 0], gradients[i, 1] = rows[middle], gradients[middle, 0], gradients[middle, 1]
        rows[middle], gradients[middle, 0], gradients[middle, 1] = row, g, h
        middle, left_g, left_h = middle + left, left_g + g * left, left_h + h * left
    tree.span[2 * node, 0], tree.span[2 * node, 1] = start, middle
    tree.span[2 * node + 1, 0], tree.span[2 * node + 1, 1] = middle, stop
    tree.sums[2 * node, 0], tree.sums[2 * node, 1] = left_g, left_h
    tree.sums[2 * node + 1, 0], tree.sums[2 * node + 1, 1] = tree.sums[node, 0] - left_g, tree.sums[node, 1] - left_h


@kernel
def _grow(problem: Problem, tree: Tree, margins: Array, columns: Array, rows: Array, gradients: Array) -> float:
    """Grow a tree on some rows and columns. Only the smaller child of a split is tallied. Returns the ridge."""
    for node in range(len(tree.column)):
        tree.column[node], tree.span[node, 0], tree.span[node, 1] = -1, 0, 0
        for part in range(4):
            tree.sums[node, part] = 0
    for i in range(len(rows)):
        gradients[i, 0], gradients[i, 1] = _gradient(problem, margins[rows[i]], rows[i])
        tree.sums[1, 0] += gradients[i, 0]
        tree.sums[1, 1] += gradients[i, 1]
    tree.span[1, 1], typical = len(rows), tree.sums[1, 1] / len(rows)
    for node in range(1, len(tree.histograms)):
        if node > 1 and tree.column[node >> 1] < 0:
            continue
        if node == 1 or node & 1 == 0:
            small = node + (node > 1 and tree.sums[node + 1, 1] < tree.sums[node, 1])
            _tally(problem, tree, small, columns, rows, gradients)
            for slot in range(len(columns) if node > 1 else 0):
                whole, part, rest = tree.histograms[node >> 1, slot], tree.histograms[small, slot], small ^ 1
                for at in range(2 * BINS):
                    tree.histograms[rest, slot, at] = whole[at] - part[at]
        _choose(tree, node, columns, min(_LEAST_ROWS, len(rows) / 5) * typical, _RIDGE * typical)
        if tree.column[node] >= 0:
            _partition(problem, tree, node, rows, gradients)
    return _RIDGE * typical


@step
def _descend(problem: Problem, tree: Tree, leaves: Array) -> None:
    """Each row's leaf. One vectorised pass over the bytes for each split is quicker than one walk for each row."""
    for row in range(len(leaves)):
        leaves[row] = 1
    for node in range(1, len(tree.histograms)):
        if tree.column[node] >= 0:
            split, here, left = _split(problem, tree, node), np.uint8(node), np.uint8(2 * node)
            for row in range(len(leaves)):
                right = _goes_right(split, row)
                leaves[row] = np.uint8(left + right) if leaves[row] == here else leaves[row]


@kernel
def _apply(problem: Problem, tree: Tree, ridge: float, margins: Array, leaves: Array, gains: Array) -> None:
    """Add a tree to every row's margin, and each split's gain to its column: on the sample, and on held-out rows."""
    sums = tree.sums
    _descend(problem, tree, leaves)
    for row in range(len(margins)):
        node = leaves[row]
        if problem.held_out[row]:
            g, h = _gradient(problem, margins[row], row)
            sums[node, 2] += g
            sums[node, 3] += h
        margins[row] += problem.rate * sums[node, 0] / (sums[node, 1] + ridge)
    for node in range(len(tree.histograms) - 1, 0, -1):
        if tree.column[node] >= 0:
            for part in range(2, 4):
                sums[node, part] = sums[2 * node, part] + sums[2 * node + 1, part]
            for member, sign in ((2 * node, 1), (2 * node + 1, 1), (node, -1)):
                move = problem.rate * sums[member, 0] / (sums[member, 1] + ridge)
                for side in range(2):
                    saved = move * (sums[member, 2 * side] - move * sums[member, 2 * side + 1] / 2)
                    gains[side, tree.column[node]] += sign * saved


def boost(problem: Problem, margins: Array, samples: list[tuple[Array, Array]], depth: int) -> Array:
    """Add to `margins` one tree for each sample of (columns, rows). Returns the columns' two kinds of gain."""
    nodes, (columns, rows) = 2 << depth, samples[0]
    column, cut, null_left = np.empty((3, nodes), np.int64)
    histograms = np.empty((nodes // 2, len(columns), 2 * BINS))
    tree = Tree(column, cut, null_left, np.empty((nodes, 2), np.int64), np.empty((nodes, 4)), histograms)
    gradients, gains = np.empty((len(rows), 2)), np.zeros((2, len(problem.bins)))
    leaves = np.empty(len(margins), np.uint8)
    for columns, rows in samples:
        _apply(problem, tree, _grow(problem, tree, margins, columns, rows.copy(), gradients), margins, leaves, gains)
    return gains
