"""Which release of a library an import name stands for, without reading every distribution."""

import json
import os
import re
import sys
from functools import cache
from importlib.util import find_spec

from oryxeval.identity.hook import LIBRARY, OWN, STDLIB, origin
from oryxstore.keys import blob_id, digest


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
        return origin(file) if package != "__main__" else "project"
    if package in sys.stdlib_module_names and package in sys.modules:
        return STDLIB
    if package == "__main__" or package.startswith("<"):
        return "project"
    place = locate(package)
    if place:
        return origin(place)
    if package in sys.stdlib_module_names:
        return STDLIB
    return "project" if package in sys.modules else None


def release(package: str) -> str:
    place = locate(package)
    return _release(package, place) if place else "not installed"


@cache
def _release(package: str, place: str) -> str:
    """Looked up once, since an upgrade does not change what this process has loaded."""
    folder = os.path.dirname(place)
    if os.path.basename(place).startswith("__init__."):
        folder = os.path.dirname(folder)
    records = _distributions(folder, os.stat(folder).st_mtime_ns) if os.path.isdir(folder) else []
    owners = [name for name in records if _normal(name.partition("-")[0]) == _normal(package)]
    if not owners and origin(place) == LIBRARY:
        owners = [name for name in records if package in _top_levels(os.path.join(folder, name))]
    if owners:
        return " ".join(_version(os.path.join(folder, name)) for name in owners)
    if origin(place) != LIBRARY:
        return ""
    # Copied in by hand, so only its text can tell one release from the next.
    files = [place]
    if folder != os.path.dirname(place) or os.path.isdir(place):
        tree = sorted(os.walk(os.path.join(folder, package)))
        files = [
            os.path.join(at, n) for at, _, names in tree for n in sorted(names) if n.endswith(".py")
        ]
    return digest([blob_id(_read(file)) for file in files]).hex()[:12]


@cache
def _distributions(folder: str, as_of: int) -> list[str]:
    return sorted(name for name in os.listdir(folder) if name.endswith(".dist-info"))


@cache
def _top_levels(record: str) -> set[str]:
    declared = _read(os.path.join(record, "top_level.txt")).split()
    found = declared or re.findall(rb"(?m)^\w+(?=[/.])", _read(os.path.join(record, "RECORD")))
    return {name.decode() for name in set(found)}


def _version(record: str) -> str:
    stated = re.search(rb"(?m)^Version: *(\S+)", _read(os.path.join(record, "METADATA"), 4096))
    version = stated[1].decode() if stated else os.path.basename(record)
    link = _read(os.path.join(record, "direct_url.json"))
    if not link or json.loads(link).get("dir_info", {}).get("editable"):
        return version
    # Installed from a folder or a branch, where the code moves on under one version.
    hashes = re.findall(rb"(?m)^\w.*\.py,.*", _read(os.path.join(record, "RECORD")))
    return f"{version}+{digest(sorted(hashes)).hex()[:8]}"


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _read(path: str, size: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError:
        return b""
