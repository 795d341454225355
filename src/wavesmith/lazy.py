"""Work that is put off until it is needed, in ways that are safe with threads and with `fork`.

A lazy value is built whole and then published by `dict.setdefault`. Threads that race may each
build it, but all get the same one, and none waits.

An import cannot be repeated like that, and a child that is forked in the middle of one would wait
for ever for its end. So an import in a function goes under `with IMPORTING`, which `fork` awaits.

A compile of usual input imports none of `re`, `functools`, `enum` and `collections`, which together
take longer than it does. Its modules have `re`, `cache` and `partial` from here.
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
    import re as re
    from functools import cache as cache
    from functools import cached_property as cached_property
    from functools import partial as partial
else:
    from _functools import partial  # noqa: F401

    class _Deferred:
        """Stands for an object, which is made when it is first asked for something."""

        def __init__(self, make):
            self._make = make

        def __getattr__(self, name):
            return vars(self).setdefault(name, getattr(self._make(), name))

    def _re():
        with IMPORTING:
            import re

        return re

    re = _Deferred(_re)
    re.compile = lambda pattern: _Deferred(lambda: _re().compile(pattern))  # flags go inside it

    def cache(compute):
        known = {}

        def cached(*arguments):
            if arguments in known:
                return known[arguments]
            return known.setdefault(arguments, compute(*arguments))

        return cached

    class cached_property:
        """Python 3.11's holds one lock for all instances while it computes."""

        def __init__(self, compute):
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.compute.__name__, self.compute(instance))
