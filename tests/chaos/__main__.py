"""Loads and reloads a small day under seeded faults, until enough of them have really struck.

After every fault the stored day must be consistent, and in the end its rows, rejects, files and counts
must equal those of an undisturbed run. The exit status is 1 if any case broke a promise.
"""

import argparse
import multiprocessing
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import cache
from itertools import cycle, islice, product
from multiprocessing.connection import wait
from random import Random

from tests.chaos import spread
from tests.chaos.disk import own_disk
from tests.chaos.faults import FAULTS
from tests.chaos.lab import DATABASES, Lab
from tests.chaos.nursery import Nursery
from tests.chaos.site import Broken
from tests.support.brokers import BROKERS
from tests.support.databases import SERVERS
from tests.support.server import MissingProgram
from tests.support.sshd import Sshd

_MOST_FAILURES = 5
_MOST_IDLE_CASES = 50  # where no fault struck: the chosen ones may be impossible on the chosen databases


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2, help="cases at a time, each with its own servers")
    parser.add_argument(
        "--on", action="append", choices=DATABASES, help="only this database; may be repeated"
    )
    parser.add_argument("--only", action="append", choices=FAULTS, help="only this fault; may be repeated")
    parser.add_argument("--case", type=int, help="only this case; give the other options as when it failed")
    parser.add_argument("--plant", choices=["late_position"], help="plant a bug, to see it caught")
    parser.add_argument("--spread", type=int, default=40, help="cases with workers and a broker, besides")
    arguments = parser.parse_args()
    arguments.on, arguments.only = arguments.on or DATABASES, arguments.only or list(FAULTS)
    try:
        for server in (Sshd, *(SERVERS[name] for name in arguments.on if name in SERVERS)):
            server()
    except MissingProgram as missing:
        parser.error(str(missing))
    return arguments


def work(arguments, pipe):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are ended
    with own_disk() as disk, Lab(arguments.seed, arguments.plant, disk=disk) as lab:
        while (number := pipe.recv()) is not None:
            pipe.send(lab.run_case(number, arguments.on, arguments.only))


def run_cases(arguments):
    """Yields each case's outcome."""
    context = multiprocessing.get_context("fork")
    busy, workers = [], []
    number, struck, failures, idle = arguments.case or 0, 0, 0, 0
    try:
        for _ in range(arguments.jobs if arguments.case is None else 1):
            ours, theirs = context.Pipe()
            workers.append(context.Process(target=work, args=[arguments, theirs]))
            workers[-1].start()
            theirs.close()
            ours.send(number)
            busy.append(ours)
            number += 1
        while busy:
            pipe = wait(busy)[0]
            yield (outcome := pipe.recv())
            struck += len(outcome.struck)
            failures += bool(outcome.failure)
            idle = 0 if outcome.struck else idle + 1
            gives_up = failures >= _MOST_FAILURES or idle >= _MOST_IDLE_CASES
            if struck >= arguments.faults or gives_up or arguments.case is not None:
                pipe.send(None)
                busy.remove(pipe)
            else:
                pipe.send(number)
                number += 1
    finally:
        for worker in workers:
            if busy:
                worker.terminate()
            worker.join()


def run_spread(arguments):
    """Each fault in turn, with and without partitions, on each broker. Returns the failures."""
    failures, kinds = 0, [name for name in arguments.on if name in SERVERS]
    with ExitStack() as stack:
        nursery, started = stack.enter_context(Nursery()), cache(lambda kind: stack.enter_context(kind()))
        cases = cycle(product(BROKERS.values(), (False, True), spread.FAULTS))
        for number, (broker, is_partitioned, fault) in enumerate(
            islice(cases, arguments.spread * bool(kinds))
        ):
            random = Random(f"{arguments.seed}:{number}")
            url = started(SERVERS[random.choice(kinds)]).new_database()
            try:
                spread.run_case(nursery, url, started(broker), fault, is_partitioned, random)
            except Broken as broken:
                failures += 1
                print(f"\nFAILED on {broker.__name__} and {url.partition(':')[0]}: {broken}\n", flush=True)
    print(f"With workers: {arguments.spread * bool(kinds)} cases, of which {failures} failed.")
    return failures


def print_table(outcomes, databases):
    tally = Counter()
    for outcome in outcomes:
        for fault, phase in outcome.struck:
            second = ["2 databases"] if outcome.layout.repository else []
            for column in ("all", outcome.layout.database, phase, *second):
                tally.update([(fault, column), ("all", column)])
    columns = (*databases, "all", "reload", "2 databases")
    print(f"{'faults that struck':<20}", *(f"{column:>11}" for column in columns))
    for fault in (*FAULTS, "all"):
        print(f"{fault:<20}", *(f"{tally[fault, column]:>11}" for column in columns))


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    has_failed = arguments.case is None and run_spread(arguments)
    if not arguments.faults:
        return int(bool(has_failed))
    began, outcomes, struck = time.monotonic(), [], 0
    for outcome in run_cases(arguments):
        outcomes.append(outcome)
        struck += len(outcome.struck)
        if outcome.failure:
            print(f"\nFAILED {outcome.failure}\n", flush=True)
        if len(outcomes) % 10 == 0:
            print(f"{struck} faults in {time.monotonic() - began:.0f} s", file=sys.stderr)
    print_table(outcomes, arguments.on)
    failed = [outcome.number for outcome in outcomes if outcome.failure]
    print(
        f"Seed {arguments.seed}: {struck} faults in {len(outcomes)} cases, {time.monotonic() - began:.0f} s."
    )
    print(f"Failed cases: {failed}; repeat one with --case N." if failed else "No case failed.")
    return int(bool(failed or has_failed) or (struck < arguments.faults and arguments.case is None))


if __name__ == "__main__":
    sys.exit(main())
