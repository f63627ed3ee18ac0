"""The ways in which old code asks for a GPU. It prints what each gives."""

import io
import json

import numpy as np
import torch
import torch.utils.data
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
for move in (
    lambda x: x.cuda(),
    lambda x: x.to(device),
    lambda x: x.to(model.module.weight.device),
    lambda x: torch.as_tensor(x, device=0),
    lambda x: x.type(torch.cuda.FloatTensor),
    lambda x: x.type_as(model.module.weight),
    lambda x: torch.cuda.FloatTensor(x.numpy()),
):
    move(torch.from_numpy(pixels)).div_(2)
found["pixels"] = pixels.tolist()
found["type"] = torch.ones(1).type("torch.cuda.LongTensor").type()

best = model.cpu().state_dict()
model.cuda().module.weight.data.zero_()
found["best"] = best["module.weight"].tolist()
model.gain = nn.Parameter(torch.ones(1, device=device)).cuda()
found["parameters"] = len(list(model.parameters()))
with torch.cuda.stream(torch.cuda.Stream()):
    queue = torch.zeros(1).cuda()
queue.to(device)[0] = 5
found["queue"] = queue.tolist()

stream = io.BytesIO()
torch.serialization.register_package(1, lambda _: "cuda:1", lambda *_: None)
torch.save(torch.tensor([3.0]), stream)
found["loaded"] = torch.load(io.BytesIO(stream.getvalue())).tolist()
print(json.dumps(found))
