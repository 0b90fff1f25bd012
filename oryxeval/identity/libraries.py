"""Whose a module is, and which release of a library an import name stands for."""

import json
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from oryxeval.hook import LIBRARY, OWN, PROJECT, STDLIB, origin
from oryxstore.keys import blob_id, digest

if TYPE_CHECKING:
    from importlib.metadata import Distribution


def locate(package: str) -> str | None:
    """The file or folder behind a top-level import name, which is not imported to find out."""
    try:
        module = sys.modules.get(package)
        if file := getattr(module, "__file__", None):
            return str(file)
        spec = find_spec(package)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    return (
        spec.origin
        if spec.has_location
        else next(iter(spec.submodule_search_locations or ()), None)
    )


def home_of(module: str) -> str | None:
    """Whose a module is, as `hook.origin` puts it. None if there is no such module."""
    package = module.partition(".")[0]
    if package in ("oryxeval", "oryxstore"):
        return OWN
    if file := getattr(sys.modules.get(module), "__file__", None):
        return origin(file) if package != "__main__" else PROJECT
    if package in sys.stdlib_module_names and package in sys.modules:
        return STDLIB
    if package == "__main__" or package.startswith("<"):
        return PROJECT
    place = locate(package)
    if place:
        return origin(place)
    if package in sys.stdlib_module_names:
        return STDLIB
    return PROJECT if package in sys.modules else None


def release(package: str) -> str:
    place = locate(package)
    return _release(package, place) if place else "not installed"


@cache
def _release(package: str, place: str) -> str:
    """Looked up once, since an upgrade does not change what this process has loaded."""
    start = Path(place).parent if Path(place).name.startswith("__init__.") else Path(place)
    folder = str(start.parent)
    if origin(place) != LIBRARY and not _has_installs(folder):
        return ""
    from importlib import metadata  # It imports the email package.

    found = list(metadata.distributions(name=package, path=[folder]))
    if not found and origin(place) == LIBRARY:
        found = [each for each in metadata.distributions(path=[folder]) if _holds(each, package)]
    if found or origin(place) != LIBRARY:
        return " ".join(sorted(map(_version, found)))
    # Copied in by hand, so only its text can tell one release from the next.
    files = sorted(start.rglob("*.py")) if start.is_dir() else [start]
    return digest([blob_id(file.read_bytes()) for file in files]).hex()[:12]


@cache
def _has_installs(folder: str) -> bool:
    """Listing a folder once for each of its modules would take seconds in a large project."""
    return any(Path(folder).glob("*.dist-info"))


def _holds(distribution: "Distribution", package: str) -> bool:
    """`metadata.packages_distributions` would parse every list of files, which takes seconds."""
    listed = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
    return bool(re.search(rf"(?m)^{re.escape(package)}([/.]|$)", listed))


def _version(distribution: "Distribution") -> str:
    link = distribution.read_text("direct_url.json")
    if not link or json.loads(link).get("dir_info", {}).get("editable"):
        return distribution.version
    # Installed from a folder or a branch, where the code moves on under one version.
    hashes = re.findall(rb"(?m)^\w.*\.py,.*", (distribution.read_text("RECORD") or "").encode())
    return f"{distribution.version}+{digest(sorted(hashes)).hex()[:8]}"
