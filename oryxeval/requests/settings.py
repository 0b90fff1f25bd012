"""What a user may say about requests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from oryxstore.errors import InputError


@dataclass(frozen=True)
class Requests:
    """How a sweep treats its requests to models. The defaults suit the well-known providers.

    Args:
        also: More paid endpoints to record and replay, as URL patterns such as
            `"https://search.example/v1/*"`.
        ignore: Regular expressions for text in a request that varies and does not matter.
        per_minute: The most requests to send in a minute.
        replay: False sends every request and re-checks nothing. Usage is still recorded.
    """

    also: Sequence[str] = ()
    ignore: Sequence[str] = ()
    per_minute: float | None = None
    replay: bool = True

    def __post_init__(self) -> None:
        for name in ("also", "ignore"):
            given = getattr(self, name)
            patterns = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(isinstance(pattern, str) and pattern for pattern in patterns):
                raise InputError(f"Requests({name}=) takes a list of patterns, not {given!r}.")
            object.__setattr__(self, name, patterns)
        for pattern in self.ignore:
            try:
                re.compile(pattern)
            except re.error as error:
                problem = f"Requests(ignore=): {pattern!r} is no regular expression: {error}."
                raise InputError(problem) from None
        rate = self.per_minute
        if rate is not None and (type(rate) not in (int, float) or not rate > 0):
            raise InputError(f"Requests(per_minute=) must be a number above 0, not {rate!r}.")

    def adds(self, url: str) -> bool:
        """Whether `also` names this address. A pattern may leave out the scheme and the query."""
        if not self.also:
            return False
        forms = [url, url.partition("?")[0]]
        forms += [form.partition("://")[2] for form in forms]
        return any(fnmatchcase(form, pattern) for pattern in self.also for form in forms)

    def masked(self, text: str) -> str:
        """The text without what `ignore` matches."""
        for pattern in self.ignore:
            text = re.sub(pattern, "<ignored>", text)
        return text
