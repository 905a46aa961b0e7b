"""Models as users hold them, turned into one unit vector and back."""

import hashlib
import math
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vfefl.errors import InputError, RoundSkipped, list_of
from vfefl.parallel import pieces
from vfefl.updates.encoding import ENTRIES_AT_ONCE

type Tensors = Any
"""An array or torch tensor, a mapping of names to them, or a list of them."""

type ServerOwned = Collection[str] | Callable[[str], bool] | None
type Arrays = dict[str, NDArray[Any]]

type _Extent = Annotated[int, msgspec.Meta(ge=0)]
type _Shape = Annotated[tuple[_Extent, ...], msgspec.Meta(max_length=64)]

STATISTICS = ("running_mean", "running_var", "moving_mean", "moving_variance")
_ONLY_TENSOR = "update"


class UnusableTensors(InputError):
    """The text names a tensor but none of its values, so a client may send it to the server."""


class Layout(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """The tensors that clients send, in order, and those that they leave to the server."""

    shapes: dict[str, _Shape]
    server_owned: tuple[str, ...]

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes.values()))


@dataclass(frozen=True, repr=False)
class Direction:
    """The vector `unit * length * peak`, in factors that cannot overflow or underflow."""

    unit: NDArray[Any]
    length: float
    peak: np.floating[Any]


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_tensor_list(value: object) -> bool:
    return isinstance(value, list | tuple) and any(
        hasattr(item, "shape") and not isinstance(item, np.generic) for item in value
    )


def _named(tensors: Tensors) -> dict[Any, Any]:
    if isinstance(tensors, Mapping):
        return dict(tensors)
    if _is_tensor_list(tensors):
        return {str(position): tensor for position, tensor in enumerate(tensors)}
    return {_ONLY_TENSOR: tensors}


def _as_array(name: object, value: Any) -> NDArray[Any]:
    if not isinstance(name, str):
        raise UnusableTensors(f"tensor names must be strings, not {type(name).__name__}")
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise UnusableTensors(f"tensor {name!r} has masked entries")
    try:
        if _is_torch(value):
            value = value.detach().cpu().to_dense()
            if value.is_floating_point() and value.element_size() < 4:
                value = value.float()  # NumPy has no bfloat16 or float8
            array = np.asarray(value.numpy(force=True))
        elif isinstance(value, list | tuple):
            array = np.asarray(value).astype(np.float64, casting="same_kind")
        else:
            array = np.asarray(value)
    except TypeError, ValueError, RuntimeError:
        raise UnusableTensors(f"tensor {name!r} is not an array of real numbers") from None
    if not np.can_cast(array.dtype, np.longdouble) and not np.can_cast(array.dtype, np.float64):
        raise UnusableTensors(f"tensor {name!r} is not an array of real numbers")
    return array


def as_arrays(tensors: Tensors) -> Arrays:
    """Name every tensor and view it as a NumPy array."""
    # msgspec cannot encode subclasses of str, such as NumPy's.
    return {str(name): _as_array(name, value) for name, value in _named(tensors).items()}


def outlines(tensors: Tensors) -> Arrays:
    """Enough for `layout_of`, without the copies that converting a huge torch model would make."""

    def outline(tensor: Any) -> Any:
        if not _is_torch(tensor) or tensor.is_nested:
            return tensor
        return np.broadcast_to(0.0 if tensor.is_floating_point() else 0, tensor.shape)

    return as_arrays({name: outline(tensor) for name, tensor in _named(tensors).items()})


def check_server_owned(server_owned: ServerOwned) -> ServerOwned:
    """The same choice in a form that lasts: an iterator would be used up by the first round."""
    if server_owned is None or callable(server_owned):
        return server_owned
    names = [server_owned] if isinstance(server_owned, str) else server_owned
    return frozenset(map(str, list_of("server_owned", names)))


def _server_owned_names(names: list[str], server_owned: ServerOwned) -> set[str]:
    if callable(server_owned):
        return set(filter(server_owned, names))
    if server_owned is None:
        if names and all(name.isdigit() for name in names):
            raise InputError(
                "the tensors have positions, not names, so BatchNorm statistics cannot be "
                "recognised: list their positions in server_owned, or pass server_owned=()"
            )
        return {name for name in names if name.endswith(STATISTICS)}
    listed = set(server_owned)
    if unknown := listed.difference(names):
        raise InputError(f"server_owned names {min(unknown)!r}, which the model does not have")
    return listed


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "u" or np.can_cast(dtype, np.int64)  # bool and 4-bit types too


