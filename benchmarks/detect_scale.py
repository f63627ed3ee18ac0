"""Times the whole `dlstrata detect` command on generated projects of 1,000 to 10,000 source files."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FUNCTION = '''

def block_{n}(inputs, size={n}, name="block"):
    """Applies a layer, and reports on it.

    tf.contrib in a docstring means nothing.
    """
    # One weight matrix for each block.
    with tf.variable_scope("%s_%d" % (name, size)):
        weights = tf.get_variable('w', [inputs.shape[-1], size], dtype=np.float32)
        outputs = tf.nn.relu(tf.matmul(inputs, weights)) + helper.offset(size)
    print("made", name, outputs.shape)
    return outputs
'''


def generate(folder, count):
    """Files of about 200 lines, a hundred to a package, each importing an earlier one."""
    chance = random.Random(0)
    for index in range(count):
        other = chance.randrange(index + 1)
        head = (
            f"import numpy as np\nimport tensorflow as tf\nfrom p{other // 100} import m{other} as helper\n"
        )
        path = folder / f"p{index // 100}" / f"m{index}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(head + "".join(FUNCTION.format(n=n) for n in range(chance.randrange(5, 26))))


def seconds(folder):
    started = time.monotonic()
    done = subprocess.run(
        [Path(sys.executable).with_name("dlstrata"), "detect", "--project", folder], capture_output=True
    )
    assert b"tensorflow.variable_scope" in done.stdout, done
    return time.monotonic() - started


for count in (1_000, 2_500, 5_000, 10_000):
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch), count)
        times = [seconds(scratch) for _ in range(3)]
    print(f"{count:6,} files: {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")
