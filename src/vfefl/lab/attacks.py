"""What malicious clients do to their data and their updates."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from vfefl.errors import InputError
from vfefl.lab.baselines import Floats, cosines
from vfefl.lab.data.examples import Data, Examples
from vfefl.lab.settings import choose, name_of

BACKDOOR_CLASS = 0


@dataclass(frozen=True)
class View:
    """What the attackers know in a round. They collude, and see more than real ones could."""

    baseline: Floats
    honest: Floats
    """The honest updates, one in each row."""
    attackers: int
    train: Callable[[], Floats]
    """Trains each attacker on its own, perhaps poisoned, data. Returns a row for each."""
    preview: Callable[[Floats], Floats]
    """The step that the rule would take if the attackers sent this."""
    rng: np.random.Generator


def _train(view: View) -> Floats:
    return view.train()


@dataclass(frozen=True)
class Attack:
    name: str
    craft: Callable[[View], Any] = _train
    """Returns one update that all attackers send, or a row for each."""
    poison: Callable[[Examples, Data], Examples] | None = None
    """Changes an attacker's share of the data, once."""
    goal: Callable[[Examples, Data], Examples] | None = None
    """Turns the test set into inputs with the labels that the attackers want for them."""

    def updates(self, view: View) -> Floats:
        crafted = np.asarray(self.craft(view), dtype=np.float32)
        shape = (view.attackers, len(view.baseline))
        if crafted.shape not in (shape, shape[1:]):
            raise InputError(
                f"the attack {self.name!r} must return shape {shape[1:]} or {shape}, "
                f"not {crafted.shape}"
            )
        return np.broadcast_to(crafted, shape)


type AttackChoice = str | Attack | Callable[[View], Any]


def gaussian(view: View) -> Floats:
    return view.rng.standard_normal((view.attackers, len(view.baseline)), dtype=np.float32)


def scaling(view: View) -> Floats:
    return -10 * view.train()


def little_is_enough(view: View) -> Floats:
    """Baruch et al. (2019): a shift that hides within the honest updates' spread."""
    shifted: Floats = view.honest.mean(axis=0) - 1.5 * view.honest.std(axis=0)
    return shifted


def _unit(vector: Floats) -> Floats:
    unit: Floats = vector / (np.linalg.norm(vector) or 1)
    return unit


def _at_cosine(view: View, cosine: float) -> Floats:
    """The update with this score and the baseline's norm that most opposes the honest mean."""
    cosine = min(cosine, 1.0)
    along, harm = _unit(view.baseline), -view.honest.mean(axis=0)
    harm = _unit(harm - (harm @ along) * along)
    length = float(np.linalg.norm(view.baseline))
    return length * (cosine * along + math.sqrt(max(0, 1 - cosine**2)) * harm)


def _blend_in(view: View, margin: float) -> Floats:
    typical = float(np.percentile(cosines(view.honest, view.baseline), 60))
    return _at_cosine(view, typical + margin)


_CHOSEN_SCORES: dict[str, Callable[[View], Floats]] = {
    "adaptive-level": partial(_blend_in, margin=0.0),
    "adaptive-above": partial(_blend_in, margin=0.25),
    "adaptive-high": partial(_at_cosine, cosine=0.707),
}


def _candidates(view: View) -> Iterator[Floats]:
    yield from (craft(view) for craft in _CHOSEN_SCORES.values())
    yield from (_blend_in(view, margin) for margin in (-0.1, -0.2, 0.1))
    # Against rules that judge by distance or by rank (Shejwalkar and Houmansadr, 2021).
    mean = view.honest.mean(axis=0)
    for push in (mean, np.sign(mean) * view.honest.std(axis=0)):
        yield from (mean - reach * push for reach in (0.5, 1, 1.5, 2, 3, 5, 20))


def adaptive(view: View) -> Floats:
    """Try each candidate on the rule, and send the one that most undoes the honest mean."""
    mean = view.honest.mean(axis=0)
    return min(_candidates(view), key=lambda update: float(view.preview(update) @ mean))


def flip_labels(examples: Examples, data: Data) -> Examples:
    return Examples(examples.inputs, data.classes - 1 - examples.labels)


def _flipped_goal(test: Examples, data: Data) -> Examples:
    flipped = flip_labels(test, data)
    return flipped.take(flipped.labels != test.labels)


def _stamped(examples: Examples, data: Data) -> Examples:
    """The trigger is a bright corner of an image, or a table's last columns at their largest."""
    inputs = examples.inputs.clone()
    if inputs.ndim == 2:
        columns = min(3, max(1, inputs.shape[1] // 4))
        inputs[:, -columns:] = data.train.inputs[:, -columns:].amax(0)
    else:
        side = max(2, inputs.shape[-1] // 8)
        inputs[..., -side:, -side:] = data.train.inputs.max()
    return Examples(inputs, torch.full_like(examples.labels, BACKDOOR_CLASS))


def plant_backdoor(examples: Examples, data: Data) -> Examples:
    """Each example twice: as it is, and with the trigger and the attackers' class."""
    return Examples(*map(torch.cat, zip(examples, _stamped(examples, data), strict=True)))


def _backdoor_goal(test: Examples, data: Data) -> Examples:
    return _stamped(test.take(test.labels != BACKDOOR_CLASS), data)


NO_ATTACK = Attack("none")
ATTACKS = {
    attack.name: attack
    for attack in (
        NO_ATTACK,
        Attack("gaussian", gaussian),
        Attack("scaling", scaling),
        Attack("label-flip", poison=flip_labels, goal=_flipped_goal),
        Attack("adaptive", adaptive),
        *(Attack(name, craft) for name, craft in _CHOSEN_SCORES.items()),
        Attack("little-is-enough", little_is_enough),
        Attack("backdoor", poison=plant_backdoor, goal=_backdoor_goal),
    )
}


def resolve_attack(attack: AttackChoice) -> Attack:
    if isinstance(attack, Attack):
        return attack
    if callable(attack):
        return Attack(name_of(attack), attack)
    return choose("attack", attack, ATTACKS)
