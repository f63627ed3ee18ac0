"""The ways in which old code asks for a GPU. It prints what each gives."""

import io
import json

import numpy as np
import torch
from torch import nn

assert torch.cuda.is_available(), "This needs a GPU."
found = {"own way": "gpu" if torch.cuda.is_available() else "cpu"}
torch.cuda.set_device(0)
torch.cuda.manual_seed_all(1)
device = torch.device("cuda:0")

model = nn.DataParallel(nn.Linear(2, 1, bias=False), device_ids=[0, 1]).cuda()
model.module.weight.data.cuda().fill_(1)
optimizer = torch.optim.SGD(model.to(device).parameters(), lr=0.5)
data = torch.utils.data.TensorDataset(torch.ones(1, 2))
for (x,) in torch.utils.data.DataLoader(data, pin_memory=True):
    before = model.module.weight.data.cpu().numpy()
    with torch.cuda.device(0):
        model(x.to(device) + torch.zeros(2, device="cuda") + torch.cuda.FloatTensor([0, 1])).sum().backward()
    optimizer.step()
torch.cuda.synchronize()
found["before"], found["after"] = before.tolist(), model.module.weight.tolist()

pixels = np.full(1, 8, "float32")
for move in (lambda x: x.cuda(), lambda x: x.to(device), lambda x: torch.as_tensor(x, device=0)):
    move(torch.from_numpy(pixels)).div_(2)
found["pixels"] = pixels.tolist()
found["type"] = torch.ones(1).type("torch.cuda.LongTensor").type()

stream = io.BytesIO()
torch.serialization.register_package(1, lambda _: "cuda:1", lambda *_: None)
torch.save(torch.tensor([3.0]), stream)
found["loaded"] = torch.load(io.BytesIO(stream.getvalue())).tolist()
print(json.dumps(found))
