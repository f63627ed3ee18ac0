"""Uses TorchScript as code for 1.2 to 1.11 does, where clamp cut its bounds for an integer tensor."""

from __future__ import division

import copy
import json
import sys

import torch
from torch import nn


class Counter(nn.Module):
    def __init__(self):
        super(Counter, self).__init__()
        self.layers = nn.ModuleList([nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))])
        self.rnn = nn.LSTM(2, 2)
        self.register_buffer("calls", torch.zeros(1))
        self.seen, self.divisor = [0], 2

    def forward(self, x, count):
        self.calls = self.calls + 1
        self.seen.append(x.size(0))
        for layer in self.layers:
            x = layer(x)
        return self.rnn(x.unsqueeze(0))[0].sum(), self.share(count), self.training, torch.jit.is_scripting()

    @torch.jit.export
    def share(self, count):
        return torch.clamp(count, -3.5, 3.5) * self.divisor


class Outer(torch.jit.ScriptModule):
    def __init__(self, inner):
        super(Outer, self).__init__()
        self.inner = inner

    @torch.jit.script_method
    def forward(self, count):
        return self.inner(count)


class Defined(torch.jit.ScriptModule):
    def __init__(self):
        super(Defined, self).__init__()
        self.define("def twice(self, count):\n    return count + count\n")

    @torch.jit.script_method
    def forward(self, count):
        return self.twice(torch.clamp(count, -3.5, 3.5))


class Clamp(nn.Module):
    def forward(self, count):
        return torch.clamp(count, -3.5, 3.5)


@torch.jit.script
def clamp(count):
    return torch.clamp(count, -3.5, 3.5)


@torch.jit.script
def branch(count):
    if bool(count.sum() > 0):
        return torch.clamp(count, 0, 3)
    return count


seven, x = torch.tensor([7]), torch.tensor([[1.0, 2.0], [3.0, 5.0]])
model = Counter()
compiled = torch.jit.script(model)
loss, share, _, is_scripting = compiled(x, seven)
loss.backward()
found = {"share": share.tolist(), "is scripting": [is_scripting, torch.jit.is_scripting()]}
found["shared weights"] = model.rnn.weight_ih_l0.grad is not None
compiled.eval()
compiled.divisor = 3
found["changed"] = [compiled(x, seven)[2], model.training, compiled.share(seven).tolist()]
found["state"] = [compiled.calls.item(), list(compiled.seen)]
# A compiled module could not be copied in 1.4.
duplicate = compiled if torch.__version__.startswith("1.4") else copy.deepcopy(compiled)
found["copy"] = duplicate.share(seven).tolist()
found["nested"] = [
    Outer(inner)(seven).tolist() for inner in (Clamp(), Outer(Clamp()), torch.jit.trace(Clamp(), seven))
]
found["function"] = [
    clamp(seven).tolist(),
    torch.jit.trace(lambda count: clamp(count), seven)(seven).tolist(),
]
found["graph"] = ["clamp" in str(clamp.graph), "share" in compiled.code]
if "branch" in sys.argv:
    found["branch"] = torch.jit.trace(lambda count: branch(count), seven)(-seven).tolist()
if "define" in sys.argv:
    found["define"] = Defined()(seven).tolist()
if "unit" in sys.argv:
    unit = torch.jit.CompilationUnit("def twice(count):\n    return count + count\n")
    found["unit"] = unit.twice(seven).tolist()
if "save" in sys.argv:
    torch.jit.save(compiled, "/tmp/counter.pt")
print(json.dumps(found))
