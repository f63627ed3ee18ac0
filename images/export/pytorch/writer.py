"""Writes the steps of loaders/network.py as a torch.nn.Module."""

import re
from collections import Counter
from itertools import pairwise
from typing import Any, Dict, List, Tuple

import numpy as np
import onnx
import torch

from . import source
from .source import Names
from .traced import Traced

# In each call, {0} is an input, {all} all of them, and {settings} the settings as further arguments.
_FUNCTIONS = {
    name: f"F.{name}({{0}}{{settings}})" for name in ("relu", "elu", "selu", "leaky_relu", "softplus")
}
_FUNCTIONS |= {
    name: f"{{0}}.{name}({{bare}})" for name in ("tanh", "sigmoid", "softmax", "mean", "amax", "long")
}
_FUNCTIONS |= {
    "softsign": "F.softsign({0})",
    "contiguous": "{0}.clone(memory_format=torch.contiguous_format)",
    "exponential": "{0}.exp()",
    "hard_sigmoid": "hard_sigmoid({0})",
    "at_most": "{0}.clamp({bare})",
    "pad": "F.pad({0}{settings})",
    "pad_by_size": "pad_by_size({0}{settings})",
    "channels_first": "{0}.movedim(-1, 1)",
    "channels_last": "{0}.movedim(1, -1)",
    "swap": "{0}.transpose(1, {dim})",
    "flatten": "{0}.flatten({start_dim})",
    "reshape": "{0}.flatten(1).unflatten(1, {shape})",
    "view": "{0}.reshape({shape})",
    "permute": "{0}.permute({dims})",
    "select": "{0}.select({dim}, {index})",
    "repeat": "{0}.unsqueeze(1).repeat(1, {count}, 1)",
    "reversed": "{0}.flip(1)",
    "join_steps": "{0}.flatten(0, 1)",
    "split_steps": "{0}.unflatten(0, {1}.shape[:2])",
    "cat": "torch.cat([{all}]{settings})",
    "sum": "({0} + {1})",
    "difference": "({0} - {1})",
    "mul": "({0} * {1})",
    "scale": "({factor} * {0})",
    "max": "torch.where({0} >= {1}, {0}, {1})",
    "min": "torch.where({0} <= {1}, {0}, {1})",
    "differs": "({0} != {other})",
    "any": "{0}.any(-1)",
    "masked": "({0} * {1}.unsqueeze(-1))",
    "item": "{0}[{index}]",
}
_WITH_TIES = {"relu": "relu_as_theano({0})", "amax": "max_as_theano({0}{settings})"}
_MODULES = re.compile(
    r"Linear|Embedding|Upsample|PReLU|LSTM|GRU|RNN|(Alpha)?Dropout(\dd)?|(Conv(Transpose)?|(Max|Avg)Pool|BatchNorm)\dd"
)
_BY_PLACE = ("in_features", "out_features", "in_channels", "out_channels", "input_size", "hidden_size")
_BY_PLACE += ("num_features", "num_embeddings", "embedding_dim")  # type: ignore[assignment]
_FILE = '''"""A model that dlstrata exported. It needs only torch and safetensors.

    from model import load
    model = load()    # It is in evaluation mode. Call model.train() to go on learning.

The inputs and the outputs have the original's order of axes:
{ends}
"""

from pathlib import Path
{imports}
from safetensors.torch import load_file
from torch import {from_torch}


{definitions}


def load(path=Path(__file__).with_name("model.safetensors")):
    model = Model()
    model.load_state_dict(load_file(path))
    return model.eval()
'''


