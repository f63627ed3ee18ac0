"""Tells which of a run's values are secrets, and keeps them out of its record."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

HIDDEN = "***"
_SURE = r"passw(?:or)?d|passphrase|secret(?:[_-]?key)?|(?:api|access|private)[_-]?key"
_SURE_VARIABLE = re.compile(rf"{_SURE}|(^|_)(pass|pwd|cred\w*)$", re.IGNORECASE)
_TOKEN_VARIABLE = re.compile("token(?!s|iz)", re.IGNORECASE)
_LIKELY_VARIABLE = re.compile("(^|_)(key|auth)$", re.IGNORECASE)
_SURE_OPTION = re.compile(rf"--?[\w-]*(?:{_SURE})", re.IGNORECASE)
_OPTION = re.compile(r"--?[\w-]+")
_ASSIGNED = re.compile(
    rf"""(?P<name>(?P<sure>{_SURE})|token|auth|credentials?|(?P<key>key))['"]?\]?"""
    r"""(?:[ \t]{0,9}[:=][ \t]{0,9}|(?P<spaced> ))"""
    r"""(?:(?P<quote>['"])(?P<quoted>[^'"\n]{4,200})(?P=quote)|(?P<bare>[\w+/=@!#%^*~.-]{4,200})(?![^\s&;'"]))""",
    re.IGNORECASE,
)
_BY_ITS_FORM = re.compile(
    r"://[^\s/:@]{1,100}:([^\s@]{1,200})@|https?://([\w-]{16,200})@"
    r"|\b(hf_[A-Za-z0-9]{30,200}|(?:gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA|AIza|eyJ)"
    r"(?=[\w.-]{0,60}\d)[\w.-]{16,2000})"
    r"|Authorization: ?\w{1,20} ([\w+/=.~-]{4,2000})"
    r"|curl [^\n]{0,200}?(?:-u|--user) [\w.@-]{1,100}:([^\s'\"]{4,200})"
)
_RANDOM = re.compile(
    r"(?=.*\d)([0-9a-f]{20,}|(?=.*[a-z])(?=.*[A-Z])([A-Za-z0-9+=]{20,}|[A-Za-z0-9+/=]{40,}))"
)
_NUMBER = re.compile(r"[-+]?\d{0,12}\.?\d{1,20}(e[-+]?\d+)?", re.IGNORECASE)
_PLAIN = re.compile(r"|true|false|yes|no|on|off|none|[01]|\.{0,2}/\S*|\$\{?\w+\}?", re.IGNORECASE)


@dataclass(frozen=True)
class Secrets:
    """Each secret is under its variable's name, or under a number."""

    values: Mapping[str, str]  # These are hidden wherever they stand.
    # A value such as `train` also means other things. It is hidden only in the one word that starts so.
    common: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def hide(self, text: str) -> str:
        """Hide these values, and whatever else looks like a password or a token."""
        for start, value in self.common.values():
            if text == start + value:
                return start + HIDDEN
        for value in sorted(self.values.values(), key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        parts, done = [], 0
        for first, last in sorted(_spans(text)):
            parts += [text[done:first], HIDDEN] if first >= done else []
            done = max(done, last)
        return "".join([*parts, text[done:]])

    def of_a_variable(self, name: str, value: str) -> str:
        return HIDDEN if (f"{name}=", value) in self.common.values() else self.hide(value)


def find(
    variables: Mapping[str, str], unseen: Collection[str], words: Sequence[str], swept: Collection[str] = ()
) -> Secrets:
    """`unseen` are the variables that the user passed by name alone, as people do to keep a value private.

    `swept` are a sweep's names. A value with one of those must stay, or the tasks would not get theirs.
    """
    found: dict[str, tuple[str, str, bool]] = {}  # The word's start, the value, and whether that is rare.
    for name, value in variables.items():
        is_sure, is_token = _SURE_VARIABLE.search(name), _TOKEN_VARIABLE.search(name)
        is_random = _RANDOM.fullmatch(value) and not os.path.exists(value)  # noqa: PTH110 - It never raises.
        if (_PLAIN.fullmatch(value) and not is_random) or (_NUMBER.fullmatch(value) and not is_sure):
            continue
        if is_sure or is_token or is_random or name in unseen or _LIKELY_VARIABLE.search(name):
            is_rare = len(value) > (3 if is_sure or is_token else 10 if value.isalpha() else 6)
            found[re.sub(r"\W", "_", name, flags=re.ASCII)] = (f"{name}=", value, is_rare)
    others = [("", text[a:b], True) for text in (*variables.values(), *words) for a, b in _spans(text)]
    for before, word in zip(["", *words], words, strict=False):
        option, equals, value = word.partition("=") if word[:1] == "-" else (before, "", word)
        if _SURE_OPTION.fullmatch(option) and not _PLAIN.fullmatch(value):
            others.append((option + equals if equals else "", value, len(value) > 3))
        elif _OPTION.fullmatch(option) and not equals and not re.search(r"\s", value):
            others += [("", pair[a:b], True) for pair in [f'{option}="{value}"'] for a, b in _spans(pair)]
    known = {value for _, value, is_rare in found.values() if is_rare}
    new = {one[1]: one for one in others if one[1] not in known}
    found |= {str(number): one for number, one in enumerate(new.values(), 1)}
    kept = {key: one for key, one in found.items() if not any(f"{{{name}}}" in one[1] for name in swept)}
    return Secrets(
        {key: value for key, (_, value, is_rare) in kept.items() if is_rare},
        {key: (start, value) for key, (start, value, is_rare) in kept.items() if not is_rare},
    )


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for match in _BY_ITS_FORM.finditer(text):
        yield match.span(match.lastindex or 0)
    for match in _ASSIGNED.finditer(text):
        group = "quoted" if match["quoted"] else "bare"
        value = match[group]
        is_option = _OPTION.fullmatch(text[max(match.start() - 40, 0) : match.start() + 1].split()[-1])
        is_code = group == "bare" and "." in value and not (is_option or match["name"].isupper())
        if (match["spaced"] and not is_option) or is_code or _PLAIN.fullmatch(value):
            continue
        # Tokenizers and dictionaries have tokens and keys too.
        is_mixed = len(value) > 7 and re.search(r"\d", value) and re.search("[A-Za-z]", value)
        if match["sure"] or (_RANDOM.fullmatch(value) if match["key"] else is_mixed):
            yield match.span(group)
