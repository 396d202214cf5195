"""An office whose service has its console open."""

import re
from datetime import timedelta

import httpx

from tests.support.workspace import wait_until
from tminus.core.settings import Settings
from tminus.operations import users
from tminus.operations.access import Role
from tminus.operations.desk import Desk
from tminus.store.repository import Repository

PASSWORD = "a long password"
HANDLER = """
    from jobs.pay import pay
    @handler("pay", cron="0 0 0 1 1 ? 2099", zone="UTC", poll=0.2)
    def work(run):
        run.launch(pay, JobParameters(date=run.business_date))
"""


class Console:
    def __init__(self, office, **roles):
        """Each user has a role and a pattern."""
        self.office, self._tokens = office, {}
        with Repository(Settings(workspace=str(office.folder), database_url=office.url)) as repository:
            for name, (role, pattern) in (roles or {"ops": ("admin", "*")}).items():
                users.add(desk := Desk(repository), name, PASSWORD, Role(role), [pattern])
                self._tokens[name] = users.issue(desk, name, users.TokenKind.API, timedelta(1), "")
        self.service = office.serve()
        wait_until(lambda: self.service.poll() or '"console"' in self.service.output["stderr"])
        self.url = re.search(r'"url": "(.*?)"', self.service.output["stderr"])[1]
        self.stranger = self._client()

    def _client(self, prefix="", **options):
        return httpx.Client(base_url=self.url + prefix, trust_env=False, timeout=60, verify=False, **options)

    def api(self, name="ops", prefix="/api/v1"):
        return self._client(prefix, headers={"Authorization": f"Bearer {self._tokens[name]}"})

    def try_login(self, name, password=PASSWORD, **fields):
        client = self._client()
        form = {"csrf": csrf_in(client.get("/login")), "name": name, "password": password, **fields}
        return client, client.post("/login", data=form)

    def log_in(self, name="ops"):
        client, answer = self.try_login(name)
        assert answer.status_code == 303
        client.csrf = csrf_in(client.get("/account"))
        return client


def csrf_in(page):
    return re.search(r'name="csrf" value="(.*?)"', page.text)[1]
