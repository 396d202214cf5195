"""`tminus new`: writes a job and a handler for a sample file."""

import keyword
import re
from contextlib import redirect_stderr
from dataclasses import dataclass
from datetime import date
from io import StringIO
from pathlib import Path

from tminus.batch.values.convert import AN_ID
from tminus.batch.values.fields import ANYTHING, Field, Kind
from tminus.core.errors import TminusError, UsageError
from tminus.core.logs import log
from tminus.core.names import as_literal
from tminus.core.settings import Settings
from tminus.files.declared.columns import snake_case
from tminus.files.declared.names import numbered
from tminus.files.layouts.blocks import is_utf8
from tminus.files.layouts.delimited import Delimited
from tminus.files.layouts.header import SEPARATORS, find_header
from tminus.files.layouts.xlsx import Xlsx
from tminus.files.named import opened
from tminus.operations import samples
from tminus.operations.dated_names import pattern_of
from tminus.operations.previewing import Recipe, preview
from tminus.operations.trailers import trailer_of
from tminus.presets import PRESETS

_TYPES = {
    Kind.TEXT: "Text",
    Kind.DECIMAL: "Money",
    Kind.DATE: "Date",
    Kind.TIMESTAMP: "Time",
    Kind.INSTANT: "Time",
}
_BY_HAND = "Declare its layout by hand, as jobs/examples/bank_pipe.py does"
_JOB = '''\
"""What the job {name} does."""

from tminus import ChunkStep, Fetch, Job, MultiFileReader, TableWriter
{imports}

{layout}

# Say how to tell that a file is whole: add marker="{{file}}.ok", or steady=30.
files = Fetch("{name}", {pattern})

table = layout.table("{name}")
job = Job("{name}", ChunkStep("load", reader=MultiFileReader(files, layout), writer=TableWriter(table)))
'''
_HANDLER = '''\
"""When the job {name} runs, and for which date."""

from jobs.{name} import job
from tminus import JobParameters, Run, T, handler


@handler("{name}", cron="0 0 6 * * ?", zone="{zone}", business_date=T - 1, deadline="09:00")
def load(run: Run) -> None:
    run.launch(job, JobParameters(date=run.business_date))
'''


@dataclass(frozen=True)
class Written:
    files: list[Path]
    preset: str | None
    business_date: date | None  # in the sample's name


def scaffold(name: str, sample: Path, encoding: str, day: date | None, settings: Settings) -> Written:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,49}", name) or keyword.iskeyword(name):
        raise UsageError(
            f"write the name {name!r} in lower-case letters, digits and _, as it names a module too"
        )
    job, handler, toml = map(settings.path, (f"jobs/{name}.py", f"handlers/{name}.py", "tminus.toml"))
    for path in filter(Path.exists, (job, handler)):
        raise UsageError(f"{path} exists; choose another name, or remove it")
    preset = next((key for key in PRESETS if _fits(sample, key, settings)), None)
    if preset:
        imports, layout = f"from tminus.presets import {preset}", f"layout = {preset}"
    else:
        imports, layout = _declaration(sample, encoding, settings)
    pattern, day = pattern_of(sample.name, day)
    if not day:
        log.warning(
            f"found no date in the name {sample.name}, so every date would load that file; "
            'put {date:%Y%m%d} in the job\'s pattern, or give a column states="date"'
        )
    if preset and PRESETS[preset].has_parts:
        pattern = re.sub(r"\.\d\d\.", ".*.", pattern, count=1)
    texts = {
        job: _JOB.format(name=name, imports=imports, layout=layout, pattern=as_literal(pattern)),
        handler: _HANDLER.format(name=name, zone=(preset and PRESETS[preset].zone) or "UTC"),
    }
    if name not in settings.sources:
        source = f"[sources.{name}]\nurl = {as_literal(sample.resolve().parent.as_uri())}  # or sftp://user@host/folder\n"
        texts[toml] = f"{toml.read_text(encoding='utf-8')}\n{source}" if toml.exists() else source
    for path, text in texts.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return Written(list(texts), preset, day)


def _fits(sample: Path, preset: str, settings: Settings) -> bool:
    try:
        with redirect_stderr(StringIO()):  # what another preset finds odd is no news
            return preview([sample], Recipe(PRESETS[preset]), settings, {}, 0).outcome in ("load", "empty")
    except TminusError:
        return False


def _declaration(sample: Path, encoding: str, settings: Settings) -> tuple[str, str]:
    with opened([sample], settings) as given:
        contents = given.with_sheets_as_text(Xlsx().save_as_text)
        path, plain = Path(contents.whole(0).path or ""), Delimited(encoding=encoding)
        if not all(map(is_utf8, head := plain.head(path).lines)):
            raise UsageError(f"{sample.name} is not {encoding} text; add --encoding, such as gbk or latin-1")
        index, dialect, names = find_header(sample.name, head, SEPARATORS, ANYTHING, _BY_HAND)
        names = [name or "_" for name in numbered(names)]
        layout = Delimited(dialect.separator, columns=names, encoding=encoding, skip_lines=index + 1)
        columns = samples.sample_of(contents, layout)
        trailer = trailer_of(contents, layout, dialect)
    if not columns or any(map(samples.is_a_value, columns)):
        raise UsageError(f"{sample.name} has no header. {_BY_HAND}")
    fields = [samples.guess(name, values) for name, values in columns.items()]
    is_unique = {
        name: all(values) and len(set(values)) == len(values) > 1 for name, values in columns.items()
    }
    if key := next((name for name in columns if AN_ID.search(name) and is_unique[name]), None):
        options = [f"key=[{as_literal(key)}],  # a guess: it does not repeat in the sample"]
    else:
        options = ['key=["source_file", "source_line"],  # if rows have an id, name that']
    amounts = [value or "" for each in fields if each.kind == Kind.DECIMAL for value in columns[each.name]]
    marks = {found[1] for value in amounts if (found := re.search(r"([.,])\d\d?$", value))}
    options += [f'decimal_mark="{marks.pop()}",'] if len(marks) == 1 else []
    options += [f"encoding={as_literal(encoding)},"] * (encoding != "utf-8")
    options += (
        [f"records=[Record({as_literal(trailer.label)}, [{', '.join(trailer.totals)}])],"] if trailer else []
    )
    kinds = {"Layout", *(_TYPES[each.kind] for each in fields), *(trailer.kinds if trailer else ())}
    lines = ["[", *(f"    {_column(each, place)}," for place, each in enumerate(fields, 1)), "],", *options]
    imports = f"from tminus.layouts import {', '.join(sorted(kinds))}"
    return imports, "layout = Layout(\n" + "".join(f"    {line}\n" for line in lines) + ")"


def _column(field: Field, place: int) -> str:
    arguments = [as_literal(field.name)]
    arguments += [f"scale={field.scale}"] * (field.kind == Kind.DECIMAL and field.scale != 2)
    arguments += ['"%Y-%m-%d %H:%M:%S%z"'] * (field.kind == Kind.INSTANT)
    arguments += [f'stored_as="column_{place}"'] * (not 0 < len(snake_case(field.name).encode()) < 64)
    arguments += ["sensitive=True"] * bool(re.search(r"(?i)card|iban|\bpan\b|卡号|[账帐]号", field.name))
    return f"{_TYPES[field.kind]}({', '.join(arguments)})"
