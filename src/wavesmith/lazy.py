"""Work that is put off until it is needed, in ways that are safe with threads and with `fork`.

A lazy value is built whole and then published by `dict.setdefault`. Threads that race may each
build it, but all get the same one, and none waits.

An import cannot be repeated like that, and a child that is forked in the middle of one would wait
for ever for its end. So an import in a function goes under `with IMPORTING`, which `fork` awaits.
"""

import os
from _thread import RLock

TYPE_CHECKING = False

IMPORTING = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=IMPORTING.acquire,
        after_in_parent=IMPORTING.release,
        after_in_child=IMPORTING.release,
    )

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """Python 3.11's holds one lock for all instances while it computes."""

        def __init__(self, compute):
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.compute.__name__, self.compute(instance))
