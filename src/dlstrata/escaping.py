"""Makes text from a stranger's files safe to show on a terminal."""

import re

# Control codes, the marks that reverse the direction of text, and the bytes of names that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def printable(text: str) -> str:
    r"""Write each unsafe character as an escape, such as \x1b. Line breaks and tabs stay."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1].replace(r"\udc", r"\x"), text)


def one_line(text: str) -> str:
    """Escape line breaks, with which a file's name could pass for a message of ours."""
    return text.replace("\n", r"\n")


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)
