"""Host keys, logins, and servers that differ from the usual one."""

import base64
import subprocess
import threading
from contextlib import closing, contextmanager

import paramiko
import pytest
from msgspec.structs import replace

from tests.support.proxy import Proxy
from tests.support.sshd import Sshd
from tminus.core.errors import Outage, TminusError, UsageError
from tminus.core.settings import Settings, SourceSettings
from tminus.demo import sftp_server
from tminus.demo.sftp_server import serve_folder
from tminus.files.sources import open_source

DATA = bytes(range(251)) * 10_000


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a.csv").write_bytes(DATA)
    return tmp_path / "out"


@pytest.fixture
def bank(sshd, folder):
    return settings_for(sshd, folder)


@pytest.fixture
def demo(folder):
    with serve_folder(folder) as settings:
        yield settings


def settings_for(server, folder):
    return SourceSettings(server.url(folder), key_file=str(server.key_file), host_key=server.host_key)


def download(settings, **changes):
    everything = Settings(sources={"bank": replace(settings, **changes)})
    with closing(open_source("bank", everything, threading.Event())) as source:
        return b"".join(source.read(*source.list("")))


def new_key(path, kind="ed25519", passphrase="", *options):
    subprocess.run(
        ["ssh-keygen", "-q", "-a", "1", "-t", kind, "-N", passphrase, "-f", path, *options], check=True
    )
    return path.with_suffix(".pub").read_text().strip()


@contextmanager
def openssh(*lines):
    """A server whose configuration begins with `lines`; the first value of a setting wins."""

    class Configured(Sshd):
        def _command(self):
            *command, config = super()._command()
            config.write_text("\n".join([*lines, config.read_text()]))
            return [*command, config]

    with Configured() as server:
        yield server


def test_one_of_several_pinned_lines_is_enough(bank, sshd, tmp_path):
    scanned = subprocess.check_output(
        ["ssh-keyscan", "-t", "ed25519", "-p", str(sshd.port), "127.0.0.1"],
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert download(bank, host_key=f"{new_key(tmp_path / 'old')}\n{scanned}") == DATA


@pytest.mark.usefixtures("sshd")
def test_the_pinned_kind_of_key_is_negotiated(folder, tmp_path):
    keys = {
        kind: new_key(tmp_path / kind, kind, "", "-b", bits)
        for kind, bits in (("rsa", "2048"), ("ecdsa", "384"))
    }
    with openssh(*(f"HostKey {tmp_path / kind}" for kind in keys)) as server:
        for key in keys.values():
            assert download(settings_for(server, folder), host_key=key) == DATA


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_wrong_host_key_is_refused_with_the_fingerprint(bank, sshd, tmp_path, kind):
    fingerprint = subprocess.check_output(["ssh-keygen", "-lf", "-"], input=sshd.host_key, text=True).split()[
        1
    ]
    with pytest.raises(UsageError, match="does not match host_key of the source 'bank'") as raised:
        download(bank, host_key=new_key(tmp_path / "other", kind))
    assert fingerprint in str(raised.value)


def test_an_unknown_host_gets_no_password(demo, tmp_path, monkeypatch):
    logins = []
    monkeypatch.setattr(
        sftp_server._PasswordLogin, "check_auth_password", lambda *login: logins.append(login)
    )
    with pytest.raises(UsageError, match=r"is not in .*known_hosts; confirm this fingerprint") as raised:
        download(demo, host_key=None, known_hosts=str(tmp_path / "known_hosts"))
    assert demo.host_key in str(raised.value)
    assert logins == []


def test_a_host_key_that_is_no_key_is_refused(bank):
    with pytest.raises(UsageError, match="is not a public key"):
        download(bank, host_key="SHA256:abcdef")


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("other,[127.0.0.1]:{port} {key} comment", None),
        ("[127.0.0.?]:* {key}", None),
        ("{hashed} {key}", None),
        ("127.0.0.1 {key}", "is not in"),
        ("# [127.0.0.1]:{port} {key}", "is not in"),
        ("*,![127.0.0.1]:{port} {key}", "is not in"),
        ("@cert-authority * {key}", "is not in"),
        ("[127.0.0.1]:{port} {key}\n@revoked * {key}", "is revoked"),
    ],
)
def test_known_hosts(bank, sshd, tmp_path, lines, problem):
    hashed = paramiko.HostKeys.hash_host(f"[127.0.0.1]:{sshd.port}")
    stranger = f"ssh-ed25519 AAAA{base64.b64encode(b'stranger').decode()}"
    noise = (
        f"garbage\n\n|1|x {stranger}\n* ssh-rsa AAAAB\n@cert-authority * {stranger}\n@revoked * {stranger}\n"
    )
    file = tmp_path / "known_hosts"
    file.write_bytes(
        b"\xff\n" + (noise + lines.format(port=sshd.port, key=sshd.host_key, hashed=hashed)).encode()
    )
    settings = replace(bank, host_key=None, known_hosts=str(file))
    if problem:
        with pytest.raises(UsageError, match=problem):
            download(settings)
    else:
        assert download(settings) == DATA


