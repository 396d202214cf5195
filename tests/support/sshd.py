"""An OpenSSH server that offers SFTP, and nothing else, to the current user with one key."""

import os
import pwd
import socket
from pathlib import Path
from urllib.parse import quote

from tests.support.server import AS_ROOT, HOST, Server, find_program


class Sshd(Server):
    """Has `user`, `key_file`, and `host_key`, a public key line. `stop()` leaves open sessions alone."""

    def __init__(self):
        self._program = find_program("sshd", "apt-get install openssh-server")
        self._keygen = find_program("ssh-keygen", "apt-get install openssh-client")
        self.user = pwd.getpwuid(os.geteuid()).pw_name

    def url(self, folder, port=None):
        """The URL of a local folder. `port` is that of a proxy in between."""
        return f"sftp://{self.user}@{HOST}:{port or self.port}{quote(str(Path(folder).resolve()))}"

    def environment(self, folder, source="bank", port=None):
        """The settings that make a local folder a source."""
        settings = {"URL": self.url(folder, port), "KEY_FILE": str(self.key_file), "HOST_KEY": self.host_key}
        return {f"TMINUS_SOURCES__{source.upper()}__{name}": value for name, value in settings.items()}

    def _initialise(self):
        for name in ("host", "client"):
            self._run(self._keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", name)
        self.key_file = self.folder / "client"
        self.host_key = (self.folder / "host.pub").read_text().strip()
        if AS_ROOT:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # its empty root for privilege separation

    def _furnish(self):
        self.known_hosts = self.folder / "known_hosts"
        self.known_hosts.write_text(f"[{HOST}]:{self.port} {self.host_key}\n")

    def _command(self):
        settings = [
            f"ListenAddress {HOST}:{self.port}",
            f"HostKey {self.folder / 'host'}",
            f"AuthorizedKeysFile {self.folder / 'client.pub'}",
            "AuthenticationMethods publickey",
            "StrictModes no",  # it would refuse keys under /tmp
            "PidFile none",
            "MaxStartups 100",
            "Subsystem sftp internal-sftp",
            "ForceCommand internal-sftp",
            "DisableForwarding yes",
        ]
        # From version 9.8 it turns away an address whose connections keep failing, as ours do on purpose.
        if b"persourcepenalties" in self._program.read_bytes():
            settings.append("PerSourcePenalties no")
        config = self.folder / "sshd_config"
        config.write_text("\n".join(settings) + "\n")
        return [self._program, "-D", "-e", "-f", config]

    def _answers(self):
        try:
            with socket.create_connection((HOST, self.port), timeout=5) as connection:
                return connection.recv(4) == b"SSH-"
        except OSError:
            return False
