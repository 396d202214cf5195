"""Listing and reading: a local folder and an OpenSSH server behave alike."""

import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.proxy import Proxy
from tests.support.workspace import wait_until
from tminus.core.errors import Outage, Stopped, TminusError, UsageError
from tminus.core.settings import Settings, SourceSettings
from tminus.files.sources import Changed, base, open_source

MB = 1 << 20
LARGE = random.Random(1).randbytes(20 * MB + 17)  # more than is asked for at once


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:

        def opened(url, outage_seconds=20, stop=None, **options):
            sources = {"bank": SourceSettings(url, **options)}
            settings = Settings(workspace=str(tmp_path), sources=sources, outage_seconds=outage_seconds)
            return stack.enter_context(closing(open_source("bank", settings, stop or threading.Event())))

        yield opened


@pytest.fixture
def over_sftp(opened, sshd):
    def over_sftp(folder, port=None, **options):
        return opened(sshd.url(folder, port), key_file=str(sshd.key_file), host_key=sshd.host_key, **options)

    return over_sftp


@pytest.fixture(params=["local", "sftp"])
def source_of(request, opened):
    if request.param == "sftp":
        return request.getfixturevalue("over_sftp")
    return lambda folder: opened(folder.as_uri())


@pytest.fixture
def proxy(sshd):
    with Proxy(sshd.port) as proxy:
        yield proxy


@pytest.fixture
def large(tmp_path):
    path = tmp_path / "large.csv"
    path.write_bytes(LARGE)
    return path


def content(source, entry):
    return b"".join(source.read(entry))


def test_lists_regular_files_and_follows_links(source_of, tmp_path):
    day = tmp_path / "a b%" / "日"
    (day / "folder").mkdir(parents=True)
    (day / "b.csv").write_bytes(b"12345")
    os.utime(day / "b.csv", (0, 1_800_000_000))
    for link, target in {"a.csv": "b.csv", "dangling": "gone", "loop": "loop", "up": "folder"}.items():
        (day / link).symlink_to(target)
    os.mkfifo(day / "pipe")
    source = source_of(day.parent)

    entries = source.list("日")

    stamp = "5-1800000000000000000"
    assert [(entry.name, entry.stamp) for entry in entries] == [("a.csv", stamp), ("b.csv", stamp)]
    assert content(source, entries[0]) == b"12345"
    assert source.list("") == source.list("日/folder") == []


def test_a_name_in_another_encoding_is_listed_and_read(source_of, tmp_path):
    (tmp_path / os.fsdecode("账.csv".encode("gbk"))).write_bytes(b"x")
    source = source_of(tmp_path)
    (entry,) = source.list("")
    assert (entry.name, content(source, entry)) == (r"\xd5\xcb.csv", b"x")


def test_a_missing_sub_folder_is_empty(source_of, tmp_path):
    assert source_of(tmp_path).list("2027/01") == []


@pytest.mark.parametrize("folder", ["", "20270103"])
@pytest.mark.parametrize("name", ["missing", "file"])
def test_a_url_that_names_no_folder_is_a_wrong_setting(source_of, tmp_path, name, folder):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=f"{name} does not exist; check the URL of the source 'bank'"):
        source_of(tmp_path / name).list(folder)


def test_a_long_listing_is_whole_and_a_runaway_one_is_refused(source_of, tmp_path, monkeypatch):
    for number in range(250):
        (tmp_path / str(number)).touch()
    source = source_of(tmp_path)
    assert len(source.list("")) == 250
    monkeypatch.setattr(base, "MOST_ENTRIES", 200)
    with pytest.raises(TminusError, match=r"cannot list .* more than 200 entries"):
        source.list("")


@pytest.mark.parametrize("size", [0, 1, MB, len(LARGE)])
def test_reads_the_whole_content_in_bounded_pieces(source_of, tmp_path, size):
    (tmp_path / "file").write_bytes(LARGE[:size])
    source = source_of(tmp_path)
    pieces = list(source.read(*source.list("")))
    assert b"".join(pieces) == LARGE[:size]
    assert all(0 < len(piece) <= 2 * MB for piece in pieces)


