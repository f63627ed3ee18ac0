"""learns.py ARRAYS.npz: checks the PyTorch export in this folder, with no help from dlstrata's own proof."""

import sys

import numpy as np
import torch

sys.path.insert(0, ".")
from model import load

model, held = load(), np.load(sys.argv[1])
if "losses" in held:
    x, y, losses, last = (torch.from_numpy(held[name]) for name in ("x", "y", "losses", "last"))
    optimiser = torch.optim.SGD(model.train().parameters(), 0.3)
    for expected in losses:
        optimiser.zero_grad()
        loss = (model(x) - y).square().mean()
        torch.testing.assert_close(loss, expected.float(), rtol=1e-4, atol=0)
        loss.backward()
        optimiser.step()
    assert losses[-1] < 0.95 * losses[0]
    torch.testing.assert_close(model.eval()(x), last, rtol=0, atol=2e-3)
else:
    arrays = [torch.from_numpy(held[f"arr_{n}"]) for n in range(len(held))]
    count = model.forward.__code__.co_argcount - 1
    found = model(*arrays[:count])
    for one, expected in zip(found if isinstance(found, tuple) else [found], arrays[count:], strict=True):
        assert expected.std() > 0.003
        torch.testing.assert_close(one, expected, rtol=1e-4, atol=1e-5, check_dtype=False)
    model.train()(*arrays[:count])
