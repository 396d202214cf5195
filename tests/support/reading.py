"""Reading made-up files with a declared layout."""

from tminus import ChunkStep, Fetch, MultiFileReader, TableWriter
from tminus.core.settings import Settings
from tminus.operations.previewing import Recipe, preview


def look(layout, paths, most=1000, files=None, **parameters):
    return preview(paths, Recipe(layout, files), Settings(), parameters, most)


def write(folder, text, name="a.txt", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding) if isinstance(text, str) else text)
    return [folder / name]


def step_for(layout, files=None, **options):
    reader = MultiFileReader(files or Fetch("bank", "in/*"), layout)
    return ChunkStep("load", reader=reader, writer=TableWriter(layout.table("pay")), **options)
