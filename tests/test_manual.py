"""The manual's examples work, and its reference is whole."""

import os
import re
import signal
import subprocess
import sys
import time
from datetime import date
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy
from msgspec.inspect import DictType, StructType, type_info
from typer.main import get_command

from tests.support.server import ROOT, free_port
from tests.support.workspace import environment
from tminus.cli.main import app
from tminus.core.settings import Settings
from tminus.demo.files import write_day
from tminus.web import api

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(
    r"(?:`(?P<file>[\w./]+)`:\n\n)?^```(?P<kind>\w+)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL
)
_PATIENT = ("tminus runs", "tminus status", "curl")  # they show what the service does meanwhile
_END = "-- end --"


def week():
    """The tutorial, and the pages that each lead to the next."""
    page = ROOT / "docs/tutorial.md"
    while following := re.search(r"^Next: \[.*\]\((.*)\)", page.read_text(), re.MULTILINE):
        yield page
        page = page.parent / following[1]
    yield page


def type_into(shell, command):
    shell.stdin.write(f"{command}\necho\necho '{_END}'\n")
    shell.stdin.flush()
    return "".join(iter(lambda: shell.stdout.readline() or f"{_END}\n", f"{_END}\n"))


def check_command(shell, command, shown):
    pattern = ".*".join(map(re.escape, shown.rstrip().split("...")))
    deadline = time.monotonic() + 60 * command.startswith(_PATIENT)
    while not re.search(pattern, output := type_into(shell, command), re.DOTALL):
        assert time.monotonic() < deadline, f"{command}\n{output}"
    assert not re.search("^tminus: |Traceback|not found", output, re.MULTILINE), f"{command}\n{output}"


def test_the_tutorial_and_the_first_week(tmp_path, postgres, redis):
    assert set(week()) > set((ROOT / "docs/how-to").iterdir())
    redis.start()
    settings = environment(
        TMINUS_WEB__PORT=str(free_port()), POSTGRES=postgres.new_database(), REDIS=redis.url
    )
    settings |= {"PATH": f"{Path(sys.executable).parent}:{settings['PATH']}", "no_proxy": "*"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        ["bash"], cwd=tmp_path, env=settings, text=True, start_new_session=True, **pipes
    ) as shell:
        try:
            for block in (block for page in week() for block in _BLOCK.finditer(page.read_text())):
                if block["kind"] == "console":
                    for command, shown in re.findall(
                        r"^\$ (.*)\n((?:[^$].*\n)*)", block["text"], re.MULTILINE
                    ):
                        check_command(shell, command, shown)
                else:
                    (path := tmp_path / "night" / block["file"]).parent.mkdir(exist_ok=True)
                    path.write_text(block["text"])
        finally:
            os.killpg(shell.pid, signal.SIGTERM)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page not in set(week()) and "```python" in page.read_text()],
    ids=lambda page: page.name,
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    """They leave out their imports, and the parts that are beside their point."""
    monkeypatch.chdir(tmp_path)
    names = {name: getattr(sqlalchemy, name) for name in ("Column", "Table", "MetaData", "Numeric", "String")}
    for module in ("", ".steps", ".readers", ".writers", ".parameters", ".scheduling", ".errors", ".layouts"):
        public = import_module(f"tminus{module}")
        names |= {name: getattr(public, name) for name in public.__all__}
    names |= vars(import_module("tests.manual_parts"))
    blocks = [block["text"] for block in _BLOCK.finditer(page.read_text()) if block["kind"] == "python"]
    write_day(tmp_path / "tests/bank", date(2026, 1, 2), 12_000 * (page.name == "python.md"))
    for text in blocks:
        exec(compile(text, page.name, "exec"), names)
    for name in filter(lambda name: name.startswith("test_"), list(names)):
        names[name]()
    assert len(blocks) == page.read_text().count("```python")


def commands(group=None, before=()):
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*before, name))
        else:
            yield (
                " ".join((*before, name)),
                {name for each in command.params for name in each.opts if name[0] == "-"},
            )


def test_the_commands_in_the_manual_are_those_that_exist():
    known, manual = dict(commands()), "".join(page.read_text() for page in PAGES)
    for name, options in known.items():
        [row] = re.findall(rf"^\| `{name}[ `].*", (ROOT / "docs/operating.md").read_text(), re.MULTILINE)
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", row)) == options - {"--json", "--note"}, name
    for name, rest in re.findall(rf"\btminus ({'|'.join(known)})\b([^`#\n]*)", manual):
        assert set(re.findall(r" (--[\w-]+)", rest)) <= known[name], (name, rest)


def test_each_call_and_each_setting_is_documented():
    calls = {
        f"{method} {route.path.removeprefix(api.PREFIX)}"
        for route in api.router.routes
        for method in route.methods
    }
    assert set(re.findall(r"`((?:GET|POST|PUT) \S+)`", (ROOT / "docs/api.md").read_text())) == calls

    def settings(kind):
        kind = kind.value_type if isinstance(kind, DictType) else kind
        for field in kind.fields if isinstance(kind, StructType) else ():
            yield from (field.name, *settings(field.type))

    manual = "".join(page.read_text() for page in PAGES)
    assert [
        name for name in settings(type_info(Settings)) if not re.search(rf"[`.[\n]{name}\b", manual)
    ] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]