@pytest.mark.usefixtures("sshd")
def test_keys_of_each_kind_with_a_passphrase(folder, tmp_path):
    kinds = {"ed25519": [], "ecdsa": [], "rsa": ["-b", "2048", "-m", "PEM"]}
    public = [new_key(tmp_path / kind, kind, "sesame", *options) for kind, options in kinds.items()]
    (tmp_path / "authorized").write_text("\n".join(public))
    with openssh(f"AuthorizedKeysFile {tmp_path / 'authorized'}") as server:
        for kind in kinds:
            settings = replace(settings_for(server, folder), key_file=str(tmp_path / kind))
            assert download(settings, key_passphrase="sesame") == DATA
            for wrong in (None, "barley"):
                with pytest.raises(UsageError, match="with the right key_passphrase"):
                    download(settings, key_passphrase=wrong)


def test_a_wrong_key_is_tried_once(bank, sshd, tmp_path):
    new_key(tmp_path / "other")
    with Proxy(sshd.port) as proxy:
        with pytest.raises(UsageError, match="refused the login; check the user name and the key"):
            download(bank, url=proxy.reroute(bank.url), key_file=str(tmp_path / "other"))
        assert proxy.connections == 1


@pytest.mark.usefixtures("sshd")
def test_a_server_that_disconnects_a_wrong_login_is_not_tried_again(folder, tmp_path):
    new_key(tmp_path / "other")
    with openssh("MaxAuthTries 1") as server, pytest.raises(UsageError, match="refused the login"):
        download(settings_for(server, folder), key_file=str(tmp_path / "other"))


def test_a_server_that_hangs_up_at_the_login_is_not_tried_for_long(demo, monkeypatch):
    logins = []

    def hang_up(*login):
        logins.append(login)
        raise EOFError

    monkeypatch.setattr(sftp_server._PasswordLogin, "check_auth_password", hang_up)
    with pytest.raises(Outage, match="check the user name and the credentials"):
        download(demo)
    assert len(logins) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"key_file": None}, "needs a key_file or a password"),
        ({"key_file": "missing"}, "cannot read the key_file missing: No such file"),
        ({"key_file": __file__}, "must be a private"),
        ({"key_file": None, "password": "hunter2"}, r"refused the login \(it asks for: publickey\)"),
    ],
)
def test_unusable_credentials(bank, changes, message):
    with pytest.raises(UsageError, match=message):
        download(bank, **changes)


def test_a_password_in_the_settings_or_the_url(demo):
    encoded = "".join(f"%{byte:02X}" for byte in demo.password.encode())
    assert download(demo) == DATA
    assert download(demo, password=None, url=demo.url.replace("@", f":{encoded}@")) == DATA


def test_a_wrong_password_is_not_repeated(demo):
    with pytest.raises(UsageError, match="check the user name and the password") as raised:
        download(demo, password=None, url=demo.url.replace("@", ":hunter2@"))
    assert "hunter2" not in str(raised.value)


def test_a_password_follows_a_refused_key(demo, sshd):
    assert download(demo, key_file=str(sshd.key_file)) == DATA


def test_a_keyboard_interactive_server(demo, monkeypatch):
    class Interactive(sftp_server._PasswordLogin):
        def get_allowed_auths(self, _user):
            return "keyboard-interactive"

        def check_auth_password(self, _user, _password):
            return paramiko.AUTH_FAILED

        def check_auth_interactive(self, _user, _submethods):
            return paramiko.InteractiveQuery("", "", ("Password: ", False))

        def check_auth_interactive_response(self, answers):
            return super().check_auth_password("demo", *answers)

    monkeypatch.setattr(sftp_server, "_PasswordLogin", Interactive)
    assert download(demo) == DATA
    with pytest.raises(UsageError, match="refused the login"):
        download(demo, password="wrong")