@pytest.mark.parametrize("pieces_before", [0, 1])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda path: os.truncate(path, 10), id="shrinks"),
        pytest.param(lambda path: os.truncate(path, 30 * MB), id="grows"),
        pytest.param(lambda path: os.utime(path, (0, 1)), id="is touched"),
        pytest.param(lambda path: path.unlink(), id="goes"),
    ],
)
def test_a_file_that_changes_is_noticed(source_of, large, change, pieces_before):
    source = source_of(large.parent)
    pieces = source.read(*source.list(""))
    for _ in range(pieces_before):
        next(pieces)
    change(large)
    with pytest.raises(Changed, match=r"large\.csv"):
        list(pieces)


def test_an_abandoned_read_does_not_disturb_the_next(source_of, large):
    source = source_of(large.parent)
    (entry,) = source.list("")
    first, second = source.read(entry), source.read(entry)
    next(first)
    start = next(second)
    first.close()
    assert start + b"".join(second) == LARGE


def test_calls_after_close_are_stopped(source_of, large):
    source = source_of(large.parent)
    (entry,) = source.list("")
    pieces = source.read(entry)
    next(pieces)
    source.close()
    for call in (lambda: next(pieces), lambda: source.list(""), lambda: content(source, entry)):
        with pytest.raises(Stopped):
            call()


def test_a_local_folder_or_file_without_permission_is_named(opened, large):
    source = opened(large.parent.as_uri())
    (entry,) = source.list("")
    with ExitStack() as undo:
        large.parent.chmod(0)
        undo.callback(large.parent.chmod, 0o700)
        if os.geteuid() == 0:
            os.seteuid(65_534)
            undo.callback(os.seteuid, 0)
        with pytest.raises(TminusError, match=r"cannot list file:///.*: permission denied"):
            source.list("")
        with pytest.raises(TminusError, match=r"cannot read large\.csv at .*: permission denied"):
            content(source, entry)


def test_a_relative_file_url_starts_at_the_workspace(opened, tmp_path):
    (tmp_path / "in box").mkdir()
    (tmp_path / "in box" / "a").touch()
    assert [entry.name for entry in opened("file:in%20box").list("")] == ["a"]


def test_a_tilde_starts_at_the_login_folder(opened, sshd, large):
    path = quote(os.path.relpath(large.parent, Path(f"~{sshd.user}").expanduser().resolve()))
    url = f"sftp://{sshd.user}@127.0.0.1:{sshd.port}/~/{path}"
    source = opened(url, key_file=str(sshd.key_file), host_key=sshd.host_key)
    assert [entry.name for entry in source.list("")] == ["large.csv"]


@pytest.mark.parametrize(
    "url",
    [
        "",
        "/folder",
        "file:",
        "file://host/folder",
        "ftp://user:hunter2@host/",
        "sftp://host/folder",
        "sftp://user:hunter2@/folder",
        "sftp://user:hunter2@host:port/",
        "sftp://user:hunter2@host:70000/",
        "sftp://user:hunter2@a..b/",
        "sftp://user:hunter2/x@host/",
        "sftp://user@host/folder?password=hunter2",
    ],
)
def test_a_url_that_is_not_understood_is_not_repeated(opened, url):
    with pytest.raises(UsageError, match="the URL of the source 'bank' is not understood; write") as raised:
        opened(url)
    assert "hunter2" not in str(raised.value)


def test_the_address_has_no_password(opened):
    assert opened("sftp://me@corp:p@ss#@[::1]:2222/out").address == "sftp://me@corp@[::1]:2222/out"


def test_a_local_source_does_not_import_paramiko():
    code = "import sys, tminus.files.sources; print('paramiko' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_cut_download_resumes_where_it_was(over_sftp, proxy, large):
    source = over_sftp(large.parent, proxy.port)
    (entry,) = source.list("")
    proxy.cut_after(15 * MB)
    assert content(source, entry) == LARGE
    assert proxy.cuts == 1
    assert proxy.bytes_to_client < len(LARGE) + 10 * MB


