"""Redis and RabbitMQ on loopback."""

import os
import secrets
import socket
import subprocess

import kombu.exceptions

from tests.support.server import HOST, Server, find_program, free_port

_ERLANG = "-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"


class _Broker(Server):
    def connect(self):
        return kombu.Connection(self.url, connect_timeout=2)

    def _answers(self):
        try:
            socket.create_connection((HOST, self.port), 1).close()
            with self.connect() as connection:
                return bool(connection.ensure_connection(max_retries=0))
        except OSError, kombu.exceptions.OperationalError:
            return False

    def _furnish(self):
        pass

    def send(self, queue, body, **properties):
        with self.connect() as connection:
            text = {"content_type": "application/json", "content_encoding": "utf-8"}
            connection.Producer().publish(
                body, routing_key=queue, declare=[kombu.Queue(queue)], **text, **properties
            )

    def take_all(self, queue):
        """`queue` is a name or a kombu.Queue, and is made if need be."""
        with self.connect() as connection:
            bound = (kombu.Queue(queue) if isinstance(queue, str) else queue)(connection.default_channel)
            bound.declare()
            return list(iter(lambda: bound.get(no_ack=True), None))


class Redis(_Broker):
    def __init__(self):
        self._program = find_program("redis-server", "apt-get install redis-server")
        self.password = secrets.token_hex(12)

    @property
    def url(self):
        return f"redis://:{self.password}@{HOST}:{self.port}/0"

    def _initialise(self):
        pass

    def _command(self):
        return [
            self._program,
            "--bind",
            HOST,
            "--port",
            str(self.port),
            "--requirepass",
            self.password,
            "--save",
            "",
        ]


class RabbitMQ(_Broker):
    def __init__(self):
        advice = "apt-get install rabbitmq-server"
        # Debian's wrapper on the PATH would change to its own user and folders.
        own = "/usr/lib/rabbitmq/bin/rabbitmq-server"
        self._program = own if os.access(own, os.X_OK) else find_program("rabbitmq-server", advice)
        self._epmd_program, self._epmd = find_program("epmd", advice), None
        self.password = secrets.token_hex(12)

    @property
    def url(self):
        return f"amqp://tminus:{self.password}@{HOST}:{self.port}//"

    def _initialise(self):
        self._epmd_port, self._node_port = free_port(), free_port()
        self._epmd = subprocess.Popen([self._epmd_program, "-address", HOST, "-port", str(self._epmd_port)])
        (self.folder / "rabbitmq.conf").write_text(f"default_user = tminus\ndefault_pass = {self.password}\n")
        (self.folder / "plugins").write_text("[].")

    def _command(self):
        places = {"CONFIG_FILE": "rabbitmq.conf", "ENABLED_PLUGINS_FILE": "plugins", "CONF_ENV_FILE": "none"}
        places |= {"MNESIA_BASE": "data", "LOG_BASE": "log", "ADVANCED_CONFIG_FILE": "none.config"}
        settings = {name: self.folder / place for name, place in places.items()} | {
            "NODENAME": "tminus@localhost",
            "NODE_IP_ADDRESS": HOST,
            "NODE_PORT": self.port,
            "DIST_PORT": self._node_port,
            "ALLOW_INPUT": 1,  # the script then becomes the server, which gets our signals
            "SERVER_ADDITIONAL_ERL_ARGS": _ERLANG,
        }
        named = [f"RABBITMQ_{name}={value}" for name, value in settings.items()]
        return ["env", f"HOME={self.folder}", f"ERL_EPMD_PORT={self._epmd_port}", *named, self._program]

    def close(self):
        super().close()
        if self._epmd:
            self._epmd.kill()
            self._epmd.wait()


BROKERS = {"redis": Redis, "rabbitmq": RabbitMQ}