@pytest.mark.parametrize("order", [("publickey", "password"), ("password", "publickey")])
def test_a_server_that_wants_both_a_key_and_a_password(demo, sshd, monkeypatch, order):
    class TwoFactors(sftp_server._PasswordLogin):
        passed = 0

        def get_allowed_auths(self, _user):
            return order[self.passed]

        def check(self, method):
            if method != order[self.passed]:
                return paramiko.AUTH_FAILED
            self.passed += 1
            return paramiko.AUTH_SUCCESSFUL if self.passed == 2 else paramiko.AUTH_PARTIALLY_SUCCESSFUL

        def check_auth_password(self, _user, _password):
            return self.check("password")

        def check_auth_publickey(self, _user, _key):
            return self.check("publickey")

    monkeypatch.setattr(sftp_server, "_PasswordLogin", TwoFactors)
    assert download(demo, key_file=str(sshd.key_file)) == DATA
    with pytest.raises(UsageError, match="it asks for: password"):
        download(demo, key_file=str(sshd.key_file), password=None)


@pytest.mark.parametrize(
    "step", ["check_auth_password", "check_channel_request", "check_channel_subsystem_request"]
)
def test_each_step_of_connecting_has_a_timeout(demo, monkeypatch, step):
    released = threading.Event()
    monkeypatch.setattr(sftp_server._PasswordLogin, step, lambda *_: released.wait())
    settings = Settings(sources={"bank": replace(demo, timeout_seconds=0.2)}, outage_seconds=0)
    with pytest.raises(Outage, match=r"no answer within 0\.2 s"):
        open_source("bank", settings, threading.Event()).list("")
    released.set()


@pytest.mark.usefixtures("sshd")
@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("ForceCommand internal-sftp -P open", TminusError, r"cannot read a\.csv at .*: permission denied"),
        ("ForceCommand internal-sftp -P opendir", TminusError, r"cannot list .*/out: permission denied"),
        ("ForceCommand echo Welcome to the bank; cat", UsageError, "does not answer in SFTP"),
        ("MaxSessions 0", UsageError, "refuses SFTP"),
        ("Ciphers chacha20-poly1305@openssh.com", UsageError, "shares no algorithm"),
    ],
)
def test_a_refusal_is_explained(folder, line, error, message):
    with openssh(line) as server, pytest.raises(error, match=message):
        download(settings_for(server, folder))


@pytest.mark.usefixtures("sshd")
@pytest.mark.parametrize("line", ["Ciphers aes256-ctr", "RekeyLimit 256K"])
def test_other_configurations(folder, line):
    with openssh(line) as server:
        assert download(settings_for(server, folder)) == DATA


@pytest.mark.usefixtures("sshd")
def test_short_reads_are_made_up_for(folder, monkeypatch):
    monkeypatch.setattr("tminus.files.sources.sftp_session._SAFE_READ_BYTES", 1_000_000)
    with openssh("ForceCommand internal-sftp -P limits") as server:
        assert download(settings_for(server, folder)) == DATA


def test_sha1_is_only_by_choice(folder, tmp_path):
    host_key, client = new_key(tmp_path / "host", "rsa"), tmp_path / "client"
    new_key(client, "rsa")
    old = ["KexAlgorithms diffie-hellman-group14-sha1", "HostKeyAlgorithms ssh-rsa", "MACs hmac-sha1"]
    old += [
        "PubkeyAcceptedAlgorithms ssh-rsa",
        f"HostKey {tmp_path / 'host'}",
        f"AuthorizedKeysFile {client}.pub",
    ]
    with openssh(*old) as server:
        bank = replace(settings_for(server, folder), host_key=host_key, key_file=str(client))
        assert download(bank, allow_sha1=True) == DATA
        with pytest.raises(UsageError, match="allow_sha1"):
            download(bank)


def test_a_jump_host(bank, folder):
    def through(jump, **changes):
        settings = Settings(sources={"bank": replace(bank, jump="gate", **changes), "gate": jump})
        with closing(open_source("bank", settings, threading.Event())) as source:
            return b"".join(source.read(*source.list("")))

    with pytest.raises(UsageError, match="forbids forwarding"):
        through(bank)
    with openssh("DisableForwarding no") as server:
        gate = settings_for(server, folder)
        assert through(gate) == DATA
        with pytest.raises(UsageError, match="does not match"):
            through(gate, host_key=server.host_key)
