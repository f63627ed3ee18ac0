"""The side that runs in this machine's PyTorch, and trains one model after another."""

import os
from typing import Any, List

import torch
from torch.nn import functional

from . import torch_models, workloads
from .side import Row, Side, Skip


class TorchSide(Side):
    def __init__(self, precision: torch.dtype = torch.float32) -> None:
        self._precision = precision
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.backends.cudnn.benchmark = True
        is_fast = os.environ.get("DLSTRATA_FAST") == "1"
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = is_fast

    def start(self, scale: str) -> Row:
        if self._device == "cpu" and scale != "small":
            raise Skip(f"PyTorch {torch.__version__} finds no GPU")
        return {"version": torch.__version__}

    def prepare(self, name: str, scale: str) -> Row:
        torch.manual_seed(0)
        size = workloads.SIZES[scale][name]
        inputs, classes = map(torch.from_numpy, workloads.batch(size))
        if isinstance(size, workloads.Lstm):
            self._inputs, self._targets = inputs, classes.to(self._precision)
            self._loss = functional.binary_cross_entropy_with_logits
        else:
            self._inputs = inputs.permute(0, 3, 1, 2).flatten().view(size.batch, -1, size.side, size.side)
            self._inputs, self._targets = self._inputs.to(self._precision), classes
            self._loss = functional.cross_entropy
        self._model = torch_models.build(size).to(self._device, self._precision)
        weights = [weight for weight in self._model.parameters() if weight.requires_grad]
        self._optimizer = torch_models.optimizer(size, weights)
        on_gpu = all(weight.is_cuda for weight in weights)
        name = torch.cuda.get_device_name() if on_gpu else "CPU"
        return {
            "device": {"kind": "gpu" if on_gpu else "cpu", "name": name},
            "evidence": f"PyTorch {torch.__version__}",
            "batch": size.batch,
            "weights": sum(weight.numel() for weight in weights),
            "float32_error": workloads.float32_error(
                self._on_arrays(torch.mm), self._on_arrays(torch.conv2d)
            ),
        }

    def _on_arrays(self, function: Any) -> Any:
        return lambda *arrays: function(*(torch.from_numpy(a).to(self._device) for a in arrays)).cpu().numpy()

    def check(self) -> Row:
        for module in self._model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()
        losses = [self.step(workloads.FIRST_BATCH), self.step(), self.step()]
        self._model.train()
        return {"losses": losses}

    def step(self, count: Any = None) -> float:
        inputs, targets = (tensor[:count].to(self._device) for tensor in (self._inputs, self._targets))
        self._optimizer.zero_grad()
        loss = self._loss(self._model(inputs), targets)
        loss.backward()
        self._optimizer.step()
        return loss.item()

    def ops(self, steps: int) -> List[Row]:
        with torch.profiler.profile() as profiler:
            for _ in range(steps):
                self.step()
        return [
            {
                "name": op.key[:100],
                "calls": op.count,
                "host_ms": op.self_cpu_time_total / 1000,
                "gpu_ms": op.self_device_time_total / 1000,
            }
            for op in profiler.key_averages()
        ]
