"""Telling credentials from settings, and keeping them out of the store.

A missed credential leaks, and a setting taken for one is needlessly hidden. So a name such as
`api_key` settles it alone, while an everyday word (`token`, `key`, `secret`) needs a value that
looks issued by a machine too. Hiding changes only what is stored and shown: see `placeholders`.
"""

import os
import re
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any

from oryxstore.placeholders import KNOWN, MARK, PREFIXES
from oryxstore.records import Output

REDACTED = "[redacted]"
_SHORTEST = 8
"""Shorter values are placeholders such as "ollama", and would be found in honest text."""

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_CERTAIN = re.compile(
    r"(^|_)(api_?keys?|(secret|private|access|subscription|signing)_key"
    r"|(api|access|auth|bearer|refresh|session|security|hf|github)_token"
    r"|(api|app|client|webhook)_secret|access_key_id)(_\d+)?$"
)
_LIKELY = re.compile(
    r"(^|_)(token|secret|password|passwd|passphrase|credentials?|auth|authorization|cookie)(_\d+)?$"
)
_POSSIBLE = re.compile(r"(^|_)(key|pat|pass|pwd|signature|sig)(_\d+)?$|api_?key|secret_")
_NOT_ISSUED = re.compile(r"(^|_)(eos|bos|pad|unk|sep|stop|end|start|mask|cache|sort|prompt)_")
_ISSUED = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~:-]{20,}")
_RANDOM_RUN = re.compile(r"(?<![A-Za-z\d])(?![A-Z]?[a-z]+\d{0,2}(?![A-Za-z\d]))[A-Za-z\d]{11}")
"""What a key has, and a model's name or a path, made of words and short numbers, has not."""
_KEY_SHAPED = re.compile(rf"\b(?:{'|'.join(PREFIXES)})(?=[\w.*-]*[\dA-Z])[\w.*-]{{12,}}")
_BEARER = re.compile(r"\b([Bb]earer |Basic |Token )(?![a-z]+\b(?![_.=-]\w))[\w+/=.~-]{8,}")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^/\s@]+)(?=@)")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w-]{1,64})=([\w%+/=.~-]{8,})")
_ASSIGNED = re.compile(r"""\b([\w-]{1,64})(\\?["']?\s?[=:]\s?\\?["']?)(?=([\w+/=.~-]{8,}))""")
_SETTINGS_FILE = re.compile(r"(^|\.)env($|\.)|key|token|secret|passw|credential|config|settings")
_SETTING = re.compile(r"""([\w-]{1,64})["']?\s*[=:]\s*["']?([^\s"',]+)""")
_LONGEST_SETTINGS = 1 << 16

hide, reveal, behind = KNOWN.hide, KNOWN.reveal, KNOWN.behind


def is_credential(name: object, value: object, *, wary: bool = False) -> bool:
    """Whether a named value is a credential. `wary` gives a likely name the benefit of doubt."""
    if not isinstance(name, str) or not isinstance(value, str) or not (grade := _grade(name)):
        return False
    if re.fullmatch(r"([Bb]earer|Basic|Token) \S+", value) or _KEY_SHAPED.fullmatch(value):
        return True
    if " " in value.strip():  # prose, as in a table of topics with one called "api_key"
        return name.lower().endswith("cookie") and bool(re.match(r"[\w-]+=", value))
    if grade == "certain":
        return True
    if value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value)):
        return False
    if wary and grade == "likely":
        ordinary = len(value) < _SHORTEST or value.isdigit() or _is_word(value)
        return not ordinary or "pass" in name.lower()
    return bool(_ISSUED.fullmatch(value) and _RANDOM_RUN.search(value))


def _is_word(value: str) -> bool:
    return value.isalpha() and len(value) < 12


@lru_cache(maxsize=4096)
def _grade(name: str) -> str | None:
    if len(name) > 80:
        return None
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    if _CERTAIN.search(words):
        return "certain"
    if _NOT_ISSUED.search(words):
        return None
    return "likely" if _LIKELY.search(words) else "possible" if _POSSIBLE.search(words) else None


def without_password(text: str) -> str:
    """The text with the password of any URL in it removed, and any key in its query."""
    if "://" not in text:
        return text
    for key in _query_keys(text):
        text = text.replace(key, REDACTED)
    return _URL_PASSWORD.sub(rf"\1{REDACTED}", text)


