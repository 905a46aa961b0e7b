"""The forms in which models arrive. Both modes share this code, so the plaintext one serves."""

from collections import OrderedDict

import ml_dtypes
import numpy as np
import pytest
import torch

from vfefl import InputError, LocalFederation
from vfefl.updates.tensors import as_arrays, model_digest

# The same norm, and exact in every dtype.
BASELINE = np.array([[1.0, 2, -1], [0.5, 4, 2]])
UPDATE = np.array([[2.0, 1, -1], [0.5, 4, 2]])

NUMPY_DTYPES = ["f2", "f4", "f8", "g", ">f2", ">f4", ">f8", ">g"]
NUMPY_DTYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
TORCH_DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
TORCH_DTYPES += [torch.float8_e4m3fn, torch.float8_e5m2]


def aggregate(updates, baseline, **options):
    with LocalFederation(len(updates), plaintext=True, **options) as federation:
        return federation.aggregate(updates, baseline=baseline)


def step(update, baseline, **options):
    return aggregate([update] * 3, baseline, **options).update


def values(tensor):
    (array,) = as_arrays(tensor).values()
    return array.astype(np.float64)


def cast(array, dtype):
    return torch.tensor(array).to(dtype) if dtype in TORCH_DTYPES else array.astype(dtype)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES + TORCH_DTYPES, ids=str)
def test_every_float_dtype_comes_back(dtype):
    baseline, spoilt = cast(BASELINE, dtype), cast(np.where(UPDATE == 4, np.nan, UPDATE), dtype)
    result = aggregate([cast(UPDATE, dtype), UPDATE, UPDATE.astype("f2"), spoilt], baseline)
    assert (type(result.update), result.update.dtype) == (type(baseline), baseline.dtype)
    assert values(result.update) == pytest.approx(UPDATE, abs=1e-4)
    assert result.excluded == {3: "abstained: tensor 'update' holds a NaN or an infinity"}


def read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


class Foreign:
    """A tensor of another framework, such as JAX."""

    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __array__(self, dtype=None, copy=None):
        return self._array


LAYOUTS = {
    "column-major": np.asfortranarray,
    "negative strides": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), offset=1).reshape(a.shape),
    "nested lists": np.ndarray.tolist,
    "masked, with nothing hidden": np.ma.array,
    "foreign": Foreign,
    "torch, transposed": lambda a: torch.tensor(a.T.copy()).T,
    "torch, parameter": lambda a: torch.nn.Parameter(torch.tensor(a)),
    "torch, in a graph": lambda a: torch.tensor(a, requires_grad=True) * 1,
    "torch, sparse": lambda a: torch.tensor(a).to_sparse(),
    "torch, lazily negated": lambda a: torch.tensor(-1j * a).conj().imag,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_layout_does_not_matter(layout):
    update, baseline = LAYOUTS[layout](UPDATE.copy()), LAYOUTS[layout](BASELINE.copy())
    assert values(step(update, BASELINE)) == pytest.approx(UPDATE, abs=1e-4)
    assert values(step(UPDATE, baseline)) == pytest.approx(UPDATE, abs=1e-4)
    assert model_digest(update) == model_digest(UPDATE) != model_digest(BASELINE)
    assert (values(update).tolist(), values(baseline).tolist()) == (
        UPDATE.tolist(),
        BASELINE.tolist(),
    )


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "g", ">g"])
@pytest.mark.parametrize("end", ["smallest_subnormal", "max"])
def test_extreme_magnitudes_neither_overflow_nor_vanish(dtype, end):
    limit = getattr(np.finfo(dtype), end)
    scale = limit / 8 if end == "max" else limit * 2
    update, baseline = ((a.astype(dtype) * scale).astype(dtype) for a in (UPDATE, BASELINE))
    with np.errstate(all="raise"):
        from_extreme, to_extreme = step(update, BASELINE), step(UPDATE, baseline)
    assert from_extreme == pytest.approx(UPDATE, abs=1e-4)
    assert (to_extreme / scale).astype("f8") == pytest.approx(UPDATE, abs=0.01)


@pytest.mark.parametrize(
    ("dtype", "large"),
    [("f2", 6e4), ("f8", 1.7e308), (torch.bfloat16, 3e38), (torch.float8_e4m3fn, 400.0)],
)
def test_a_step_that_its_dtype_cannot_hold_is_skipped(dtype, large):
    result = aggregate([np.eye(4)[0]] * 3, {"update": cast(np.full(4, large), dtype)})
    assert result.update is None
    assert result.reason == "the step overflows the dtype of tensor 'update'"


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_odd_shapes_come_back(convert):
    shapes = {
        "scalar": (),
        "empty": (0,),
        "flat": (3, 0, 2),
        "deep": (1,) * 20,
        "": (7,),
        "é/": (1,),
    }
    baseline = {name: convert(np.full(shape, 2.0)) for name, shape in shapes.items()}
    stepped = step({name: np.ones(shape) for name, shape in reversed(shapes.items())}, baseline)
    assert [(name, tuple(t.shape)) for name, t in stepped.items()] == list(shapes.items())
    assert np.concatenate([values(t).ravel() for t in stepped.values()]) == pytest.approx(2)


def test_a_single_number_is_a_model():
    assert step(0.001, np.float32(3)) == 3


