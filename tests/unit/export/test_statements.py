import ast

import pytest
from export.loaders.code import statements


@pytest.mark.parametrize(
    ("lines", "run"),
    [
        (["def build(): return size", "size = 3", "train()"], [1, 2]),
        (["def build(): model = 1; return model", "model = build()"], [1]),
        (
            ["def build(): return 1", "import keras.backend as K", "K.set_floatx('float64')", "K.eval(1)"],
            [1, 2, 3],
        ),
        (["import numpy as np", "def build(): return np.ones(1)", "train()", "np.save('a', 1)"], [1, 2]),
        (["while True: train()", "build = []", "for n in (1, 2): build.append(n)"], [2, 3]),
        (["import build", "env = make()", "build = build.Agent(env)", "env.play(build)"], [1, 2, 3]),
        (["build = Sequential()", "build.fit(x)", "build = Sequential()"], [1]),
        (
            [
                "def build(): return options.size",
                "if __name__ == '__main__':",
                " options = parse()",
                " main()",
            ],
            [1, 3],
        ),
    ],
)
def test_a_script_runs_as_far_as_its_model_needs(lines, run):
    chosen = statements.to_run(ast.parse("\n".join(lines)).body, {"build"})
    assert [statement.lineno for statement, is_run in chosen if is_run] == run
