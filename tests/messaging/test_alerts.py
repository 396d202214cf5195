"""Alerts on their way to a real webhook."""

from tests.support.office import DAY, lines
from tests.support.webhook import Webhook
from tests.support.workspace import wait_until


def test_an_alert_is_kept_until_each_url_has_it_once(each_office, webhook):
    office = each_office
    with Webhook() as other:
        office.settings["TMINUS_ALERTS__URLS"] = f"json://{webhook.address} json://{other.address}"
        webhook.is_down = True
        office.deliver(lines(1) + "2,x,\n")
        office.run(expect=1)
        assert "must-stay-secret" not in office.stderr + office.tminus("status")
        assert "NOT SENT" in office.tminus("status")
        office.run("-p", "skip_limit=1")
        expected = [f"pay {DAY} failed", f"pay {DAY} is complete", f"pay {DAY} has rejects"]
        assert (other.titles, webhook.titles) == (expected, [])
        webhook.is_down = False
        office.serve()
        wait_until(lambda: len(webhook.alerts) == 3)
        assert other.titles == webhook.titles == expected
    failure = webhook.alerts[0]["message"]
    assert "a.csv:3" in failure
    assert failure.endswith(f"tminus run pay --date {DAY}")


def test_a_refused_run_raises_no_alert(office, webhook):
    office.settings["TMINUS_ALERTS__URLS"] = f"json://{webhook.address}"
    office.run(expect=4)
    office.deliver(lines(1))
    office.run()
    office.run(expect=3)
    office.run("-p", "typo=1", expect=2)
    assert webhook.alerts == []


def test_the_heartbeat(office, webhook):
    office.settings["TMINUS_ALERTS__HEARTBEAT_URL"] = f"http://{webhook.address}"
    office.settings["TMINUS_ALERTS__HEARTBEAT_SECONDS"] = "0.1"
    service = office.serve()
    wait_until(lambda: webhook.beats > 2)
    assert office.finish(service.send("SIGTERM")) == ""


def test_check_sends_a_test_alert(office, webhook):
    office.settings["TMINUS_ALERTS__URLS"] = f"json://{webhook.address}"
    office.tminus("check")
    assert webhook.titles == []
    office.tminus("check", "--alert")
    assert webhook.titles == ["a test alert"]
    webhook.is_down = True
    assert "FAILED alerts" in office.tminus("check", "--alert", expect=1)


def test_a_wrong_url_stops_the_service_at_its_start(office):
    office.settings["TMINUS_ALERTS__URLS"] = "nothing://secret"
    office.tminus("serve", expect=2)
    assert "nothing://... is not understood" in office.stderr
