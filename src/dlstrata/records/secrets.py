"""Tells which of a run's values are secrets, and keeps them out of its record."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

HIDDEN = "***"
_SURE = r"passw(?:or)?d|passphrase|secret(?:[_-]?key)?|(?:api|access|private)[_-]?key"
_LIKELY = r"token|key|auth|credentials?"  # A tokenizer's options have these names too.
_SECRET_VARIABLE = re.compile(rf"{_SURE}|token(?!iz)|(^|_)(pass|pwd|key|auth|cred\w*)(_|$)", re.IGNORECASE)
_OPTION = re.compile(r"--?[\w-]+")
_ASSIGNED = re.compile(
    rf"""(?:(?P<sure>{_SURE})|{_LIKELY})['"]?\]?(?:[ \t]{{0,9}}[:=][ \t]{{0,9}}|(?P<spaced> ))"""
    r"""(?:(['"])(?P<quoted>[^'"\n]{4,200})\3|(?P<bare>[\w+/=@!#%^*~-]{4,200})(?![^\s&;'"]))""",
    re.IGNORECASE,
)
_BY_ITS_FORM = re.compile(
    r"://[^\s/:@]{1,100}:(?P<password>[^\s@]{1,200})@|https?://(?P<login>[\w-]{16,200})@"
    r"|(?P<token>\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{16,2000})"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=]{20,}")
_HARMLESS = re.compile(r"[-+.\de]{0,5}|\d*\.\d+|true|false|yes|no|on|off|none|\.{0,2}/\S*", re.IGNORECASE)


@dataclass(frozen=True)
class Secrets:
    values: Mapping[str, str]  # Each is under its variable's name, or under a number.

    def hide(self, text: str) -> str:
        """Hide these values, and whatever else looks like a password or a token."""
        for value in sorted({*self.values.values(), *_in_text(text)}, key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        return text


def find(variables: Mapping[str, str], unseen: Collection[str], words: Sequence[str]) -> Secrets:
    """`unseen` are the variables that the user passed by name alone, as people do to keep a value private."""
    found = {
        re.sub(r"\W", "_", name, flags=re.ASCII): value
        for name, value in variables.items()
        if (name in unseen or _SECRET_VARIABLE.search(name) or _RANDOM.fullmatch(value))
        and len(value) > 3
        and not _HARMLESS.fullmatch(value)
    }
    pairs = [f'{a}="{b}"' for a, b in pairwise(words) if _OPTION.fullmatch(a) and b[:1] != "-"]
    pairs += ['{}="{}"'.format(*word.split("=", 1)) for word in words if re.match(r"[\w-]+=", word)]
    others = dict.fromkeys(one for text in (*variables.values(), *words, *pairs) for one in _in_text(text))
    numbered = enumerate((one for one in others if one not in found.values()), 1)
    return Secrets(found | {str(number): value for number, value in numbered})


def _in_text(text: str) -> Iterator[str]:
    for match in _BY_ITS_FORM.finditer(text):
        yield match["password"] or match["login"] or match["token"]
    for match in _ASSIGNED.finditer(text):
        value = match["quoted"] or match["bare"]
        is_option = _OPTION.fullmatch(text[max(match.start() - 40, 0) : match.start() + 1].split()[-1])
        if (match["spaced"] and not is_option) or _HARMLESS.fullmatch(value):
            continue
        if match["sure"] or (len(value) >= 8 and re.search(r"\d", value) and re.search("[A-Za-z]", value)):
            yield value
