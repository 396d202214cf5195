"""`tminus demo` and `tminus init`: a workspace with a made-up day in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from tminus.core.settings import Settings
from tminus.demo.files import write_day
from tminus.workspace.template import copy_template

SAMPLE_DATE = date(2026, 1, 2)  # long past, so that no schedule takes the sample for a real day
_SAMPLE_ROWS = 1000


def init(folder: Path) -> None:
    copy_template(folder)
    if not (folder / "inbox" / f"{SAMPLE_DATE:%Y%m%d}").exists():
        write_day(folder / "inbox", SAMPLE_DATE, _SAMPLE_ROWS, files=2)


@contextmanager
def demo_workspace() -> Iterator[tuple[Settings, Path]]:
    """Its settings and its bank's folder. The environment plays no part: it may name a real database."""
    from tminus.demo.sftp_server import serve_folder

    with TemporaryDirectory(prefix="tminus-demo-") as temporary:
        workspace, bank = Path(temporary).resolve() / "workspace", Path(temporary) / "bank"
        copy_template(workspace)
        bank.mkdir()
        with serve_folder(bank) as source:
            yield Settings(workspace=str(workspace), sources={"bank": source}), bank
