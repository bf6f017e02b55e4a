"""BERT's forward pass in NumPy, for encoders that are published without an ONNX file."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

_HEADS = 12


def load_bert(path: str) -> Callable[[NDArray], NDArray]:
    """A function from token ids to the last layer's vectors."""
    weights = load_file(path)
    layers = sum(name.endswith("attention.self.query.weight") for name in weights)

    def dense(x: NDArray, name: str) -> NDArray:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normalise(x: NDArray, name: str) -> NDArray:
        standard = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-12)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def attend(x: NDArray, name: str) -> NDArray:
        query, key, value = (
            dense(x, f"{name}.{part}").reshape(len(x), _HEADS, -1).swapaxes(0, 1) for part in ("query", "key", "value")
        )
        logits = query @ key.swapaxes(1, 2) / query.shape[2] ** 0.5
        shares = np.exp(logits - logits.max(axis=2, keepdims=True))
        return (shares / shares.sum(axis=2, keepdims=True) @ value).swapaxes(0, 1).reshape(x.shape)

    def forward(ids: NDArray) -> NDArray:
        word, position, kind = (
            weights[f"embeddings.{t}_embeddings.weight"] for t in ("word", "position", "token_type")
        )
        x = normalise(word[ids] + position[: len(ids)] + kind[0], "embeddings")
        for layer in (f"encoder.layer.{i}" for i in range(layers)):
            mixed = dense(attend(x, f"{layer}.attention.self"), f"{layer}.attention.output.dense")
            x = normalise(x + mixed, f"{layer}.attention.output")
            wide = dense(x, f"{layer}.intermediate.dense")
            gelu = wide / 2 * (1 + np.tanh(0.7978846 * (wide + 0.044715 * wide * wide * wide)))
            x = normalise(x + dense(gelu, f"{layer}.output.dense"), f"{layer}.output")
        return x

    return forward
