"""A user's program: it does with a Launcher what its arguments would have the command do."""

import sys

from words import parse

from tminus import Launcher

if __name__ == "__main__":  # so that partitions get processes
    asked = parse(sys.argv[1:])
    with Launcher() as launcher:
        if asked.verb == "run":
            options = {name: getattr(asked, name) for name in ("parameters", "reload", "reason", "dry_run")}
            launcher.run_handler(asked.name, asked.date, **options)
        elif asked.verb == "show":
            launcher.show(int(asked.name))
        elif asked.export:
            launcher.export_rejects(int(asked.name), asked.export)
        else:
            launcher.apply_rejects(int(asked.name), asked.apply, reason=asked.reason)
