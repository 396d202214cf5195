"""Files in zip, gzip and PGP, and the limits on them."""

import gzip
import io
import subprocess
import zipfile
from tempfile import TemporaryDirectory

import pytest
import pyzipper

from tests.support.office import lines
from tests.support.reading import look, write
from tests.support.server import find_program
from tminus import Delimited
from tminus.files.packing import unpack
from tminus.files.packing.scratch import scratch_folder


def zipped(members, kind=zipfile.ZipFile, password=None, **options):
    with kind(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, **options) as archive:
        archive.setpassword(password)
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def bank(office):
    office.define("pay = Job('pay', load(files=Fetch('bank', '{date:%Y%m%d}/a*')))")
    return office


def test_members_load_in_order_and_no_name_leads_outside(bank):
    members = {
        "../../../../../x.csv": lines(1),
        "b/x.csv.gz": gzip.compress(lines(2).encode()),
        "/tmp/..": lines(3),
    }
    bank.deliver(zipped(members | {"__MACOSX/._x.csv": "\0", "b/y.csv": lines(4) + "5,x,"}), "a.ZIP")
    assert "a.ZIP/b/y.csv:3" in bank.run(expect=1)["message"]
    assert bank.run("-p", "skip_limit=1")["written"] == 4
    assert [path.name for path in bank.folder.parent.rglob("*.csv")] == []


def test_a_zip_with_a_password(bank):
    bank.deliver(
        zipped({"a.csv": lines(1)}, pyzipper.AESZipFile, b"sesame", encryption=pyzipper.WZ_AES), "a.zip"
    )
    assert "set zip_password" in bank.run(expect=2)["message"]
    bank.settings["TMINUS_SOURCES__BANK__ZIP_PASSWORD"] = "wrong"
    assert "does not open" in bank.run(expect=2)["message"]
    bank.settings["TMINUS_SOURCES__BANK__ZIP_PASSWORD"] = "sesame"
    assert bank.run()["written"] == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", lambda: zipped({"a.csv": lines(*range(500))})[:-40], "cut short or damaged"),
        ("a.csv.gz", lambda: gzip.compress(lines(*range(500)).encode())[:-9], "cut short or damaged"),
        ("a.zip", lambda: zipped({"a.csv": ""}), "zero bytes"),
        ("a.zip", lambda: zipped({}), "holds no file"),
        ("a.zip", lambda: zipped(dict.fromkeys(map(str, range(10_001)), "")), "more than the 10,000 members"),
        (
            "a.zip",
            lambda: zipped({"b.zip": zipped({"c.zip": zipped({"d.zip": zipped({})})})}),
            "more than 3 times",
        ),
    ],
)
def test_a_bad_archive_loads_nothing(bank, name, content, cause):
    bank.deliver(content(), name)
    result = bank.run(expect=1)
    assert (cause in result["message"], result["read"]) == (True, 0), result["message"]


@pytest.mark.parametrize(
    ("name", "pack"), [("a.gz", gzip.compress), ("a.zip", lambda data: zipped({"a": data}))]
)
def test_an_archive_that_grows_too_much_is_refused(tmp_path, monkeypatch, name, pack):
    monkeypatch.setattr(unpack, "_LEAST_ROOM", 1 << 20)
    assert (
        "more than a file of its size may"
        in look(Delimited(), write(tmp_path, pack(bytes(9 << 20)), name)).reason
    )


def test_what_a_crash_left_unpacked_is_removed_but_not_what_is_in_use(tmp_path):
    (tmp_path / "left").mkdir()
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second}


@pytest.fixture(scope="module")
def gpg():
    program = find_program("gpg", "apt-get install gnupg")
    with TemporaryDirectory() as home:

        def call(*arguments, content=b""):
            common = [
                "--homedir",
                home,
                "--batch",
                "--pinentry-mode=loopback",
                "--passphrase=sesame",
                "--s2k-count=1024",
            ]
            return subprocess.run(
                [program, *common, *arguments], input=content, capture_output=True, check=True
            ).stdout

        for name in ("us", "bank"):
            call("--quick-generate-key", f"{name}@example.com", "future-default")
        yield call
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "all"], check=True)


def test_pgp(bank, gpg):
    def keys(setting, content):
        (bank.folder / setting).write_bytes(content)
        bank.settings[f"TMINUS_SOURCES__BANK__{setting}"] = setting

    def refusal(*arguments, name="a.zip.pgp", damage=lambda data: data):
        bank.deliver(damage(gpg(*arguments, content=plain)), name)
        return bank.run(expect=1)["message"]

    plain, to_us = zipped({"a.csv": lines(1, 2)}), ("--encrypt", "-r", "us@example.com")
    signed = (*to_us, "--sign", "-u", "bank@example.com")
    assert "pgp_key_file" in refusal(*signed)
    keys("PGP_KEY_FILE", gpg("--export-secret-keys", "us@example.com"))
    keys("PGP_SIGNER_FILE", gpg("--armor", "--export", "bank@example.com"))
    bank.settings["TMINUS_SOURCES__BANK__PGP_PASSPHRASE"] = "sesame"
    assert "is not signed" in refusal(*to_us)
    assert "is not signed" in refusal(*to_us, "--sign", "-u", "us@example.com")
    assert "a.zip.pgp" in refusal(*signed, damage=lambda data: data[:-5])
    assert "integrity" in refusal("--rfc2440", "--cipher-algo=3DES", *signed)
    bank.deliver(gpg(*signed, content=plain), "a.zip.pgp")
    assert bank.run()["written"] == 2


def test_a_detached_signature(bank, gpg):
    (bank.folder / "signer").write_bytes(gpg("--export", "bank@example.com"))
    bank.settings["TMINUS_SOURCES__BANK__PGP_SIGNER_FILE"] = "signer"
    bank.deliver(lines(1))
    assert "is not signed" in bank.run(expect=1)["message"]
    bank.deliver(gpg("--detach-sign", "-u", "bank@example.com", content=lines(2).encode()), "a.csv.sig")
    assert "does not match" in bank.run(expect=1)["message"]
    bank.deliver(lines(2))
    assert bank.run()["written"] == 1
