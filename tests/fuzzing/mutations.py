"""Ways to damage an input."""

import json
import re

import tomli_w
from support.saved import SAVED_AS

from dlstrata import files

_PIECES = [bytes([byte]) for byte in b"\0\n\r\t\\'\"`()[]{}<>$@;=#-:^ ,./*?!%&|+~019\xff\x1b"]
_PIECES += [b"../outside/secret.txt", b"link/secret.txt", b"loop", b"/nowhere/a", b"link/secret.toml"]
_PIECES += [b"9" * 5000, b"\\ud800", b"\\u0000", *(text.encode() for text in "²٣İé\u2028")]
_VALUES = [True, False, 0, -1, 10**30, 1.5, 1e308, "", " ", "a", "1", "*", "9.2", "\0", "²", [], {}]
_VALUES += ["../outside/secret.toml", "link/secret.toml", "loop", "a" * 5000, [[]], [{}], ["a", 1], {"a": {}}]
_TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)


def mutate(chance, data, others):
    """Apply one to eight changes. `others` are inputs to take parts from."""
    if chance.random() < 0.4 and (changed := _change_a_value(chance, data)):
        return changed
    for _ in range(chance.choice([1, 1, 2, 3, 8])):
        start, end = _span(chance, data)
        other = chance.choice(others)
        piece = chance.choice(
            [
                b"",
                chance.choice(_PIECES),
                chance.choice(_PIECES) + data[start:end],
                other[slice(*_span(chance, other))],
                data[start:end] * 2,
                data[start:end].swapcase(),
                chance.randbytes(end - start),
            ]
        )
        data = data[:start] + piece + data[end:]
    if chance.random() < 0.02 and data.isascii():
        return chance.choice(list(SAVED_AS.values()))(data.decode())
    return data


def pump(chance, data):
    """Return a function that repeats one part of the input up to a size, which shows superlinear cost."""
    start, end = _span(chance, data)
    part = data[start:end] or chance.choice(_PIECES)
    if chance.random() < 0.2:
        part, end = chance.choice([b" ", b" ", b"\n", b"a", b"1"]), start
    elif chance.random() < 0.2:  # Whole lines.
        start, end = data.rfind(b"\n", 0, start) + 1, data.find(b"\n", end) + 1 or len(data)
        part = data[start:end] or part
    # Some costs grow only with the number of different names.
    words = list(re.finditer(rb"\w+", part))
    cut = chance.choice(words).end() if words and chance.random() < 0.4 else None
    tail = data[end:] if chance.random() < 0.8 else b""

    def of_size(size):
        if cut is None:
            return data[:start] + part * (size // len(part)) + tail
        copies = (b"%s%06d%s" % (part[:cut], number, part[cut:]) for number in range(size // (len(part) + 6)))
        return data[:start] + b"".join(copies) + tail

    return of_size


def _span(chance, data):
    start = chance.randrange(len(data) + 1)
    if chance.random() < 0.7:
        while start and data[start - 1 : start].isalnum():
            start -= 1
    end = start
    for _ in range(chance.choice([0, 1, 1, 1, 2, 3, 5, 12])):
        end = token.end() if (token := _TOKEN.match(data, end)) else end
    return start, end


def _change_a_value(chance, data):
    """Replace, move or drop a value of a JSON or TOML document, which stays well-formed."""
    for parse, write in ((files.parse_json, json.dumps), (files.parse_toml, tomli_w.dumps)):
        try:
            document = parse(data.decode())
            places = list(_places(document))
            for _ in range(chance.randint(1, 3)):
                (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
                namesakes = [one[name] for one, name in places if name == key]
                values = [chance.choice(_VALUES), other[other_key], chance.choice(namesakes)]
                holder[key] = json.loads(json.dumps(chance.choice(values), default=str))
            if isinstance(holder, dict) and chance.random() < 0.2:
                del holder[key]
            return write(document).encode()
        except (ValueError, TypeError, IndexError):
            continue
    return None


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])
