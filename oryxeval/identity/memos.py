"""Caches that outlive the code which filled them.

Keys leave out what calls have cached, on the ground that the same code would cache the same
again. That fails when a process lives on: a notebook redefines a helper or a constant, and a
cache goes on giving the old answer. Outputs made that way are real, but no fresh process would
make them, so their key also names the code that filled the cache.
"""

from collections.abc import Collection

from oryxeval.identity import graph, state
from oryxeval.identity.graph import Node
from oryxstore.keys import Key

Memo = tuple[int, object]

_filled_by: dict[Memo, dict[str, set[Key]]] = {}
_alive: dict[int, object] = {}


def remember(nodes: Collection[Node]) -> None:
    """Note the code behind each filled cache, unless older code is known to have filled it."""
    for memo, users in _filled(nodes).items():
        known = _filled_by.setdefault(memo, {})
        for label in {node.label for node in users} - set(known):
            known[label] = {graph.digest_of([node]) for node in users if node.label == label}


def outdated(nodes: Collection[Node]) -> dict[str, set[Key]]:
    """For each user of a cache that other code filled, the digest of that code."""
    for memo in [memo for memo in _filled_by if not _is_filled(memo)]:
        del _filled_by[memo]
    remember(nodes)
    return {
        node.label: known
        for memo, users in _filled(nodes).items()
        for node in users
        if graph.digest_of([node]) not in (known := _filled_by[memo][node.label])
    }


def _filled(nodes: Collection[Node]) -> dict[Memo, list[Node]]:
    filled: dict[Memo, list[Node]] = {}
    for node in nodes:
        for key, cache in node.found.caches.items():
            if hasattr(type(cache), "cache_info"):
                _alive[key] = cache
                if _is_filled((key, None)):
                    filled.setdefault((key, None), []).append(node)
        for memo in filter(_is_filled, node.found.memos):
            # A dict cannot fill itself: the functions that name it do.
            users = [node] if node.found.functions else [n for n in nodes if node in n.edges]
            filled.setdefault(memo, []).extend(users)
    return filled


def _is_filled(memo: Memo) -> bool:
    if memo[0] in _alive:
        return bool(_alive[memo[0]].cache_info().currsize)  # type: ignore[attr-defined]
    return state.filled(*memo)
