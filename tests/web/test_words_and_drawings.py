import re
import tomllib
from pathlib import Path

import pytest

from tminus import Job, Tasklet, web
from tminus.batch.flows.outline import outline, path_taken
from tminus.core.errors import without_flags
from tminus.core.status import Purpose, State, Status
from tminus.operations.access import Role
from tminus.operations.board import Mark
from tminus.reconcile.entries import Class
from tminus.steps import NEXT, Decider, End, Fail, Split
from tminus.web import drawing

a, b, c, d = (Tasklet(name, print) for name in "abcd")
ask = Decider("ask", print)


def test_every_text_has_its_chinese():
    folder = Path(web.__file__).parent
    chinese = tomllib.loads((folder / "chinese.toml").read_text(encoding="utf-8"))
    templates = "".join(path.read_text(encoding="utf-8") for path in (folder / "templates").iterdir())
    texts = {text for _, text in re.findall(r"""\b_\((["'])(.*?)\1""", templates)}
    assert {*texts, *Mark, *State, *Status, *Purpose, *Class, *Role} - chinese.keys() == set()
    for english, translation in chinese.items():
        assert set(re.findall("{.*?}", english)) == set(re.findall("{.*?}", translation))


@pytest.mark.parametrize(
    ("steps", "codes", "expected"),
    [
        ([a, b, c], {"a": "COMPLETED", "b": "FAILED"}, "a>b"),
        ([a.on({"FAILED": [b, Fail("NO")], "*": NEXT}), c], {"a": "FAILED", "b": "COMPLETED"}, "a>b b>NO"),
        ([ask.on({"X": a, "Y": b, "*": End("NONE")})], {"b": "COMPLETED"}, "ask>b"),
        ([ask.on({"X": "a", "Y": "b"}), a, b], {"a": "NO DATA", "b": "COMPLETED"}, "a>b ask>a"),
        ([ask.on({"X": a, "*": End("NONE")})], {}, "ask>NONE"),
        ([Split("s", a, [b, c]), d], dict.fromkeys("abcd", "COMPLETED"), "a>s b>c c>s s>a s>b s>d"),
        ([a, b.on({"AGAIN": "a", "*": NEXT}), c], dict.fromkeys("abc", "COMPLETED"), "a>b b>c"),
    ],
)
def test_a_flow_is_drawn_with_the_path_taken(steps, codes, expected):
    flow = outline(Job("job", *steps).flow)
    taken = path_taken(flow, codes, True)
    names = sorted(">".join(flow["nodes"][node][1] for node in flow["edges"][each][:2]) for each in taken)
    assert " ".join(names) == expected
    boxes = drawing.flow(flow | {"taken": taken})["boxes"]
    assert len({(box["x"], box["y"]) for box in boxes}) == len(flow["nodes"])


@pytest.mark.parametrize(
    ("message", "for_a_program"),
    [
        ("tminus knows no such date; give --date", 'tminus knows no such date; give "date"'),
        ("found 'a --date b'; the job's needs --from", "found 'a --date b'; the job's needs \"from\""),
        ("use tminus run a --date D; or add --force", 'use tminus run a --date D; or add "force"'),
    ],
)
def test_only_options_become_fields(message, for_a_program):
    assert without_flags(message) == for_a_program