def test_hundreds_of_tensors_are_matched_by_name():
    rng = np.random.default_rng(0)
    baseline = {f"layer{i}.w": rng.normal(size=(i % 5, 3)).astype("f4") for i in range(600)}
    stepped = step(OrderedDict((name, 5 * baseline[name]) for name in sorted(baseline)), baseline)
    assert list(stepped) == list(baseline)
    assert all(np.allclose(stepped[name], baseline[name], atol=1e-4) for name in baseline)


def test_a_torch_model_with_tied_weights_and_batch_norm_loads_the_step():
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 4)
    )
    model[2].weight = model[0].weight
    model(torch.randn(8, 4))
    baseline = model.state_dict()
    stepped = step({name: 3 * tensor for name, tensor in baseline.items()}, baseline)
    torch.testing.assert_close(stepped, dict(baseline), atol=1e-4, rtol=0)
    assert all(stepped[name].data_ptr() != baseline[name].data_ptr() for name in baseline)
    assert torch.equal(stepped["0.weight"], stepped["2.weight"])
    assert model.load_state_dict(stepped) == ([], [])


@pytest.mark.parametrize("container", [list, tuple])
@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, Foreign])
def test_a_list_of_tensors_needs_server_owned(container, convert):
    baseline = container([convert(BASELINE), convert(np.array([0.25]))])
    with pytest.raises(InputError, match="positions, not names"):
        step(baseline, baseline)
    stepped = step([UPDATE, np.array([9.0])], baseline, server_owned=[1])
    assert type(stepped) is container
    assert values(stepped[0]) == pytest.approx(UPDATE, abs=1e-4)
    assert stepped[1] == 0.25


@pytest.mark.parametrize(
    "owned",
    [
        np.array(2**62 + 1),
        np.array([2**64 - 1], "u8"),
        np.array([True, False]),
        np.array([7], ml_dtypes.int4),
        torch.tensor(2**62 + 1),
        torch.tensor([True]),
    ],
    ids=lambda tensor: str(tensor.dtype),
)
def test_integer_tensors_come_from_the_baseline_whatever_clients_hold(owned):
    updates = [{"w": UPDATE}, {"w": UPDATE, "n": np.nan}, {"w": UPDATE, "n": np.zeros(9)}]
    stepped = aggregate(updates, {"w": BASELINE, "n": owned}).update
    assert (stepped["n"].dtype, stepped["n"].tolist()) == (owned.dtype, owned.tolist())
    assert stepped["w"] == pytest.approx(UPDATE, abs=1e-4)


@pytest.mark.parametrize(
    "choice",
    [lambda: "ema", lambda: ["ema"], lambda: iter(["ema"]), lambda: lambda name: name == "ema"],
)
def test_server_owned_holds_in_every_round(choice):
    with LocalFederation(3, plaintext=True, server_owned=choice()) as federation:
        for _ in range(2):
            result = federation.aggregate(
                [{"w": UPDATE, "ema": 100.0}] * 3, baseline={"w": BASELINE, "ema": 0.5}
            )
            assert result.update["ema"] == 0.5
            assert result.update["w"] == pytest.approx(UPDATE, abs=1e-4)


NOT_TENSORS = {
    "text": "weights",
    "digits": ["1", "2"],
    "none": [None, 1.0],
    "ragged": [[1.0], [1.0, 2.0]],
    "huge integer": [10**400, 1],
    "complex": np.ones(2, complex),
    "dates": np.ones(2, "m8[s]"),
    "masked": np.ma.array([1.0, 1e20], mask=[False, True]),
    "nested mapping": {"inner": np.ones(2)},
    "function": len,
    "torch, complex": torch.ones(2, dtype=torch.cfloat),
    "torch, no data": torch.ones(2, device="meta"),
}


@pytest.mark.parametrize("kind", NOT_TENSORS)
def test_what_is_no_real_tensor_is_named(kind):
    good, bad = {"v": np.ones(2), "w": np.ones(2)}, {"v": np.ones(2), "w": NOT_TENSORS[kind]}
    assert aggregate([good] * 3 + [bad], good).excluded[3].startswith("abstained: tensor 'w' ")
    with pytest.raises(InputError, match="tensor 'w' "):
        step(good, bad)


@pytest.mark.parametrize(
    ("baseline", "options", "cause"),
    [
        ({}, {}, "no floating-point parameter"),
        (np.arange(3), {}, "no floating-point parameter"),
        ({0: np.ones(2)}, {}, "names must be strings"),
        ({"w": np.ones(2)}, {"server_owned": ["typo"]}, "server_owned names 'typo'"),
        (torch.nn.Linear(2, 2), {}, "not an array"),
    ],
)
def test_an_unusable_baseline_is_an_error(baseline, options, cause):
    with pytest.raises(InputError, match=cause):
        step(np.ones(2), baseline, **options)


def test_the_model_digest_covers_names_shapes_and_values():
    ones = np.ones(2)
    models = [None, {"a": ones}, {"b": ones}, {"a": ones[None]}, {"a": ones + 2**-52}]
    assert len(set(map(model_digest, models))) == len(models)
    assert model_digest({"a": ones, "b": 1}) == model_digest({"b": 1, "a": torch.ones(2)})
