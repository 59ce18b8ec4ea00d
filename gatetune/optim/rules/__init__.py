"""One module per optimizer, named in `config.OPTIMIZERS`.

Each has `SLOTS`, the number of state buffers that it uses, and

    update(g, first, second, rate, momentum, rho, epsilon, debias, sqrt) -> change, first, second

a plain function of numbers that runs on SIMD vectors, in Triton and on tensors alike. `first`
and `second` are the state, `momentum` and `rho` stand for β₁ and β₂ too, and `debias` is the
pair 1 / (1 − β₁ᵗ), 1 / (1 − β₂ᵗ). It may use `+ - * /`, literals and `sqrt`: no `**`, no
comparison and no other name, which not every back end has.
"""

import importlib
from types import ModuleType


def load_rule(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
