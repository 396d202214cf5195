"""Decrypts and verifies through GnuPG, in a key ring that lasts only for the work."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tminus.core.errors import BadFile, UsageError
from tminus.core.settings import Settings, SourceSettings

_OPTIONS = ("--batch", "--no-tty", "--no-options", "--disable-dirmngr", "--pinentry-mode=loopback")
_CAUSES = {
    "BADSIG": "has a signature that does not match it, so it was changed or damaged",
    "EXPKEYSIG": "is signed with a key that has expired; get the sender's new one for pgp_signer_file",
    "REVKEYSIG": "is signed with a key that is revoked",
    "NO_PUBKEY": "is signed, but not with the key in pgp_signer_file",
    "BADMDC": "was changed or damaged after it was encrypted",
    "ERROR nomdc_with_legacy_cipher": "has no integrity protection; pgp_allow_unprotected accepts that",
    "ERROR pkdecrypt_failed": "cannot be decrypted; check pgp_key_file and pgp_passphrase",
    "NO_SECKEY": "is encrypted for another key than the one in pgp_key_file",
    "NODATA": "is not PGP, or is cut short",
}


class KeyRing:
    def __init__(self, home: str, settings: Settings, source: SourceSettings | None) -> None:
        self._home, self._source = home, source
        if source and source.pgp_key_file:
            self._import(settings.path(source.pgp_key_file), "pgp_key_file")
        signer = source and source.pgp_signer_file
        self._signers = self._import(settings.path(signer), "pgp_signer_file") if signer else set()

    def open(self, name: str, path: Path, output: Path, room: int) -> bool:
        """Returns whether the expected sender has signed it."""
        options = [f"--output={output}", f"--max-output={room}"]
        options += ["--skip-verify"] * (not self._signers)
        options += ["--ignore-mdc-error"] * bool(self._source and self._source.pgp_allow_unprotected)
        return self._judge(name, *self._gpg(*options, "--decrypt", str(path)))

    def verify(self, name: str, path: Path, signature: Path) -> bool:
        return self._judge(name, *self._gpg("--verify", str(signature), str(path)))

    def _judge(self, name: str, is_fine: bool, status: str, words: str) -> bool:
        if not is_fine or "GNUPG:] BADMDC" in status:
            if (
                re.search(r"DECRYPTION_INFO 0 \d+( 0)?$", status, re.MULTILINE)
                and "DECRYPTION_FAILED" in status
            ):
                raise BadFile(name, _CAUSES["ERROR nomdc_with_legacy_cipher"])
            cause = next((cause for word, cause in _CAUSES.items() if f"GNUPG:] {word}" in status), None)
            raise BadFile(name, cause or f"cannot be opened with PGP ({words})")
        valid = set(re.findall(r"GNUPG:\] VALIDSIG .* (\w+)$", status, re.MULTILINE))
        return "GNUPG:] GOODSIG" in status and bool(valid & self._signers)

    def _import(self, path: Path, setting: str) -> set[str]:
        _is_fine, status, words = self._gpg("--import", str(path))
        if not (fingerprints := set(re.findall(r"GNUPG:\] IMPORT_OK \d+ (\w+)", status))):
            raise UsageError(f"cannot use the {setting} {path} ({words}); export the key with gpg --armor")
        return fingerprints

    def _gpg(self, *arguments: str) -> tuple[bool, str, str]:
        """The status has a file of its own: a name in the messages must not pass for it."""
        status, passphrase = Path(self._home, "status"), (self._source and self._source.pgp_passphrase) or ""
        command = [
            "gpg",
            f"--homedir={self._home}",
            *_OPTIONS,
            f"--status-file={status}",
            "--passphrase-fd=0",
        ]
        done = subprocess.run([*command, *arguments], input=f"{passphrase}\n".encode(), capture_output=True)
        words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return not done.returncode, status.read_text(errors="replace"), words[:300]


@contextmanager
def key_ring(settings: Settings, source: SourceSettings | None) -> Iterator[KeyRing]:
    if not shutil.which("gpg"):
        raise UsageError("PGP needs the program gpg; install GnuPG")
    with TemporaryDirectory(prefix="tminus-", ignore_cleanup_errors=True) as home:
        try:
            yield KeyRing(home, settings, source)
        finally:
            subprocess.run(["gpgconf", f"--homedir={home}", "--kill", "all"], capture_output=True)
