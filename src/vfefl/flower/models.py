"""Flower exchanges whole models, and the protocol their differences."""

from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord
from numpy.typing import NDArray

from vfefl.errors import InputError, RoundSkipped
from vfefl.updates.tensors import Arrays, Layout, Tensors, as_arrays


def arrays_of(model: ArrayRecord | Tensors) -> Arrays:
    if isinstance(model, ArrayRecord):
        model = {name: array.numpy() for name, array in model.items()}
    return as_arrays(model)


def record_of(model: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(np.asarray(array)) for name, array in model.items()})


def difference(trained: Arrays, model: Arrays) -> Arrays:
    """What training changed. A tensor that does not fit is left for the protocol to name."""
    update = dict(trained)
    for name, before in model.items():
        if before.dtype.kind == "f" and name in trained and trained[name].shape == before.shape:
            dtype = np.result_type(before, trained[name], np.float32)
            with np.errstate(over="ignore", invalid="ignore"):
                update[name] = np.asarray(np.subtract(trained[name], before, dtype=dtype))
    return update


def matching(returned: Any, model: Arrays, source: str) -> Arrays:
    """What a callback returned, in the model's order and dtypes."""
    if returned is None:
        raise InputError(f"{source} must return a model, and returned None")
    arrays = arrays_of(returned)
    if odd := arrays.keys() ^ model.keys():
        raise InputError(f"tensor {min(odd)!r} is in only one of the model and {source}")
    for name, array in model.items():
        if arrays[name].shape != array.shape:
            raise InputError(
                f"tensor {name!r} has shape {arrays[name].shape} in {source}, "
                f"and {array.shape} in the model"
            )
    return {name: _cast(arrays[name], array) for name, array in model.items()}


def stepped(model: Arrays, update: Arrays, layout: Layout, owned: Arrays) -> Arrays:
    """The model plus the update, with the server's own tensors taken from `owned`."""
    with np.errstate(over="ignore"):
        moved = {name: _cast(model[name] + update[name], model[name]) for name in layout.shapes}
    return with_server_owned(moved, layout, owned)


def with_server_owned(model: Arrays, layout: Layout, owned: Arrays) -> Arrays:
    merged = {name: (model if name in layout.shapes else owned)[name] for name in owned}
    for name, array in merged.items():
        # The server's own tensors may hold infinities on purpose, as attention masks do.
        usable = np.isfinite(array) if name in layout.shapes else ~np.isnan(array)
        if not usable.all():
            raise RoundSkipped(f"tensor {name!r} of the new model is not finite")
    return merged


def _cast(array: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.asarray(array, dtype=like.dtype)
