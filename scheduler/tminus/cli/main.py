"""The entry point: one clear line for an error, and the design's exit statuses."""

import gc
import io
import os
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from tminus.cli import access, importing, inspecting, reconciling, running, sampling, scheduling, setup
from tminus.core.errors import Stopped, TminusError, describe
from tminus.core.secrets import mask
lazy from tminus.cli.output import print_json
lazy from tminus.core.logs import printable

app = typer.Typer(
    help="Loads T-1 settlement files into a database: every row, once, to the cent.",
    epilog="Exit status: 0 done; 1 failed or stopped; 2 wrong call or setting; 3 refused; 4 no files yet.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(
        setup.demo,
        setup.init,
        sampling.new,
        sampling.preview,
        scheduling.check,
        running.run,
        scheduling.serve,
        scheduling.worker,
        scheduling.trigger,
    ),
    *(
        inspecting.status,
        inspecting.runs,
        inspecting.show,
        inspecting.logs,
        inspecting.rejects,
        reconciling.breaks,
    ),
    *(running.stop, running.restart, running.abandon),
    *(scheduling.pause, scheduling.resume, scheduling.kill, access.audit, setup.schema, setup.cron),
):
    app.command()(command)
app.add_typer(access.user, name="user")
app.add_typer(importing.app, name="import")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(version("tminus"))
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release."),
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # under cron the locale may know only ASCII
    gc.disable()  # until the libraries are loaded: they make many objects and no garbage
    try:
        app(prog_name="tminus")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (TminusError, Stopped, OSError) as error:
        print(f"tminus: {printable(message := mask(describe(error)))}", file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": message})
        sys.exit(error.exit_status if isinstance(error, TminusError) else 1)
    except SystemExit as ending:
        if "--json" in sys.argv and (wrong_call := getattr(ending.__context__, "format_message", None)):
            print_json({"error": wrong_call()})  # Typer has said it on stderr
        raise
    finally:
        gc.freeze()  # the process is about to end, and need not tidy its objects first
