"""Launch messages, job events, and queues as readers and writers."""

import json
import uuid
from decimal import Decimal

import kombu
import pytest

from tests.support.office import DAY, NEXT_DAY, counts, lines
from tests.support.server import free_port
from tests.support.workspace import wait_until


@pytest.fixture
def name(office, broker):
    """For this test's queues."""
    office.settings["TMINUS_BROKER_URL"] = broker.url
    return f"q{uuid.uuid4().hex[:8]}"


def gather(broker, queue, count):
    found = []
    wait_until(lambda: found.extend(broker.take_all(queue)) or len(found) >= count)
    return found


def bodies(messages):
    return [json.loads(message.body) for message in messages]


def test_a_message_launches_once_and_gets_its_reply(office, broker, name):
    office.settings["TMINUS_MESSAGING__LAUNCH_QUEUE"] = name
    office.deliver(lines(1, 2))
    broker.take_all(replies := f"{name}.replies")
    office.serve(), office.start("worker")
    for number in "12":
        broker.send(name, json.dumps({"name": "pay", "date": DAY}), reply_to=replies, correlation_id=number)
    answers = gather(broker, replies, 2)
    assert [each.properties["correlation_id"] for each in answers] == ["1", "2"]
    assert [(each["status"], each["runs"][0]["written"]) for each in bodies(answers)] == [
        ("COMPLETED", 2)
    ] * 2

    wrong = {
        "not json": "malformed",
        '{"name": "pya", "id": 1}': "no handler or job",
        '{"name": "pay", "date": "T-1"}': 'needs an "id"',
        '{"name": "pay", "date": "2026-01-02", "files": "/"}': "unknown field",
        '{"name": "pay", "date": "2026-01-02", "parameters": {"x": 0.1}}': "got `float`",
        '{"name": "pay", "date": "2026-01-02", "id": 7}': None,
        '{"name": "pay", "date": "2026-01-03", "id": 7}': "with other content",
        " " * 70_000: "may have",
    }
    for body in wrong:
        broker.send(name, body)
    reasons = list(filter(None, wrong.values()))
    for letter, words in zip(bodies(gather(broker, f"{name}.dead", len(reasons))), reasons, strict=True):
        assert words in letter["reason"]
    wait_until(lambda: office.run_states() == ["COMPLETED", "REFUSED"])


def test_events_outlast_a_broker_that_is_down(office, broker, name):
    office.settings["TMINUS_MESSAGING__EVENTS_EXCHANGE"] = name
    office.deliver(lines(1, 2))
    office.deliver("id,amount,memo\n1,bad,\n", day=NEXT_DAY)
    office.settings["TMINUS_BROKER_URL"] = broker.url.replace(f":{broker.port}", f":{free_port()}")
    office.run()
    office.run(day=NEXT_DAY, expect=1)
    assert "messages wait in the outbox" in office.stderr
    assert broker.password not in office.stderr

    broker.take_all(queue := kombu.Queue(f"{name}.mine", kombu.Exchange(name, "topic"), "job.*.pay"))
    office.settings["TMINUS_BROKER_URL"] = broker.url
    office.serve()
    events = bodies(messages := gather(broker, queue, 4))
    assert [(each["event"], each["business_date"], each.get("written")) for each in events] == [
        ("started", DAY, None),
        ("completed", DAY, 2),
        ("started", NEXT_DAY, None),
        ("failed", NEXT_DAY, 0),
    ]
    assert len({each["id"] for each in events} & {each.properties["message_id"] for each in messages}) == 4


def test_a_queue_is_read_once_over_crashes(office, broker, name):
    office.define(f"""
        import os
        def after_chunk(step):
            if os.path.exists("crash"):
                os.remove("crash")
                os._exit(9)
        plain = Table("pay", MetaData(), *(Column(column.name, column.type) for column in table.columns))
        reader = QueueReader("{name}", id_field="id", idle_seconds=0.3)
        step = ChunkStep("load", reader=reader, writer=TableWriter(plain), chunk_size=2)
        pay = Job("pay", step, listeners=[after_chunk])
    """)
    texts = [f'{{"id": "{number}", "amount": {number}.10, "memo": null}}' for number in (1, 2, 3, 3, 4)]
    odd = '{"id": "5", "amont": 1}', '{"id": "6", "amount": 1e9999999999999999999999}', '{"id": 7, "id": 8}'
    for text in (*texts, '{"id": "4", "amount": 5, "memo": null}', '{"amount": 1}', "{", *odd):
        broker.send(name, text)
    assert office.run("--dry-run")["read"] == 0
    office.write("crash", "")  # between the commit and the acknowledgement
    office.tminus("run", "pay", "--date", DAY, expect=9)
    assert counts(office.run("-p", "skip_limit=6")) == (13, 4, 3, 6)
    assert office.amounts() == {number: Decimal(f"{number}.10") for number in (1, 2, 3, 4)}
    assert broker.take_all(name) == []


def test_written_items_go_out_with_their_chunk(office, broker, name):
    office.define(
        f"pay = Job('pay', load(QueueWriter('{name}'), processor=lambda item: 1 / int(item['id']) and item))"
    )
    office.deliver(lines(1, 2, 3, 0))
    office.run("--dry-run", expect=1)
    office.run(expect=1)
    assert [(each["id"], each["amount"]) for each in bodies(broker.take_all(name))] == [
        ("1", "1.00"),
        ("2", "2.00"),
    ]
    assert office.query("SELECT * FROM tminus_message") == []


def test_plain_json_on_redis_and_a_quorum_queue_are_read_and_their_rows_stay(office, redis, rabbitmq):
    office.define("""
        pay = Job("pay", ChunkStep("load", reader=QueueReader("own", id_field="id", idle_seconds=0.2),
                                   writer=TableWriter(table), chunk_size=1))
    """)
    texts = '{"id": "1", "amount": 1, "memo": ""}', '{"id": "2", "amount": 2, "memo": ""}', "{"
    with redis.connect() as connection:
        connection.default_channel.client.lpush("own", texts[0])
    with rabbitmq.connect() as connection:
        queue = kombu.Queue("own", queue_arguments={"x-queue-type": "quorum"})
        for text in texts[1:]:
            connection.Producer().publish(text, routing_key="own", declare=[queue])
    for broker, day, status in ((redis, DAY, 0), (rabbitmq, NEXT_DAY, 1)):
        office.settings["TMINUS_BROKER_URL"] = broker.url
        office.run(day=day, expect=status)
    office.tminus("abandon", "pay", "--date", NEXT_DAY, "--remove-rows", expect=2)
    assert (office.ids(), office.ids(NEXT_DAY)) == ([1], [2])


def test_a_queue_is_not_read_into_a_file(office, broker, name):
    office.define(
        f"pay = Job('pay', ChunkStep('load', reader=QueueReader('{name}'), writer=FileWriter('out.csv')))"
    )
    broker.send(name, '{"id": 1}', message_id="1")
    assert "half-written file" in office.run(expect=2)["message"]
    assert len(broker.take_all(name)) == 1


def test_secrets_come_from_files(office, redis):
    office.write("secrets/TMINUS_BROKER_URL", redis.url + "\n")
    office.settings["TMINUS_SECRETS_DIR"] = "secrets"
    [finding] = [each for each in json.loads(office.tminus("check", "--json")) if each["subject"] == "broker"]
    assert finding["ok"]
    assert redis.password not in finding["message"]
