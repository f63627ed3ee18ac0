"""Compares the training rate with the hooks for old PyTorch code against the same release's without them.

Any Python that has PyTorch can run it. Each side has a process of its own, since hooks cannot be taken off,
and the sides take turns in short rounds, so that a drift in the machine's speed favours none.
"""

# It also runs on Python 2.7.
# ruff: noqa: UP008, UP010, UP031, PTH100, PTH118, PTH120, RUF005, B905

from __future__ import absolute_import, division, print_function

import argparse
import os
import subprocess
import sys
import time
import timeit

TARGET = 0.95
PLAIN = "plain"


def convnet(torch, device):
    """The network of PyTorch's MNIST example, with batch normalisation."""
    nn, functional = torch.nn, torch.nn.functional

    class Net(nn.Module):
        def __init__(self):
            super(Net, self).__init__()
            self.first, self.second = nn.Conv2d(1, 10, 5), nn.Conv2d(10, 20, 5)
            self.norm, self.hidden, self.last = nn.BatchNorm2d(20), nn.Linear(320, 50), nn.Linear(50, 10)

        def forward(self, x):
            x = functional.relu(functional.max_pool2d(self.first(x), 2))
            x = functional.relu(functional.max_pool2d(self.norm(self.second(x)), 2))
            x = functional.dropout(functional.relu(self.hidden(x.view(-1, 320))), training=self.training)
            return functional.log_softmax(self.last(x), dim=1)

    net = Net().to(device)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.5)
    images, labels = torch.rand(64, 1, 28, 28).to(device), (torch.rand(64) * 10).long().to(device)

    def step():
        optimizer.zero_grad()
        output = net(images)
        functional.nll_loss(output, labels).backward()
        optimizer.step()
        return output.max(1)[1].eq(labels).sum()

    return step, len(images)


def rnn(torch, device):
    """An LSTM written with tensor operations, on steps so small that the calls cost more than the sums."""
    size, batch, length = 64, 16, 35
    shapes = [(size, 4 * size), (size, 4 * size), (4 * size,), (size, 10)]
    weights = [(torch.randn(*shape) * 0.1).to(device).requires_grad_() for shape in shapes]
    from_input, from_state, bias, to_output = weights
    optimizer = torch.optim.Adam(weights)
    inputs, labels = torch.rand(length, batch, size).to(device), (torch.rand(batch) * 10).long().to(device)

    def step():
        optimizer.zero_grad()
        state = cell = inputs.new_zeros(batch, size)
        for place in range(length):
            gates = inputs[place].mm(from_input) + state.mm(from_state) + bias
            admit, forget, value, show = gates.chunk(4, 1)
            cell = torch.sigmoid(forget) * cell + torch.sigmoid(admit) * torch.tanh(value)
            state = torch.sigmoid(show) * torch.tanh(cell)
        loss = torch.nn.functional.cross_entropy(state.mm(to_output), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step, batch


MODELS = {"convnet": convnet, "rnn": rnn}


def serve(options):
    """For each model's name on stdin, train briefly and print the samples a second."""
    sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), os.pardir, "images"))
    from runtime.old_pytorch import install, table

    if options.side != PLAIN:
        install.at_start(table.release(options.side))
    import torch

    if options.side != PLAIN:
        install.after_import(table.release(options.side))
    if options.device == "cuda":  # The hooks turn TF32 off, and its gain is not their cost.
        torch.backends.cudnn.allow_tf32 = False
    if options.threads:
        torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    steps = {name: make(torch, options.device) for name, make in MODELS.items()}
    clock = (getattr(time, "process_time", None) or time.clock) if options.cpu_time else timeit.default_timer
    name = torch.cuda.get_device_name(0) if options.device == "cuda" else "the CPU"
    print("PyTorch %s on %s, threads: %d" % (torch.__version__, name, torch.get_num_threads()))
    sys.stdout.flush()
    for line in iter(sys.stdin.readline, ""):
        step, samples = steps[line.strip()]
        float(step().detach())
        start = clock()
        for _ in range(options.steps):
            result = step()
        float(result.detach())  # This waits for a card.
        print(samples * options.steps / (clock() - start))
        sys.stdout.flush()


def answer(process, question=None):
    if question:
        process.stdin.write(question + "\n")
        process.stdin.flush()
    return process.stdout.readline().strip() or sys.exit("A side has failed.")


def quartiles(values):
    values, last = sorted(values), len(values) - 1
    return [(values[last * part // 4] + values[-(-last * part // 4)]) / 2 for part in (2, 1, 3)]


def compare(options):
    sides = [PLAIN] + options.releases
    # Otherwise chance decides whether a process returns its memory at each step, which costs a quarter.
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(1 << 30), MALLOC_MMAP_THRESHOLD_=str(1 << 25))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "universal_newlines": True}
    processes = {
        side: subprocess.Popen([sys.executable, __file__, "--side", side] + sys.argv[1:], **pipes)
        for side in sides
    }
    print(min(map(answer, processes.values())))
    print("\nMedians of %d rounds, with their quartiles.\n" % options.rounds)
    print("| model | written for | samples/s | ratio within rounds | target |\n|" + " --- |" * 5)
    missed = False
    for model in sorted(MODELS):
        rates = {side: [] for side in sides}
        for turn in range(options.rounds + 1):
            for side in sides[turn % len(sides) :] + sides[: turn % len(sides)]:
                rates[side].append(float(answer(processes[side], model)))
        plain = rates[PLAIN][1:]  # The first round warms up.
        print("| %s | no hooks | %.0f (%.0f to %.0f) | | |" % tuple([model] + quartiles(plain)))
        for side in options.releases:
            ratios = quartiles([ours / theirs for ours, theirs in zip(rates[side][1:], plain)])
            missed = missed or ratios[0] < TARGET
            verdict = "%s or more: %s" % (TARGET, "met" if ratios[0] >= TARGET else "**missed**")
            row = [model, side] + quartiles(rates[side][1:]) + ratios + [verdict]
            print("| %s | %s | %.0f (%.0f to %.0f) | %.3f (%.3f to %.3f) | %s |" % tuple(row))
    for process in processes.values():
        process.communicate()
    return 1 if missed else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--releases", nargs="+", default=["0.4", "1.0"], help="what the hooks behave as")
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--steps", type=int, default=10, help="the training steps of one side in a round")
    parser.add_argument("--threads", type=int, default=1, help="0 leaves the number to PyTorch")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, as on a busy machine")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if min(options.rounds, options.steps) < 1:
        parser.error("--rounds and --steps must be at least 1")
    return serve(options) if options.side else compare(options)


if __name__ == "__main__":
    sys.exit(main())
