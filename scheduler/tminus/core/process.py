"""Sets up a process that tminus owns: its log, its signals and its interpreter."""

import gc
import signal
import sys
import threading

from tminus.core import logs

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def prepare_process(may_run_plugins: bool = True) -> None:
    logs.configure(may_run_plugins)
    # A load hands the interpreter between threads many times a chunk, and each wait holds up the database.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
    gc.enable()


def stop_on_signals() -> threading.Event:
    """The first Ctrl-C or SIGTERM asks for a stop. The second ends the process, as safely as any crash."""
    stop = threading.Event()

    def ask(_number: int, _frame: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=stop.set).start()  # this thread may be holding the event's lock

    for number in _SIGNALS:
        signal.signal(number, ask)
    return stop
