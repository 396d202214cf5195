"""The real tasks, in Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.office import DAY, lines
from tests.support.server import MissingProgram, find_program
from tests.support.workspace import wait_until
from tests.web.console import HANDLER, PASSWORD, Console

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=30_000)


@pytest.fixture
def browser():
    try:
        program = find_program("chromium", "apt-get install chromium")
    except MissingProgram as missing:
        pytest.skip(str(missing))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


def log_in(browser, console, **options):
    page, problems = browser.new_context(**options).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(console.url) or problems.append(request.url))
    page.goto(console.url)
    for text, key in (("ops", "Tab"), (PASSWORD, "Enter")):
        page.wait_for_selector("input:focus")
        page.keyboard.type(text)
        page.keyboard.press(key)
    return page, problems


def test_a_failed_date_is_found_run_again_watched_stopped_and_reloaded(office, browser):
    office.define("pay = Job('pay', load(processor=lambda item: gate() or item))")
    office.define(HANDLER, "handlers/pay.py")
    office.deliver("id,amount,memo\n1,<img src=x>,\n")
    office.run(expect=1)
    page, problems = log_in(browser, console := Console(office), locale="en-US")
    expect(page.locator(".troubles")).to_contain_text(
        "a.csv:2: amount must be a decimal number, found '<img src=x>'"
    )

    office.deliver(lines(*range(1, 4)))
    gate = office.write("gate", "")
    page.get_by_role("link", name="Run again").click()
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("h1")).to_contain_text("RUNNING")
    page.get_by_role("link", name=f"pay {DAY}").click()
    page.get_by_role("button", name="Stop").click(no_wait_after=True)
    wait_until(lambda: office.query("SELECT 1 FROM BATCH_JOB_EXECUTION WHERE status = 'STOPPING'"))
    gate.unlink()
    expect(page.locator("h1")).to_contain_text(re.compile("STOPPED|COMPLETED"))
    if "STOPPED" in page.locator("h1").inner_text():  # else it had no chunk left
        page.get_by_role("button", name="Restart").click()
    expect(page.locator("h1")).to_contain_text("COMPLETED")
    assert office.ids() == [1, 2, 3]

    office.deliver(lines(7))
    page.goto(f"{console.url}/?until={DAY}")
    page.get_by_role("link", name=f"pay {DAY}: done").click()
    page.get_by_role("link", name="Reload…").click()
    expect(page.locator("main")).to_contain_text("This replaces 3 loaded rows")
    page.get_by_label("Reason").fill("corrected")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("COMPLETED")
    assert (office.ids(), problems) == ([7], [])


def test_a_break_is_resolved_in_chinese_on_a_phone(office, browser):
    office.define("""
        ledger = Side("SELECT * FROM pay WHERE business_date = :date AND id <> '2'")
        match = Reconcile("match", statement=Side(table), ledger=ledger, key="id", compare=["amount"])
        tell = Tasklet("tell", lambda step: None)
        pay = Job("pay", load(), match.on({"COMPLETED WITH *": tell, "*": Tasklet("other", print)}))
    """)
    office.deliver(lines(1, 2))
    office.run()
    page, problems = log_in(browser, Console(office), locale="zh-CN", viewport={"width": 375, "height": 700})
    page.get_by_role("link", name="查看差异").click()
    expect(page.locator("main")).to_contain_text("a.csv:3")
    with page.expect_download() as download:
        page.get_by_role("link", name="报表 .xlsx").click()
    assert download.value.suggested_filename == f"pay_{DAY}.xlsx"
    page.get_by_role("checkbox").check()
    page.get_by_label("备注").fill("已人工退款")
    page.get_by_role("button", name="处理所选").click()
    expect(page.locator("main")).to_contain_text("未处理差异：0")
    assert [each["note"] for each in office.ask("breaks", "--all")] == ["已人工退款"]

    page.get_by_role("link", name="执行 1").click()
    expect(page.locator(".node.taken")).to_have_text(["load", "match", "tell"])
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_role("link", name="English").click()
    expect(page.locator("main")).to_contain_text("Steps")
    assert problems == []
