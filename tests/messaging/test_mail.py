"""Alerts by mail, over SMTP on loopback."""

import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        while line := self.rfile.readline().decode():
            if line.upper().startswith("RCPT TO:"):
                self.server.recipients.append(line.partition("<")[2].partition(">")[0])
            elif line.upper().startswith("DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"250 ok\r\n")


def test_a_handlers_own_addresses_get_a_copy_of_its_alert(office):
    source = "@handler('bill', alert_to='team@example.com')\ndef bill(run):\n    raise TminusError('no luck')"
    office.define(source, "handlers/bill.py")
    with ThreadingTCPServer(("127.0.0.1", 0), _Smtp) as server:
        server.recipients, server.mails = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_address[1]}"
        office.settings["TMINUS_ALERTS__URLS"] = (
            f"mailto://{address}?from=tminus@example.com&to=ops@example.com"
        )
        office.run(name="bill", expect=1)
        server.shutdown()
    assert sorted(server.recipients) == ["ops@example.com", "team@example.com"]
    [mail] = server.mails
    assert b"bill 2026-01-02 failed" in mail
