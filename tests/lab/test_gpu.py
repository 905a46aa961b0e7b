import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import vfefl
from vfefl.lab import Data, compare, simulate
from vfefl.lab.models import MODELS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_an_encrypted_run_follows_the_cpu_and_saves_its_model(digits, tmp_path):
    options = {"clients": 5, "rounds": 1, "against_fedavg": False}
    run, model = simulate(digits, device="cuda", out=tmp_path, **options)
    twin, _ = simulate(digits, plaintext=True, **options)
    assert run.rounds[0].scores == pytest.approx(twin.rounds[0].scores, abs=0.01)
    assert run.accuracy == pytest.approx(twin.accuracy, abs=0.02)
    saved = safetensors.torch.load_file(tmp_path / "model.safetensors", device="cuda")
    torch.testing.assert_close(saved, model.state_dict())


def test_the_seed_fixes_convolutions_and_dropout():
    pixels = np.random.default_rng(0).integers(256, size=(500, 3, 32, 32), dtype=np.uint8)
    data = Data.of((pixels, pixels[:, 0, 0, 0] % 4))

    def network():
        return nn.Sequential(nn.Dropout(), MODELS["deep-cnn"](data))

    options = {"device": "cuda", "plaintext": True, "rounds": 2, "against_fedavg": False}
    first, again = (simulate(data, model=network, **options)[1].state_dict() for _ in range(2))
    torch.testing.assert_close(first, again, rtol=0, atol=0)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_callers_gpu_state_is_untouched(digits, quick, device):
    torch.cuda.manual_seed(5)
    state, deterministic = torch.cuda.get_rng_state(), torch.backends.cudnn.deterministic
    simulate(digits, device=device, **quick)
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert torch.backends.cudnn.deterministic == deterministic


def test_workers_share_the_gpu(digits, quick):
    grid = {"rules": ["banded"], "attacks": ["backdoor"], "seeds": [0, 1], "device": "cuda"}
    alone, shared = (compare(digits, workers=count, **grid, **quick) for count in (1, 2))
    assert [run.rounds[-1].scores for run in alone] == [run.rounds[-1].scores for run in shared]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_state_dicts_on_the_gpu_aggregate_as_on_the_cpu(dtype):
    rows = 1 + torch.rand(4, 20, generator=torch.Generator().manual_seed(0))
    steps = []
    with vfefl.LocalFederation(clients=3, plaintext=True) as federation:
        for device in ("cuda", "cpu"):
            baseline, *updates = ({"weight": row} for row in rows.to(device, dtype))
            steps.append(federation.aggregate(updates, baseline=baseline).update["weight"])
    assert (steps[0].device.type, steps[0].dtype) == ("cuda", dtype)
    torch.testing.assert_close(steps[0].cpu(), steps[1], rtol=0.02, atol=0)
