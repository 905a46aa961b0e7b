import dataclasses
import functools
import gzip
import hashlib
import http.server
import os
import struct
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from vfefl.errors import InputError
from vfefl.lab import Data, Settings, load_data
from vfefl.lab.data import downloads
from vfefl.lab.data.images import IDX_FILES
from vfefl.lab.data.splits import deal

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 3072), dtype=np.uint8)
LABELS = np.arange(6, dtype=np.uint8)


def write_idx(folder, suffix=".gz"):
    for name, array in zip(
        IDX_FILES, [PIXELS[:, :784].reshape(6, 28, 28), LABELS] * 2, strict=True
    ):
        header = struct.pack(f">3xB{array.ndim}I", array.ndim, *array.shape)
        content = b"\0\0\x08" + header[3:] + array.tobytes()
        (folder / f"{name}{suffix}").write_bytes(gzip.compress(content) if suffix else content)


def write_cifar(folder):
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir()
    for name in ("test_batch", *(f"data_batch_{number}" for number in range(1, 6))):
        (batches / f"{name}.bin").write_bytes(np.column_stack([LABELS, PIXELS]).tobytes())
    with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(batches, batches.name)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Points every download at a local server. Gives its folder and the paths requested."""
    served, requests = tmp_path / "served", []
    served.mkdir()
    write_idx(served)
    write_cifar(served)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path / "cache")
        for name, download in downloads.DOWNLOADS.items():
            hashes = {
                file: "md5:" + hashlib.md5((served / file).read_bytes()).hexdigest()
                for file in download.hashes
            }
            url = f"http://127.0.0.1:{server.server_port}/"
            local = dataclasses.replace(download, url=url, hashes=hashes)
            monkeypatch.setitem(downloads.DOWNLOADS, name, local)
        yield served, requests
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "shape"),
    [("mnist", (6, 1, 28, 28)), ("fashion-mnist", (6, 1, 28, 28)), ("cifar10", (30, 3, 32, 32))],
)
def test_a_download_happens_once_and_a_damaged_cache_is_repaired(mirror, name, shape):
    _, requests = mirror
    data = load_data(name)
    assert data.train.inputs.shape == shape
    assert data.test.inputs[1].flatten()[:784].tolist() == PIXELS[1, :784].tolist()
    requests.clear()
    assert load_data(name).fingerprint == data.fingerprint
    assert not requests
    for path in downloads.cache_folder().rglob("*.*"):
        path.write_bytes(b"damaged")
    assert load_data(name).fingerprint == data.fingerprint


def test_a_changed_or_missing_download_is_refused_and_not_kept(mirror):
    served, _ = mirror
    (served / f"{IDX_FILES[0]}.gz").write_bytes(b"something else")
    with pytest.raises(InputError, match="does not match the known hash"):
        load_data("mnist")
    assert not list((downloads.cache_folder() / "mnist").iterdir())
    (served / f"{IDX_FILES[0]}.gz").unlink()
    with pytest.raises(InputError, match=r"404.*\n.*--data-dir"):
        load_data("mnist")


def test_unzipped_files_are_read_and_damaged_ones_named(tmp_path):
    with pytest.raises(InputError, match="no file named train-images"):
        load_data("mnist", data_dir=tmp_path)
    write_idx(tmp_path, suffix="")
    assert load_data("mnist", data_dir=tmp_path).train.labels.tolist() == LABELS.tolist()
    path = tmp_path / IDX_FILES[2]
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{IDX_FILES[2]} is cut short"):
        load_data("mnist", data_dir=tmp_path)


@pytest.mark.skipif("VFEFL_SHARED" not in os.environ, reason="needs the public data sets")
@pytest.mark.parametrize(("name", "first"), [("mnist", 60_000), ("cifar10", 20_000)])
def test_the_real_files_are_read(name, first):
    data = load_data(name, data_dir=Path(os.environ["VFEFL_SHARED"], "data"))
    assert (data.train.size, data.test.size, data.classes) == (first, 10_000, 10)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(3, 40), st.integers(2, 100), st.none() | st.floats(0.001, 100), st.integers(0))
def test_every_example_has_one_holder_and_every_client_some(clients, root_size, dirichlet, seed):
    rng = np.random.default_rng(seed)
    options = Settings(clients=clients, root_size=root_size, dirichlet=dirichlet)
    root, shares = deal(rng.integers(0, 7, 300), options, rng)
    assert sorted(np.concatenate([root, *shares])) == list(range(300))
    assert (len(root), len(shares)) == (root_size, clients)
    assert min(map(len, shares)) >= 2


def test_a_smaller_concentration_skews_more():
    labels = np.arange(5000) % 10

    def largest_class(dirichlet):
        _, shares = deal(labels, Settings(dirichlet=dirichlet), np.random.default_rng(0))
        return np.mean([np.bincount(labels[share]).max() / len(share) for share in shares])

    assert largest_class(None) < 0.15 < largest_class(0.5) < largest_class(0.05)


def test_arrays_and_datasets_give_the_same_data():
    inputs, labels = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50) % 2
    dataset = torch.utils.data.TensorDataset(torch.tensor(inputs), torch.tensor(labels))
    data = Data.of((inputs, labels))
    assert Data.of(dataset).fingerprint == data.fingerprint
    assert data.test.labels.bincount().tolist() == [5, 5]


@pytest.mark.parametrize(
    ("inputs", "labels", "cause"),
    [
        (np.zeros((9, 2)), np.zeros(8), "one label for each input"),
        (np.zeros((9, 2)), np.full(9, 0.5), "whole numbers"),
        (np.zeros((9, 2)), np.full(9, -1), "whole numbers"),
        (np.zeros((9, 2)), ["a"] * 9, "numeric arrays"),
        (np.full((9, 2), np.nan), np.zeros(9), "NaN"),
    ],
)
def test_unusable_arrays_are_refused(inputs, labels, cause):
    with pytest.raises(InputError, match=cause):
        Data.of((inputs, labels))
