"""Who may see and do what."""

import re
import subprocess

from tests.support.office import DAY, NEXT_DAY, lines
from tests.support.workspace import TMINUS, environment, wait_until
from tests.web.console import HANDLER, PASSWORD, Console
from tminus.web import actions, api, login, monitoring, pages

_RANKS = ["stranger", "outsider", "viewer", "operator", "admin"]
_USERS = {"outsider": ("admin", "other*"), **{role: (role, "p?y") for role in _RANKS[2:]}}
_OPEN = ("/login", "/language/{code}", "/healthz")
_CARD = "6200001234567890"
_JOB = """
    table = Table("pay", MetaData(), Column("business_date", Date), Column("id", String(8)),
                  Column("card", String(16), info={"sensitive": True}), Column("amount", Numeric(10, 2)))
    ledger = Side("SELECT * FROM pay WHERE business_date > :date")
    match = Reconcile("match", statement=Side(table), ledger=ledger, key="id", compare=["amount"])
    pay = Job("pay", load(TableWriter(table)), match)
"""


def least_rank(method, path):
    if path in _OPEN:
        return "stranger"
    if "schedule" in path:
        return "admin"
    if path == "/api/v1/plans":
        return "viewer"
    is_own = path.startswith(("/account", "/logout"))
    if (method != "GET" and not is_own) or path.endswith("confirm"):
        return "operator"
    return "viewer" if "{" in path else "outsider"


def test_every_route_with_every_role(each_office):
    (office := each_office).define(_JOB)
    office.define(HANDLER, "handlers/pay.py")
    office.deliver(f"id,card,amount\n<i>,{_CARD},1.00\n<b>x,{_CARD},bad\n")
    office.run("-p", "skip_limit=1")
    console = Console(office, **_USERS)
    routers = (pages, actions, api, monitoring, login)
    routes = [
        (method, route.path) for each in routers for route in each.router.routes for method in route.methods
    ]
    routes = sorted([*routes, ("GET", "/api/v1/openapi.json")], key=lambda route: route[1] == "/logout")
    values = {"name": "pay", "number": 1, "date": DAY, "ending": "csv", "code": "zh"}
    for rank, who in enumerate(_RANKS):
        browser = console.log_in(who) if rank else console.stranger
        caller = console.api(who, prefix="") if rank else console.stranger
        for method, path in routes:
            if path.startswith(("/api", "/metrics")):
                body = {"name": "pay", "date": "never"} if method != "GET" else None
                answer = caller.request(method, path.format(**values), json=body)
            else:
                form = {"csrf": getattr(browser, "csrf", ""), "date": "never"} if method != "GET" else None
                answer = browser.request(method, path.format(**values), data=form)
            status, case = answer.status_code, (who, method, path, answer.text[-600:])
            if (
                (method, path) == ("POST", "/login")
                or (path.endswith("/audit") and who in ("viewer", "operator"))
                or (path.endswith("/status") and rank)
            ):  # none of them has a role on all handlers
                assert status == 403, case
            elif rank >= _RANKS.index(least_rank(method, path)):
                assert status in ((200, 303) if method == "GET" else (200, 303, 400, 409)), case
            elif who == "stranger":
                assert status == 401 or answer.headers["location"].startswith("/login?"), case
            else:
                assert status == (404 if who == "outsider" else 403), case
            shown = answer.text.replace(path.format(**values), "")
            assert rank > 1 or not re.search(r"\bpay\b", shown), case
            assert (_CARD in shown) == (rank > 2 and path.endswith("rejects.csv")), case
            is_page = "html" in answer.headers.get("content-type", "")
            assert not (is_page and re.search("<b>x|<i>", shown)), case


