"""The studies of the fault run: real training on made-up texts, each study with its own."""

import csv
import random
from dataclasses import dataclass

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


def submit(cluster, chance, scale=1.0, **changes):
    """`scale` shrinks the work of each trial."""
    number = chance.getrandbits(32)
    texts, splits, files = random.Random(number), {}, {}
    for split, size in _SIZES.items():
        splits[split] = [_review(texts, index % 2) for index in range(round(size * scale))]
        files[split] = str(path := cluster.folder / f"{number}.{split}.csv")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *splits[split]])
    trials = chance.randint(4, 10)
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
