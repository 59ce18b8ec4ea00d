"""The studies of the fault run: real training on made-up texts, each study with its own."""

import csv
import random
import time
from dataclasses import dataclass
from http import HTTPStatus

from gatetune.client import ApiError
from gatetune.spec.api import ENDED
from tests.servers.programs import PATIENCE

_STUDIES_AT_ONCE = 3
_SIZES = {"train": 1500, "validation": 200, "test": 200}
_SPACE = {
    "cell": ["lstm", "gru"],
    "hidden_size": [16, 32],
    "embedding_size": 16,
    "learning_rate": {"low": 1e-3, "high": 3e-2, "log": True},
}


@dataclass(frozen=True)
class Submitted:
    id: str
    trials: int
    splits: dict  # by name, the rows of text and label


class User:
    """Keeps a few studies going."""

    def __init__(self, cluster, seed, scale):
        self._cluster, self._chance, self._scale = cluster, random.Random(seed), scale
        self.studies, self._going, self._looked_at = [], [], 0.0

    def keep_busy(self):
        if time.monotonic() - self._looked_at < 1:
            return
        client = self._cluster.client
        self._going = [each for each in self._going if client.study(each).state not in ENDED]
        try:
            while len(self._going) < _STUDIES_AT_ONCE:
                self.studies.append(submit(self._cluster, self._chance, self._scale))
                self._going.append(self.studies[-1].id)
        except ApiError as error:
            if error.status != HTTPStatus.INSUFFICIENT_STORAGE:  # that is for the next look
                raise
        self._looked_at = time.monotonic()

    def wait(self):
        """Until the studies have ended, or else are stuck, which the checks will tell."""
        for study in self._going:
            self._cluster.client.study(study, wait=2 * PATIENCE)


def submit(cluster, chance, scale=1.0, **changes):
    """`scale` shrinks the data and the number of trials."""
    number = chance.getrandbits(32)
    texts, splits, files = random.Random(number), {}, {}
    for split, size in _SIZES.items():
        splits[split] = [_review(texts, index % 2) for index in range(round(size * scale))]
        files[split] = str(path := cluster.folder / f"{number}.{split}.csv")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *splits[split]])
    trials = chance.randint(3, 3 + round(7 * scale))
    definition = {
        "task": "classify",
        "data": files,
        "objective": "loss",  # other weights would hardly give the same
        "budget": {"trials": trials, "max_epochs": chance.choice([9, 27]), "patience": None},
        "sampler": chance.choice(["auto", "tpe", "random"]),
        "pruner": chance.choice(["asha", "median", "none"]),
        "confirm": chance.choice([False, {"top": 2, "seeds": 2}]),
        "priority": chance.randint(0, 1),
        "seed": number,
        "space": _SPACE,
    }
    return Submitted(cluster.client.submit(definition | changes).id, trials, splits)


def _review(chance, label):
    """One word gives the label away, except in the one text in five where it misleads."""
    words = [f"w{chance.randrange(200)}" for _ in range(chance.randint(15, 45))]
    words[chance.randrange(len(words))] = ("fine", "awful")[label ^ (chance.random() < 0.2)]
    return " ".join(words), ("good", "bad")[label]