def test_progress_renews_the_patience(over_sftp, proxy, large):
    source = over_sftp(large.parent, proxy.port, outage_seconds=0)
    pieces = []
    for piece in source.read(*source.list("")):
        pieces.append(piece)
        if len(pieces) % 5 == 1 and proxy.cuts < proxy.connections:
            proxy.cut()
    assert b"".join(pieces) == LARGE
    assert proxy.connections > 2


@pytest.mark.parametrize("size", range(100, 3000, 350))
def test_a_cut_while_connecting_is_not_taken_for_a_refusal(over_sftp, proxy, tmp_path, size):
    (folder := tmp_path / "small").mkdir()
    (folder / "a").write_bytes(LARGE[:5000])
    proxy.cut_after(size)
    source = over_sftp(folder, proxy.port)
    assert content(source, *source.list("")) == LARGE[:5000]
    assert proxy.cuts == 1


def test_a_file_that_changed_during_an_outage_is_not_resumed(over_sftp, proxy, large):
    source = over_sftp(large.parent, proxy.port)
    pieces = source.read(*source.list(""))
    seen = [next(pieces)]
    proxy.cut()
    large.unlink()
    large.write_bytes(bytes(len(LARGE)))
    os.utime(large, (0, 1))
    with pytest.raises(Changed):
        seen.extend(pieces)
    assert LARGE.startswith(b"".join(seen))


def test_a_server_that_comes_back_is_waited_for(over_sftp, proxy, large):
    source = over_sftp(large.parent, proxy.port)
    (entry,) = source.list("")
    proxy.refuse()
    proxy.cut()
    threading.Timer(0.2, proxy.restore).start()
    assert content(source, entry) == LARGE


def test_a_stalled_connection_times_out(over_sftp, proxy, large):
    source = over_sftp(large.parent, proxy.port, timeout_seconds=0.5)
    pieces = source.read(*source.list(""))
    next(pieces)
    impatient = over_sftp(large.parent, proxy.port, timeout_seconds=0.2, outage_seconds=0)
    proxy.stall()
    with pytest.raises(Outage, match=r"no answer within 0\.2 s; check the URL"):
        impatient.list("")
    connections = proxy.connections
    with ThreadPoolExecutor() as pool:
        rest = pool.submit(b"".join, pieces)
        wait_until(lambda: proxy.connections > connections)
        proxy.restore()
        assert LARGE.endswith(rest.result())


def test_an_outage_that_lasts_is_reported(over_sftp, proxy, tmp_path):
    source = over_sftp(tmp_path, proxy.port, outage_seconds=0.2)
    source.list("")
    proxy.refuse()
    proxy.cut()
    with pytest.raises(Outage, match=r"Connection refused \(tried for"):
        source.list("")


def test_a_server_that_never_answered_gets_less_patience(over_sftp, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr("tminus.files.sources.sftp.FIRST_CONTACT_SECONDS", 0.2)
    proxy.refuse()
    with pytest.raises(Outage, match="Connection refused; check the URL of the source 'bank'"):
        over_sftp(tmp_path, proxy.port, outage_seconds=86_400).list("")


def test_a_stop_ends_the_wait_in_an_outage(over_sftp, proxy, tmp_path):
    stop = threading.Event()
    stop.set()
    proxy.refuse()
    with pytest.raises(Stopped):
        over_sftp(tmp_path, proxy.port, stop=stop).list("")


@pytest.mark.parametrize("connected", [False, True])
def test_close_cuts_a_blocked_call_short(over_sftp, proxy, tmp_path, connected):
    source = over_sftp(tmp_path, proxy.port, timeout_seconds=86_400)
    if connected:
        source.list("")
    proxy.stall()
    threading.Timer(0.1, source.close).start()
    with pytest.raises(Stopped):
        source.list("")
