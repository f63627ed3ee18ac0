"""Which scripts a command starts, and which programs it reaches."""

import shlex

import pytest
from support.projects import notebook, write

from dlstrata.project.code import commands
from dlstrata.project.scan import scan

SOURCES = ["a.py", "b.py", "sub/a.py", "sub/c.py", "pkg/__main__.py", "pkg/mod.py", "src/lib/tool.py"]
SOURCES += ["tests/test_a.py", "tests/helper.py", "sub/c_test.py"]
MAKEFILE = """\
PYTHON ?= python2
RUN = $(PYTHON) -u
.PHONY: all other
all: x.o first  # a comment
\t@cd sub && \\
\t  $(RUN) c.py
\t-$(RUN) b.py
first: a.py
\t$(RUN) $<
%.o: %.c
\t$(CC) -c x.c
other: other ; $(MAKE) -C sub
"""


@pytest.fixture
def facts(tmp_path):
    def read(script=""):
        files = dict.fromkeys(SOURCES, "") | {"n.ipynb": notebook(), "o.ipynb": notebook()}
        files |= {"Makefile": MAKEFILE, "sub/Makefile": "x:\n\tpython a.py", "sub/go.sh": script}
        return scan(write(tmp_path, files | {"env.sh": "cd sub\nS=c.py", "loop.sh": "sh loop.sh\n./a.py"}))

    return read


@pytest.mark.parametrize(
    ("command", "workdir", "expected"),
    [
        ("python -u -W ignore a.py --config b.py", ".", "a.py"),
        ("/usr/bin/python2.7 a.py", "sub", "sub/a.py"),
        ("python ../b.py", "sub", "b.py"),
        ("python /work/a.py", "sub", "a.py"),
        ("python /a.py", ".", ""),
        ("python ../a.py", ".", ""),
        ("python -c 'import a' b.py", ".", ""),
        ("python - a.py", ".", ""),
        ("python -m", ".", ""),
        ("python -m pkg.mod a.py", "sub", "pkg/mod.py"),
        ("python -um pkg", ".", "pkg/__main__.py"),
        ("python pkg", ".", "pkg/__main__.py"),
        ("python -mlib.tool", ".", "src/lib/tool.py"),
        ("python -m cProfile -o out a.py b.py", ".", "a.py"),
        ("./a.py b.py", ".", "a.py"),
        ("cat a.py", ".", ""),
        ("jupyter nbconvert --to notebook --execute n.ipynb --output o.ipynb", ".", "n.ipynb"),
        ("papermill n.ipynb o.ipynb", ".", "n.ipynb"),
        ("pytest -q", ".", "sub/c_test.py tests/test_a.py"),
        ("python -m pytest tests", ".", "tests/test_a.py"),
        ("pytest a.py::test_x", ".", "a.py"),
        ("env -u X A=1 time nohup nice -n 5 python a.py", ".", "a.py"),
        ("mpirun -np 2 -H localhost:2 python a.py", ".", "a.py"),
        ("bash -lc 'python b.py > a.py 2>&1 && cd sub; A=1 python a.py | tee log'", ".", "b.py sub/a.py"),
        ("sh loop.sh", ".", "a.py"),
        ("make", ".", "a.py sub/c.py b.py"),
        ("make -j 2 first A=1", ".", "a.py"),
        ("make other", ".", "sub/a.py"),
        ("make -C sub", ".", "sub/a.py"),
        ("make --file=sub/Makefile", ".", "a.py"),
        ("", ".", ""),
    ],
)
def test_a_command(facts, command, workdir, expected):
    assert commands.scripts(shlex.split(command), workdir, facts()) == expected.split()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("python a.py  # python b.py", "a.py"),
        ('cd "$(dirname "$0")"\npython a.py', "sub/a.py"),
        ("cd `dirname $0`/..\npython a.py", "a.py"),
        ("python ${0%/*}/a.py", "sub/a.py"),
        ('D="$( cd "$( dirname "${BASH_SOURCE[0]}" )" >/dev/null 2>&1 && pwd )"\npython $D/a.py', "sub/a.py"),
        ("TOP=$(pwd)\ncd sub\npython $TOP/a.py", "a.py"),
        ("(cd sub; python c.py)\npython a.py", "sub/c.py a.py"),
        ("pushd sub\npopd\ncd sub\ncd -\npython a.py", "a.py"),
        ('export RUN="python -u"\n$RUN \\\n  a.py', "a.py"),
        ("${PYTHON:-python} ${1:-a.py} ${2:-a.py}", "b.py"),
        ('python "${2:-a.py}"\npython "$@"', "a.py b.py"),
        ("if [ -f x ]; then python a.py; else\n python b.py\nfi", "a.py b.py"),
        ("case $1 in\n x) python a.py;;\nesac", "a.py"),
        ("for s in a b; do python $s.py; done", "a.py"),
        ("python a.py --day $(date +%F) b.py", "a.py"),
        ('echo "first\npython b.py"\ncat <<EOF\npython b.py\nEOF\npython a.py', "a.py"),
        (". ./env.sh\npython $S", "sub/c.py"),
        ("sh env.sh\npython a.py", "a.py"),
    ],
)
def test_a_shell_script(facts, script, expected):
    found = facts(script)
    for command in (["./sub/go.sh", "b.py"], ["bash", "-eo", "pipefail", "sub/go.sh", "b.py"]):
        assert commands.scripts(command, ".", found) == expected.split()


def test_the_programs_that_are_reached(facts):
    reached = commands.words(["sh", "sub/go.sh"], ".", facts("A=1 /usr/bin/wget -q 'a b'\nmake"))
    assert reached[:4] == [["sh", "sub/go.sh"], ["wget", "-q", "a b"], ["make"], ["cc", "-c", "x.c"]]
    assert [words[0] for words in reached[4:]] == ["python2"] * 3
