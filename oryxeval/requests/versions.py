"""Which version of a model answered. A provider may move an alias while its replies are stored."""

import json
from collections.abc import Iterable

from oryxstore.records import Request, Row
from oryxstore.values import to_json


def versions_json(requests: Iterable[Request]) -> str | None:
    """For each model that was asked for, the versions that its replies named."""
    found: dict[str, dict[str, None]] = {}
    for request in requests:
        if request.model and request.version:
            found.setdefault(request.model, {})[request.version] = None
    return to_json({model: list(versions) for model, versions in found.items()}) if found else None


def mixed_versions(rows: Iterable[Row]) -> list[str]:
    """A warning, with its cure, for each alias that these rows have from several versions."""
    texts: set[tuple[str | None, str]] = set()
    for row in rows:
        if row.output.models:
            texts.add((row.output.models, "--reset"))
        for score in row.scores:
            if score.models:
                texts.add((score.models, "--rescore"))
    found: dict[tuple[str, str], set[str]] = {}
    for text, cure in texts:
        for model, versions in json.loads(text or "{}").items():
            found.setdefault((model, cure), set()).update(versions)
    return [
        f"These results mix replies from {' and '.join(sorted(versions))}, all asked for as "
        f"{model}, so a gap may be the model's doing. Draw them afresh with `oryx sweep {cure}`, "
        "and name a dated version of the model."
        for (model, cure), versions in sorted(found.items())
        if len(versions) > 1
    ]
