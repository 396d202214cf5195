"""Other tests rely on these servers being what they claim to be."""

import socket

import pytest
from sqlalchemy.exc import DBAPIError

from tests.support.databases import on_servers
from tests.support.proxy import Proxy
from tests.support.sql import query


@on_servers
def test_a_commit_outlives_a_crash(database_server, database_url):
    query(database_url, "CREATE TABLE note (words VARCHAR(9))")
    query(database_url, "INSERT INTO note VALUES (:words)", words="退款 🧾")
    database_server.restart(crash=True)
    assert query(database_url, "SELECT words FROM note") == [("退款 🧾",)]


@on_servers
def test_a_limited_user_has_only_its_grants(database_server, database_url):
    query(database_url, "CREATE TABLE note (n INTEGER)")
    limited = database_server.new_user(database_url, "SELECT ON note")
    assert query(limited, "SELECT n FROM note") == []
    for statement in ("INSERT INTO note VALUES (1)", "CREATE TABLE other (n INTEGER)"):
        with pytest.raises(DBAPIError, match="denied"):
            query(limited, statement)


def test_the_proxy_cuts_stalls_and_refuses(sshd):
    with Proxy(sshd.port) as proxy:
        address = (sshd.host, proxy.port)
        proxy.cut_after(3)
        with socket.create_connection(address) as client, client.makefile("rb") as stream:
            assert stream.read() == b"SSH"
        proxy.stall()
        with socket.create_connection(address, timeout=0.1) as client:
            with pytest.raises(TimeoutError):
                client.recv(4)
            proxy.restore()
            client.settimeout(None)
            assert client.recv(4) == b"SSH-"
        proxy.refuse()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        assert (proxy.connections, proxy.cuts) == (2, 1)
