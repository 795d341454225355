"""The names that annotations use, for the modules that a compile loads.

Importing `typing` and what it imports would add a third to the time of a small compile, and these
names mean nothing once the types are checked. So only a type checker sees the real ones.
"""

__all__ = [
    "Any",
    "Callable",
    "Final",
    "Iterable",
    "Iterator",
    "Mapping",
    "Sequence",
    "TypeVar",
    "final",
    "mypyc_attr",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any, Final, TypeVar, final

    from mypy_extensions import mypyc_attr
else:
    from _collections_abc import Callable, Iterable, Iterator, Mapping, Sequence

    Any, Final = object, list

    def TypeVar(name):
        return object

    def final(definition):
        return definition

    def mypyc_attr(**traits):
        """`serializable` lets instances pickle. `acyclic` keeps them from the cycle collector, and
        has them freed recursively, so they must not form long chains either."""
        return final