class Writer:
    def __init__(self, network: Dict[str, Any], original: Dict[str, Any], shares_ties: bool) -> None:
        """With `shares_ties`, a ReLU at 0 and a tie for a maximum have Theano's gradient."""
        self._network, self.original, self._shares_ties = network, original, shares_ties
        self.watched: List[str] = [name for name, _ in network["watched"]]
        made = {one["output"] for one in network["steps"] if one.get("function") == "sigmoid"}
        self.sigmoids = {n for n, (_, number) in enumerate(network["watched"]) if number in made}
        names = Names()
        self._attributes = [names.new(one["name"]) for one in network["modules"]]
        self._keys: List[Dict[str, str]] = [{} for _ in self._attributes]  # Each entry's name in its module.
        self.state: Dict[str, Any] = {}
        self.keys: List[str] = []
        own = [Names() for _ in self._attributes]
        for n, (module, key) in enumerate(network["entries"]):
            self._keys[module][key] = own[module].new(key.rpartition(" ")[0] or key)
            self.keys.append(f"{self._attributes[module]}.{self._keys[module][key]}")
            self.state[self.keys[-1]] = torch.from_numpy(
                np.array(original[f"state_{n}"], "float32", order="C")
            )
        self._classes: Dict[
            Tuple[str, str], str
        ] = {}  # The name of each traced class, by its kind and its body.
        self._class_names = Names()
        self.traced: List[str] = []
        self._constructor = [line for n in range(len(self._attributes)) for line in self._module(n)]

    def _module(self, number: int) -> List[str]:
        module, name = self._network["modules"][number], self._attributes[number]
        kind, settings, keys = module["kind"], module["settings"], self._keys[number]
        if kind == "Traced":
            made = self._traced(name, settings, keys)
        elif self._shares_ties and kind.startswith("MaxPool"):
            return []
        elif _MODULES.fullmatch(kind) or source.is_helper(kind):
            given = ", ".join(source.arguments(settings, _BY_PLACE))
            made = f"{'' if source.is_helper(kind) else 'nn.'}{kind}({given})"
        else:
            raise NotImplementedError("a layer is of no known kind")
        if "running_mean" in keys:
            self.state[f"{name}.num_batches_tracked"] = torch.tensor(0)
        frozen = [keys[key] for key in sorted(module["frozen"]) if not key.startswith("running_")]
        is_whole = frozen and len(frozen) == len([key for key in keys if not key.startswith("running_")])
        if is_whole:
            return [f"self.{name} = {made}.requires_grad_(False)"]
        return [f"self.{name} = {made}", *(f"self.{name}.{key}.requires_grad_(False)" for key in frozen)]

    def _traced(self, name: str, settings: Dict[str, Any], keys: Dict[str, str]) -> str:
        in_order = sorted(keys, key=lambda key: int(key.rpartition(" ")[2]))
        shapes = {keys[key]: tuple(self.state[f"{name}.{keys[key]}"].shape) for key in in_order}
        traced = Traced(onnx.load(f"piece_{int(settings['piece'])}.onnx"), shapes, self._shares_ties)
        self.state |= {f"{name}.{key}": array for key, array in traced.buffers.items()}
        self.traced.append(name)
        key = (settings["name"], traced.body)
        if key not in self._classes:
            self._classes[key] = self._class_names.new(settings["name"][:1].upper() + settings["name"][1:])
        return f"{self._classes[key]}()"

    def _call(self, step: Dict[str, Any], inputs: List[str]) -> str:
        if "module" in step:
            module = self._network["modules"][step["module"]]
            if self._shares_ties and module["kind"].startswith("MaxPool"):
                return f"max_pool_as_theano({', '.join([*inputs, *source.arguments(module['settings'])])})"
            return f"self.{self._attributes[step['module']]}({', '.join(inputs)})"
        function, settings = step["function"], step["settings"]
        if function == "states":
            return f"({', '.join(f'{one}[None]' for one in inputs)})"
        form = (_FUNCTIONS | _WITH_TIES if self._shares_ties else _FUNCTIONS)[function]
        named = source.arguments(settings)
        fields = {"start_dim": "1"} | {name: source.literal(value) for name, value in settings.items()}
        fields |= {
            "all": ", ".join(inputs),
            "bare": ", ".join(named),
            "settings": "".join(f", {a}" for a in named),
        }
        return form.format(*inputs, **fields)

    def _forward(self, is_watched: bool) -> Tuple[List[str], List[str]]:
        """Return the inputs' names, and the lines. Each layer gets one, as does what is used twice."""
        network, names = self._network, Names(self._classes.values())
        outputs = [number for _, number in network["outputs"]]
        steps = _needed(network["steps"], outputs)
        watched = {number: n for n, (_, number) in enumerate(network["watched"])}
        reads = [
            n for one in steps for n in one["inputs"] * (2 if one.get("function") in ("max", "min") else 1)
        ]
        uses, readers = Counter(reads + outputs), {n: one for one in steps for n in one["inputs"]}
        lines = [one for one in steps if uses[one["output"]] > 1 or _ends_a_layer(one, readers, watched)]
        following = {a["output"]: b for a, b in pairwise(lines)}
        texts: Dict[Any, str] = {None: "None"} | {
            number: names.new(name) for name, number, _ in network["inputs"]
        }
        inputs, code = [texts[number] for _, number, _ in network["inputs"]], []
        for step in steps:
            number, given = step["output"], [texts[n] for n in step["inputs"]]
            if is_watched and number in watched and step.get("function") == "relu":
                given = [f"watch.before_relu({watched[number]}, {given[0]})"]
            text = self._call(step, given)
            texts[number] = f"watch({watched[number]}, {text})" if is_watched and number in watched else text
            if any(step is one for one in lines):
                reader = readers.get(number)
                while reader and not any(reader is one for one in lines):
                    reader = readers.get(reader["output"])
                is_passed_on = uses[number] == 1 and reader is following.get(number)
                name = "x" if is_passed_on else names.new(_stem(step))
                code.append(f"{name} = {texts[number]}")
                texts[number] = name
        return inputs, [*code, f"return {', '.join(texts[number] for number in outputs)}"]

    def text(self, is_watched: bool = False) -> str:
        """If it is watched, each layer's output also passes through the proof's function `watch`."""
        inputs, lines = self._forward(is_watched)
        methods = [
            "def __init__(self):\n        " + "\n        ".join(["super().__init__()", *self._constructor]),
            f"def forward(self, {', '.join(inputs)}):\n        " + "\n        ".join(lines),
        ]
        classes = [f"class {name}(nn.Module):\n{body}" for (_, body), name in self._classes.items()]
        classes.append("class Model(nn.Module):\n    " + "\n\n    ".join(methods))
        definitions = "\n\n\n".join([*source.helpers("\n".join(classes)), *classes])
        shapes = [[int(n) if n else "any" for n in shape] for _, _, shape in self._network["inputs"]]
        ends = [f"{name}: {' x '.join(map(str, shape))}" for name, shape in zip(inputs, shapes)]
        outputs = Names()
        ends.append("returns " + ", ".join(outputs.new(name) for name, _ in self._network["outputs"]))
        imports = {
            "Any": "from typing import Any\n",
            "torch": "\nimport torch",
            "F": "\nimport torch.nn.functional as F",
        }
        return _FILE.format(
            ends="\n".join(f"    {line}" for line in ends),
            imports="".join(line for name, line in imports.items() if re.search(rf"\b{name}\b", definitions)),
            from_torch="Tensor, nn" if "Tensor" in definitions else "nn",
            definitions=definitions,
        )


def _needed(steps: List[Dict[str, Any]], outputs: List[int]) -> List[Dict[str, Any]]:
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if step["output"] in wanted:
            kept.append(step)
            wanted.update(step["inputs"])
    return kept[::-1]


def _ends_a_layer(step: Dict[str, Any], readers: Dict[int, Any], watched: Dict[int, int]) -> bool:
    reader = readers.get(step["output"])
    return step["output"] in watched or not reader or reader["layer"] not in (step["layer"], "")


def _stem(step: Dict[str, Any]) -> str:
    return "mask" if step.get("function") in ("differs", "any") else step["layer"] or "output"
