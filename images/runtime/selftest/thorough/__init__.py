"""The rows of `verify --thorough`. This file and `layer_cases` need no framework."""

HABITS = (
    "memory-fraction",
    "out-of-memory",
    "trace",
    "device-log",
    "xla",
    "mixed-precision",
    "pinned-contrib",
    "block-rnn",
    "index-out-of-range",
    "eager",
    "mirrored",
    "prefetch-to-device",
    "tf-keras",
    "fork",
    "seeded",
)
# NumPy gives the other habits' answers.
HABITS_WITH_A_CPU_ANSWER = (
    "mixed-precision",
    "pinned-contrib",
    "block-rnn",
    "mirrored",
    "tf-keras",
    "seeded",
)
RNN_KINDS = ("lstm", "gru", "tanh", "relu")
