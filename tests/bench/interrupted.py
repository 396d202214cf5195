"""`tminus`, killed once it has committed a number of rows: python interrupted.py ROWS ARGUMENT..."""

import os
import signal
import sys

from sqlalchemy import Engine, event

from tminus.cli.main import main


def die_after(rows):
    @event.listens_for(Engine, "before_execute")
    def look(_connection, statement, _many, values, _options):
        is_checkpoint = getattr(statement, "is_update", False) and statement.table.name == "tminus_checkpoint"
        if is_checkpoint and values.get("read_count", 0) > rows:
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    die_after(int(sys.argv.pop(1)))
    main()
