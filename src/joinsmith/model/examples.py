"""A task as one flat table of examples, which is what the catalogue measures pipelines on."""

import numpy as np
from numpy.typing import NDArray

from joinsmith.learn import Settings
from joinsmith.model.budget import Budget
from joinsmith.model.counts import thread_count
from joinsmith.model.inputs import Columns
from joinsmith.model.training import read_training
from joinsmith.pipelines.primitives import Kind
from joinsmith.task import Task


def examples(task: Task) -> tuple[str, Kind, Columns, NDArray]:
    """The task's text and kind, the inputs that `fit` would give its pipelines, and the target."""
    training, settings = read_training(task), Settings(threads=thread_count(None))
    features = training.learn(np.arange(len(training.y)), settings, Budget.starting_now(None), 1)
    return training.text, training.target.kind, training.inputs(features, settings.threads).columns, training.y
