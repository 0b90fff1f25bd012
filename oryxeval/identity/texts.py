"""Text as it goes into keys."""

import os
import re

from oryxeval.identity import left_out
from oryxstore import secrets
from oryxstore.project import Project


class Texts:
    """Makes text the same in every clone, and with every API key unless `with_keys`."""

    def __init__(self, project: Project, with_keys: bool = False) -> None:
        self.with_keys = with_keys
        self._keys = left_out.keys_in_environment()
        places = {str(project.root): "<root>", str(project.store_dir): "<store>"}
        self._places = [
            (place, re.compile(re.escape(place) + r"(?![\w.-])"), mark)
            for place, mark in sorted(places.items(), key=lambda pair: -len(pair[0]))
            if os.path.dirname(place) != place
        ]

    def portable(self, text: str) -> str:
        for place, pattern, mark in self._places:
            if place in text:
                text = pattern.sub(mark, text)
        return text if self.with_keys else left_out.without_keys(text, self._keys)

    def is_key(self, name: str, value: object) -> bool:
        """Whether to leave a value out as a credential. One that only may be is still hidden."""
        if isinstance(value, str) and secrets.is_credential(name, value):
            secrets.remember(value)
        unset = value is None and left_out.is_credential_name(name)
        return not self.with_keys and (unset or left_out.is_key(name, value))
