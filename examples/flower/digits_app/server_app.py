"""An ordinary ServerApp, with VerifiedStrategy in the place of FedAvg."""

import json
from pathlib import Path

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from safetensors.torch import save_file

from digits_app import task
from vfefl.flower import RoundReport, VerifiedStrategy

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    if not config["out"]:
        raise ValueError("set `out` in the run config to a folder on the server")
    out = Path(config["out"]).expanduser()
    root_data, held_out_data = task.root_data(), task.held_out_data()

    def train_baseline(server_round: int, arrays: ArrayRecord) -> ArrayRecord:
        model = task.make_model(arrays.to_torch_state_dict())
        task.train(model, root_data, config["steps"], config["learning-rate"], server_round)
        return ArrayRecord(model.state_dict())

    def evaluate(server_round: int, arrays: ArrayRecord) -> MetricRecord:
        model = task.make_model(arrays.to_torch_state_dict())
        return MetricRecord({"accuracy": task.accuracy(model, held_out_data)})

    strategy = VerifiedStrategy(
        federation=config["federation"] or None,
        throwaway_identities=config["throwaway-identities"],
        train_baseline=train_baseline,
        state_dir=out,
        fraction_evaluate=config["fraction-evaluate"],
    )
    torch.manual_seed(0)
    result = strategy.start(
        grid=grid,
        initial_arrays=ArrayRecord(task.make_model().state_dict()),
        num_rounds=config["rounds"],
        timeout=config["timeout"],
        train_config=ConfigRecord({key: config[key] for key in ("steps", "learning-rate")}),
        evaluate_fn=evaluate,
    )
    save_file(result.arrays.to_torch_state_dict(), out / "model.safetensors")
    rounds = [describe(report) for report in strategy.reports]
    summary = {"accuracy": rounds[-1]["accuracy"], "encrypted": True, "rounds": rounds}
    (out / "result.json").write_text(json.dumps(summary, indent=2) + "\n")


def describe(report: RoundReport) -> dict[str, object]:
    fields = ("round", "reason", "scores", "weights", "excluded", "seconds", "bytes_received")
    return {name: getattr(report, name) for name in fields} | report.server_metrics
