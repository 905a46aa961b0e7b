import json

import pytest

from vfefl.errors import InputError, StorageError
from vfefl.lab import compare, load_data, simulate
from vfefl.lab.summary import percent


def test_workers_give_what_single_runs_give(digits, quick):
    def reverse(view):
        return -view.train()

    runs = compare(digits, rules=["banded"], attacks=[reverse], seeds=[3, 4], workers=2, **quick)
    for seed, run in zip([3, 4], runs, strict=True):
        alone, _ = simulate(digits, attack=reverse, seed=seed, **quick)
        assert run.rounds[-1].scores == alone.rounds[-1].scores
        assert run.accuracy == alone.accuracy


def test_a_grid_resumes_and_grows_without_repeating_a_run(digits, quick, tmp_path):
    rounds_played, stop_at = [], [5]

    def counted(view):
        rounds_played.append(1)
        if len(rounds_played) in stop_at:
            raise KeyboardInterrupt
        return view.train()

    options = {"rules": ["median"], "attacks": [counted], "workers": 1, "out": tmp_path, **quick}
    with pytest.raises(KeyboardInterrupt):
        compare(digits, seeds=[0, 1, 2], **options)
    assert len((tmp_path / "summary.csv").read_text().splitlines()) == 1 + 2
    runs = compare(digits, seeds=[1, 2], **options)
    assert len(rounds_played) == 5 + 2
    assert [run.seed for run in runs] == [1, 2]
    assert len((tmp_path / "summary.csv").read_text().splitlines()) == 1 + 3


def test_a_folder_with_other_runs_is_refused(digits, quick, tmp_path):
    options = {"rules": ["median"], "attacks": ["none"], "seeds": [0], "out": tmp_path, **quick}
    compare(digits, **options)
    with pytest.raises(InputError, match="holds runs with clients 10, and this grid has 5"):
        compare(digits, clients=5, **options)
    with pytest.raises(InputError, match="holds runs with dataset 'digits'"):
        compare(load_data("breast-cancer"), root_size=100, **options)
    with pytest.raises(InputError, match="already exists"):
        simulate(digits, out=tmp_path, **quick)
    (path,) = (tmp_path / "runs").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(StorageError, match="version 2"):
        compare(digits, **options)
    path.write_text("{")
    with pytest.raises(StorageError, match="damaged"):
        compare(digits, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rules": ["banded", "banded"]}, "twice"),
        ({"rules": "banded"}, "must be a list"),
        ({"attacks": []}, "attacks is empty"),
        ({"attacks": ["none", "typo"]}, "not 'typo'"),
        ({"seeds": [-1]}, "seed must be"),
        ({"seeds": range(10**9)}, "at most 10,000 runs"),
    ],
)
def test_a_bad_grid_is_refused_before_any_run(digits, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        compare(digits, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_spread_is_the_sample_deviation():
    assert (percent([0.5]), percent([0.8, 0.9, 1.0])) == ("50.0", "90.0 ± 10.0")
