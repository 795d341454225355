"""One thread at a time. Every public way into the library takes this lock.

Inside, each processor's tables are filled as they are needed, and its matchers and parser keep
their state between calls. Python runs one thread at a time anyway, so little is lost.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):  # or a child could inherit it held, and tables half filled
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


def exclusive(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def locked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with LOCK:
            return function(*arguments, **keywords)

    return locked


class exclusive_property(functools.cached_property[Result]):
    """Python 3.11's cached property has a lock too. Ours comes first, or the two could deadlock."""

    if not TYPE_CHECKING:  # the type is the parent's
        __get__ = exclusive(functools.cached_property.__get__)
