"""Links a function whose ops the cache lacks, and tells how their compilers ran."""

import json
import subprocess
import sys

import numpy as np
import theano
import theano.tensor as T

started, most = [], [0]
start = subprocess.Popen.__init__


def watched(process, command, **options):
    if "sabotage" in sys.argv and "-pipe" in command:
        command = command + ["--no-such-flag"]
    start(process, command + ["-H"] * ("-pipe" in command), **options)
    started.append((process, command))
    most[0] = max(most[0], sum(other.returncode is None for other, _ in started))


class Broken(theano.Op):
    __props__, itypes, otypes = (), [T.dvector], [T.dvector]

    def c_code(self, *_):
        return "not_declared_anywhere();"


subprocess.Popen.__init__ = watched
theano.config.cmodule.compilation_warning = True  # so that -H lists the headers that g++ took
names = ["arctan", "arcsinh", "sinh", "cosh", "tan", "log1p"]
names += ["expm1", "arcsin", "arccos", "arctanh", "log2", "log10"]
x, value = T.dvector(), np.array([0.25, 0.5])
outputs = [getattr(T, name)(x) for name in names] + [Broken()(x)] * ("broken" in sys.argv)
for name, found in zip(names, theano.function([x], outputs)(value)):
    np.testing.assert_allclose(found, getattr(np, name)(value))
modules = [command for _, command in started if any(word.endswith("mod.cpp") for word in command)]
ahead = sum("-pipe" in command for command in modules)
print(json.dumps({"ahead": ahead, "by_theano": len(modules) - ahead, "at_once": most[0]}))
