"""Whether a run starts afresh or goes on from a checkpoint."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from logging import INFO
from pathlib import Path

from flwr.app import ArrayRecord, ConfigRecord
from flwr.common.logger import log
from flwr.supercore.run import Run

from vfefl.errors import InputError
from vfefl.flower.checkpoint import CHECKPOINT_FILE, Checkpoint
from vfefl.storage import sole_writer


@contextmanager
def resumed(
    state_dir: Path | None, run: Run, initial: ArrayRecord, config: ConfigRecord, num_rounds: int
) -> Iterator[Checkpoint]:
    """The folder's checkpoint, or a new one. No other run can use the folder meanwhile."""
    settings = repr((run.fab_hash, sorted(run.override_config.items()), sorted(config.items())))
    fresh = Checkpoint(app=run.fab_id, settings=hashlib.sha256(settings.encode()).hexdigest())
    fresh.set_arrays(initial)
    if state_dir is None:
        yield fresh
        return
    with sole_writer(state_dir / CHECKPOINT_FILE, wait=False):
        checkpoint = fresh
        if (state_dir / CHECKPOINT_FILE).exists():
            checkpoint = Checkpoint.load(state_dir)
            # An outage can use up a run's rounds, and a new run should then train them.
            while checkpoint.reports and checkpoint.reports[-1].reason is not None:
                checkpoint.reports.pop()
            if conflict := _conflict(checkpoint, fresh, num_rounds):
                raise InputError(
                    f"the checkpoint in {state_dir} {conflict}. It was left as it is; "
                    "to start afresh, pass another state_dir"
                )
            checkpoint.settings = fresh.settings
            log(INFO, "Resuming after round %d, from %s", len(checkpoint.reports), state_dir)
        checkpoint.restore_log(state_dir)
        yield checkpoint


def _conflict(stored: Checkpoint, fresh: Checkpoint, num_rounds: int) -> str | None:
    if stored.app != fresh.app:
        return f"belongs to the app {stored.app!r}"
    old, new = ({(n, t.dtype, t.shape) for n, t in c.tensors.items()} for c in (stored, fresh))
    if old != new:
        return f"holds another model: tensor {min(old ^ new)[0]!r} differs"
    # Only the very same run may be handed a finished model without training.
    done = len(stored.reports)
    if done > num_rounds or (done == num_rounds and stored.settings != fresh.settings):
        return f"already holds {done} rounds, so num_rounds={num_rounds} would train nothing"
    return None