def _query_keys(text: str) -> list[str]:
    return [value for name, value in _URL_PARAMETER.findall(text) if is_credential(name, value)]


def learn(holder: object) -> None:
    """Remember the credentials in parameters, headers, variables or a model object."""
    pending: list[tuple[object, object, int]] = [(None, holder, 0)]
    seen = set()
    while pending:
        name, value, depth = pending.pop()
        if isinstance(value, str):
            if is_credential(name, value, wary=True) or _KEY_SHAPED.fullmatch(value):
                remember(value)
            elif "://" in value:
                passwords = [password for _, password in _URL_PASSWORD.findall(value)]
                for secret in passwords + _query_keys(value):
                    remember(secret)
        elif depth < 6 and id(value) not in seen:
            seen.add(id(value))
            pending += [(key or name, item, depth + 1) for key, item in _members(value)]


def learn_environment() -> None:
    learn(os.environ.copy())


def learn_file(path: str) -> None:
    """Remember the credentials in a file that a call has read, if its name suggests any."""
    name = os.path.basename(path).lower()
    if not _SETTINGS_FILE.search(name):
        return
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            content = file.read(_LONGEST_SETTINGS).strip()
    except OSError:
        return
    learn({name.lstrip(".").partition(".")[0]: content})  # a file that is one key
    for setting, value in _SETTING.findall(content):
        learn({setting: value})


@lru_cache(maxsize=256)
def remember(secret: str) -> None:
    """Know a credential for as long as this process runs."""
    secret = re.sub(r"^([Bb]earer|Basic|Token) ", "", secret.strip())
    if len(secret) >= _SHORTEST and not _is_word(secret) and not secret.startswith(MARK):
        KNOWN.add(secret)


def hide_value(value: str, shape: str | None) -> tuple[str, str | None]:
    """`hide` for an encoded value and its shape. It also looks for key shapes inside bytes."""
    if shape and '"byte' in shape:
        KNOWN.add_from_bytes(value)
    return hide(value), shape and hide(shape)


def revealed(output: Output) -> Output | None:
    """The output as the function gave it, or None if a credential in it is not known here."""
    for field in ("value", "shape", "attributes", "artifacts", "trace"):
        if (stored := getattr(output, field)) and MARK in stored:
            if (original := reveal(stored)) is None:
                return None
            output = output._replace(**{field: original})  # type: ignore[arg-type]
    return output


def text(given: str) -> str:
    """Remove the known credentials, for good."""
    return KNOWN.remove(given, REDACTED)


def message(given: str) -> str:
    """Also remove what merely looks like a key: servers echo keys that we never saw."""
    for name, _, value in _ASSIGNED.findall(given):
        if is_credential(name, value, wary=True) and not value.isalpha():
            given = given.replace(value, REDACTED)
    given = _BEARER.sub(rf"\1{REDACTED}", without_password(text(given)))
    return _KEY_SHAPED.sub(REDACTED, given)


def shown(value: object) -> Any:
    """Parameters as JSON data to show. Objects appear by name, never by their insides."""
    learn(value)
    return _shown(None, value, 0)


def _shown(name: object, value: object, depth: int) -> Any:
    if is_credential(name, value, wary=True):
        return REDACTED
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else str(value)
    if depth > 20:
        return "..."
    if isinstance(value, Mapping):
        return {text(str(key)): _shown(key, item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_shown(name, item, depth + 1) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    return text(without_password(_name_of(value)))


def _members(value: object) -> list[tuple[object, object]]:
    if isinstance(value, Mapping):
        try:
            return list(value.items())
        except NotImplementedError:  # a connection pool
            return []
    if isinstance(value, list | tuple):
        if len(value) == 2 and isinstance(value[0], str) and _grade(value[0]):
            return [(value[0], value[1])]
        return [(None, item) for item in value]
    if isinstance(value, partial):
        return [(None, value.args), *value.keywords.items()]
    if isinstance(value, type | type(os)):
        return []
    if hasattr(type(value), "get_secret_value"):
        return [("api_key", value.get_secret_value())]  # type: ignore[attr-defined]
    return list(getattr(value, "__dict__", {}).items())


def _name_of(value: object) -> str:
    if isinstance(value, PurePath):
        return value.as_posix()
    for attribute in ("__qualname__", "model_name"):
        if isinstance(name := getattr(value, attribute, None), str):
            return name
    text = str(value)
    return type(value).__name__ if " at 0x" in text and not isinstance(value, str) else text