def test_a_sensitive_key_of_a_break_is_masked_for_viewers(each_office):
    (office := each_office).define(
        _JOB.replace('key="id"', 'key="card"').replace("Side(table)", 'Side("pay")')
    )
    office.deliver(f"id,card,amount\n1,{_CARD},1.00\n")
    office.run()
    [found] = office.ask("breaks")
    console = Console(office, **_USERS)
    for who in ("viewer", "operator"):
        for path in (
            "/executions/1/breaks",
            "/api/v1/executions/1/breaks",
            "/api/v1/executions/1/report.csv",
        ):
            text = console.api(who, prefix="").get(path).text
            assert "7890" in text
            assert (_CARD in text, found["break_id"] in text) == (who == "operator",) * 2, (who, path)


def test_causes_and_logs_name_no_handler_that_is_out_of_sight(office):
    office.define(HANDLER, "handlers/pay.py")
    office.define("@handler('export', after='pay')\ndef work(run): pass", "handlers/export.py")
    office.deliver(lines(1))
    office.run()
    office.run(name="export")
    office.reload()
    office.ask("trigger", name="export", day=NEXT_DAY)
    console = Console(office, before=("admin", "pay"), after=("admin", "export"), both=("viewer", "*"))
    wait_until(lambda: "HELD" in office.run_states())

    def seen_by(who):
        paths = [
            f"/{kind}/{n}{log}" for kind in ("runs", "executions") for n in "1234" for log in ("", "/log")
        ]
        paths += [f"/handlers/export/dates/{day}" for day in (DAY, NEXT_DAY)]
        paths += ["/runs", "/executions", "/audit", f"/board?until={NEXT_DAY}"]
        return "".join(console.api(who).get(path).text for path in paths)

    assert all(words in seen_by("both") for words in ("waits for pay", f"pay {DAY} was", f"export {DAY} is"))
    assert "waits for ***" in seen_by("after")
    assert "pay" not in seen_by("after")
    assert "export" not in seen_by("before")


def test_logins_need_their_form_are_limited_and_can_be_ended(office):
    console = Console(office, ops=("admin", "*"), other=("viewer", "*"))
    browser, api = console.log_in(), console.api()
    assert browser.post("/account", data={"label": "x"}).status_code == 403
    assert browser.post("/account", data={"label": "x", "csrf": console.log_in().csrf}).status_code == 403
    assert browser.post("/account", data={"label": "x" * 2**20}).status_code == 413
    token = re.search(r"tm_[\w-]+", browser.post("/account", data={"csrf": browser.csrf}).text)[0]
    assert console.stranger.get("/metrics", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    assert console.try_login("ops", next="//example.com")[1].headers["location"] == "/"

    statuses = [console.try_login("other", "wrong")[1].status_code for _ in range(10)]
    assert [*statuses, console.try_login("other")[1].status_code] == [401] * 10 + [429]
    assert 'value="&#34;&gt;x"' in console.try_login('">x')[1].text

    office.query("UPDATE tminus_token SET expires_at = '2020-01-01 00:00:00' WHERE kind = 'login'")
    assert (browser.get("/").status_code, api.get("/runs").status_code) == (303, 200)
    office.tminus("user", "revoke", "ops")
    assert api.get("/runs").status_code == 401
    stored = str([office.query(f"SELECT * FROM tminus_{name}") for name in ("user", "token", "audit")])
    assert not any(secret in stored for secret in (PASSWORD, token[-43:]))


def test_users_are_managed_from_the_command_line(office):
    command = [TMINUS, "user", "add", "night", "--role", "operator", "--on", "pay*"]
    subprocess.run(
        command, input=PASSWORD, text=True, cwd=office.folder, env=environment(**office.settings), check=True
    )
    office.tminus("user", "add", "short", expect=2)
    office.tminus("user", "grant", "night", "viewer")
    office.tminus("user", "grant", "night", "none", "--on", "pay*")
    assert office.tminus("user", "list") == "night: viewer on *\n"
    token = office.tminus("user", "token", "night").strip()
    console = Console(office)
    assert console.log_in("night").get("/").status_code == 200
    office.tminus("user", "remove", "night")
    assert (
        console.stranger.get("/api/v1/runs", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    )
    assert "remove user" in office.tminus("audit")