def layout_of(arrays: Arrays, server_owned: ServerOwned = None) -> Layout:
    owned = _server_owned_names(list(arrays), check_server_owned(server_owned))
    owned.update(name for name, array in arrays.items() if _is_integer(array.dtype))
    shapes = {name: array.shape for name, array in arrays.items() if name not in owned}
    layout = Layout(shapes, tuple(sorted(owned)))
    if not layout.parameters:
        raise InputError("the baseline has no floating-point parameter for clients to update")
    return layout


def _slices(layout: Layout) -> dict[str, slice]:
    slices, start = {}, 0
    for name, shape in layout.shapes.items():
        slices[name] = slice(start, start + math.prod(shape))
        start = slices[name].stop
    return slices


@np.errstate(all="ignore")  # whatever the caller has set: the checks here name the tensor
def direction_of(arrays: Arrays, layout: Layout) -> Direction:
    """Flatten and normalise. Raises UnusableTensors for a wrong, zero or non-finite update."""
    if extra := arrays.keys() - layout.shapes.keys() - set(layout.server_owned):
        raise UnusableTensors(f"tensor {min(extra)!r} is not in the model")
    peak: np.floating[Any] = np.float64(0)
    for name, shape in layout.shapes.items():
        if name not in arrays:
            raise UnusableTensors(f"tensor {name!r} is missing")
        array = arrays[name]
        if array.shape != shape:
            raise UnusableTensors(f"tensor {name!r} has shape {array.shape}, not {shape}")
        if array.size:
            wide = np.longdouble if array.itemsize > 8 else np.float64
            ends = wide(array.min()), wide(array.max())
            if not np.isfinite(ends).all():
                raise UnusableTensors(f"tensor {name!r} holds a NaN or an infinity")
            peak = max(peak, -ends[0], ends[1])
    if not peak:
        raise UnusableTensors("the update is zero")
    unit = np.empty(layout.parameters)
    for name, place in _slices(layout).items():
        np.divide(arrays[name], peak, out=unit[place].reshape(layout.shapes[name]))
    length = math.sqrt(np.einsum("i,i", unit, unit))
    unit /= length
    return Direction(unit, length, peak)


def _copy(name: str, tensor: Any) -> Any:
    if _is_torch(tensor):
        return tensor.detach().clone()
    return _as_array(name, tensor).copy()


def _stretched(name: str, template: Any, direction: Direction, place: slice) -> Any:
    """This part of the vector, as a tensor like `template`."""
    entries, largest = direction.unit[place], math.inf
    if _is_torch(template):
        torch = sys.modules["torch"]
        flat = torch.empty(len(entries), dtype=template.dtype, device=template.device)
        largest = torch.finfo(template.dtype).max  # its float8 saturates, with no infinity
    else:
        template = _as_array(name, template)
        flat = np.empty(len(entries), dtype=template.dtype)
    for part in pieces(len(entries), ENTRIES_AT_ONCE):
        values = entries[part] * direction.length * direction.peak
        flat[part] = torch.from_numpy(values.astype(np.float64)) if _is_torch(flat) else values
        if abs(values).max() > largest or not np.isfinite(_as_array(name, flat[part])).all():
            raise RoundSkipped(f"the step overflows the dtype of tensor {name!r}")
    return flat.reshape(template.shape)


@np.errstate(all="ignore")
def restore(direction: Direction, layout: Layout, baseline: Tensors) -> Tensors:
    """The vector in the baseline's structure and dtypes, with the baseline's server-owned part."""
    slices, restored = _slices(layout), {}
    for name, template in _named(baseline).items():
        if name in slices:
            restored[name] = _stretched(name, template, direction, slices[name])
        else:
            restored[name] = _copy(name, template)
    if isinstance(baseline, Mapping):
        return restored
    if _is_tensor_list(baseline):
        return (list if isinstance(baseline, list) else tuple)(restored.values())
    return restored[_ONLY_TENSOR]


def model_digest(model: Tensors | None) -> bytes:
    """A hash of the names, shapes and values, whatever their order, dtype and memory layout."""
    digest = hashlib.sha256()
    for name, array in sorted(({} if model is None else as_arrays(model)).items()):
        digest.update(msgspec.msgpack.encode((name, array.shape)))
        digest.update(np.ascontiguousarray(array, dtype="<f8").reshape(-1).data)
    return digest.digest()
