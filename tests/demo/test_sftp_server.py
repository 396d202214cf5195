from urllib.parse import urlsplit

import paramiko
import pytest

from tminus.demo.sftp_server import serve_folder


@pytest.fixture
def client(tmp_path):
    served = tmp_path / "served"
    served.mkdir()
    (served / "a.csv").write_text("a")
    (tmp_path / "private").write_text("secret")
    (served / "link").symlink_to(tmp_path / "private")
    with serve_folder(served) as settings:
        url = urlsplit(settings.url)
        with paramiko.Transport((url.hostname, url.port)) as transport:
            transport.connect(username=url.username, password=settings.password)
            yield transport.open_sftp_client()


def test_nothing_outside_the_folder_is_served(client):
    assert client.listdir("/") == ["a.csv"]
    for path in ("../private", "/../private", "link"):
        with pytest.raises(PermissionError):
            client.open(path)
    with pytest.raises(PermissionError):
        client.listdir("..")


def test_nothing_can_be_changed(client):
    with pytest.raises(PermissionError):
        client.open("a.csv", "w")
    with pytest.raises(OSError, match="unsupported"):
        client.remove("a.csv")
    assert client.open("a.csv").read() == b"a"


def test_each_server_has_its_own_secrets(tmp_path):
    with serve_folder(tmp_path) as one, serve_folder(tmp_path) as other:
        assert one.password != other.password
        assert one.host_key != other.host_key
