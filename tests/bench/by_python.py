"""A user's program: it does with a Launcher what its arguments would have the command do."""

import sys
from pathlib import Path

from words import parse

from tminus import Launcher
from tminus.workspace.plugins import load_plugins

asked, jobs = parse(sys.argv[1:]), load_plugins(Path.cwd()).jobs
with Launcher(jobs=list(jobs.values())) as launcher:
    if asked.verb == "run":
        options = {name: getattr(asked, name) for name in ("reload", "reason", "dry_run")}
        launcher.run(jobs[asked.name], {"date": asked.date, **asked.parameters}, **options)
    elif asked.verb == "show":
        launcher.execution(int(asked.name))
    elif asked.export:
        launcher.export_rejects(int(asked.name), asked.export)
    else:
        launcher.apply_rejects(int(asked.name), asked.apply, reason=asked.reason)
