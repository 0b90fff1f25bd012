"""What a function depends on, as a graph of functions, classes, values and statements."""

from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, Protocol

from oryxstore.keys import Key, digest

Namespace = dict[str, Any]
"""A module's globals."""


@dataclass
class Reached:
    """What was met on the way through the code. It tells which files and variables it may use."""

    files: set[str] = field(default_factory=set)
    """Project modules."""
    modules: set[str] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)
    """Installed packages whose release counts."""
    names: set[str] = field(default_factory=set)
    """Strings that might name a file or a variable."""
    keys: set[str] = field(default_factory=set)
    """Plain words that are a dict's keys."""
    paths: set[str] = field(default_factory=set)
    """Strings known to be paths, whether or not anything is there."""
    arguments: set[str] = field(default_factory=set)
    """Files and folders that the arm's own arguments name."""
    variables: set[str] = field(default_factory=set)
    """Those that settings classes take from the environment, as `probes.ENV` names them."""
    attributes: set[str] = field(default_factory=set)
    """Every attribute name that the code mentions."""
    unkeyed: dict[tuple[str, int], object] = field(default_factory=dict)
    """Attributes that count only if they are mentioned, by name and id."""
    functions: set[CodeType] = field(default_factory=set)
    classes: set[type] = field(default_factory=set)
    holders: set[int] = field(default_factory=set)
    """The ids of mutable values, in which a call could keep a copy of something that it read."""
    statements: set[tuple[str, range]] = field(default_factory=set)
    """Top-level code that counts in place of a value, so that what it read counts too."""
    globals: dict[tuple[int, str], Namespace] = field(default_factory=dict)
    """The module-level names that were followed."""
    namespaces: dict[int, Namespace] = field(default_factory=dict)
    stateless: set[int] = field(default_factory=set)
    """The ids of objects whose state does not count: locks, connections and the like."""
    unseen: dict[str, str] = field(default_factory=dict)
    """Values that cannot be keyed, by their state or by their statements: label and description."""

    @property
    def texts(self) -> set[str]:
        return self.names | self.keys

    @property
    def packages(self) -> set[str]:
        return {module.partition(".")[0] for module in self.modules}

    def absorb(self, other: "Reached") -> None:
        for name, found in vars(other).items():
            if found:
                getattr(self, name).update(found)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Reached, ()  # Live objects mean nothing in another process.


@dataclass(eq=False)
class Node:
    label: str
    """For people. It is not in the key, so that a file can be renamed."""
    digest: Key = b""
    """Of this node alone; what it refers to is in `edges`."""
    edges: dict["Node", int] = field(default_factory=dict)
    found: Reached = field(default_factory=Reached)
    fields: dict[str, Key] = field(default_factory=dict)
    """The digests of a value's attributes and items, to say which one changed."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those of a function's arguments that are the same in every call."""

    def link(self, other: "Node") -> int:
        """Add an edge, and give its number, by which this node's digest can refer to it."""
        return self.edges.setdefault(other, len(self.edges))


class Nodes(Protocol):
    """Gives the nodes for the project's code, when a value turns out to hold some."""

    def of_function(self, function: FunctionType, instance: object = ...) -> Node: ...
    def of_class(self, kind: type) -> Node: ...
    def of_module(self, namespace: Namespace) -> Node: ...


def walk(roots: list[Node]) -> dict[Node, int]:
    """Number every node that the roots lead to, in an order that only the graph decides."""
    order = list(dict.fromkeys(roots))
    numbers = {node: number for number, node in enumerate(order)}
    for node in order:
        for other in node.edges:
            if other not in numbers:
                numbers[other] = len(order)
                order.append(other)
    return numbers


def digest_of(roots: list[Node]) -> Key:
    numbers = walk(roots)
    return digest([(node.digest, [numbers[other] for other in node.edges]) for node in numbers])
