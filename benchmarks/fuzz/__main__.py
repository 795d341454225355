"""Feed a reader mutated input. It must accept it or raise `Error`, within caps on time and memory.

A seed decides the input. Some of what is accepted is also used: IR is compiled, and objects are
disassembled, linted, linked and run.
"""

import argparse
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random

from benchmarks.fuzz.readers import READERS, try_input

MAX_SECONDS = 20  # of CPU time, for one input
MAX_BYTES = 2 << 30  # of address space


class Hang(BaseException):
    """No `Exception`, so that nothing takes it for a fault in the input."""


def _give_up(*_: object) -> None:
    raise Hang


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--use-every", type=int, default=20, metavar="N", help="default 20")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that fail")
    options = parser.parse_args()
    reader = READERS[options.reader]
    seeds = reader.seeds()
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGPROF, _give_up)
    outcomes: Counter[str] = Counter()
    slowest = (0.0, 0)
    for seed in range(options.first, options.first + options.count):
        random = Random(seed)
        original, mcpu = random.choice(seeds)
        data = original
        while data == original:
            data = reader.mutate(original, random)
        start = time.thread_time()
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        try:
            outcomes[try_input(reader, data, mcpu, seed % options.use_every == 0)] += 1
        except (Exception, Hang) as error:  # this is what the fuzzer looks for
            outcomes["failed"] += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {Path(place.filename).name}:{place.lineno}: {error!r:.200}")
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                content = data if isinstance(data, bytes) else data.encode()
                (options.keep / f"{seed}.{options.reader}").write_bytes(content)
        slowest = max(slowest, (time.thread_time() - start, seed))
    signal.setitimer(signal.ITIMER_PROF, 0)
    counts = ", ".join(f"{outcomes[name]:,} {name}" for name in ("accepted", "refused", "failed"))
    print(f"{options.reader}: {counts}; the slowest took {slowest[0]:.2f} s (seed {slowest[1]})")
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
