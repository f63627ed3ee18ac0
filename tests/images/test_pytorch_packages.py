"""Packages that are compiled for one PyTorch."""

from support.projects import write
from support.shards import shard_of

SCATTERS = """import torch
from torch_scatter import scatter_max
values = torch.tensor([1.0, 5.0, 3.0, 2.0], requires_grad=True)
largest, _ = scatter_max(values.cuda(), torch.tensor([0, 0, 1, 1]).cuda())
largest.sum().backward()
print(torch.__version__, largest.tolist(), values.grad.tolist())
"""


@shard_of("pytorch-py36")
def test_a_source_package_is_built_on_the_projects_pytorch(run_anywhere, tmp_path):
    project = write(
        tmp_path, {"train.py": SCATTERS, "requirements.txt": "torch==1.0.1\ntorch-scatter==1.1.2"}
    )
    done = run_anywhere(project, "--", "python", "train.py")
    assert done.expect(0).out == "1.0.1 [5.0, 3.0] [0.0, 1.0, 1.0, 0.0]\n"
