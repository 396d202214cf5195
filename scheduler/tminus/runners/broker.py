"""Connections to the broker, and Celery's tasks. A message carries ids; the database has the rest."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

lazy import kombu
lazy from celery import Celery
lazy from kombu.exceptions import KombuError

from tminus.core.errors import Outage, UsageError
from tminus.core.secrets import mask
from tminus.core.settings import Settings

RUN, HELP = "tminus.run", "tminus.help"
_SECONDS = 5
_OPTIONS = {
    "confirm_publish": True,
    "max_retries": 0,
    **dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _SECONDS),
    **dict.fromkeys(("read_timeout", "write_timeout"), 6 * _SECONDS),
}


def url_of(settings: Settings) -> str:
    if not settings.broker_url:
        raise UsageError(
            "this needs a broker; set broker_url, as in redis://host or amqp://user:password@host"
        )
    if not find_spec("celery"):
        raise UsageError("a broker needs the extra [celery]; install it with: pip install 'tminus[celery]'")
    return settings.broker_url


def queue_name(queue: str) -> str:
    return f"tminus.work.{queue}"


@cache
def app_for(url: str) -> Any:
    app = Celery("tminus", set_as_current=False)
    app.conf.update(
        broker_url=url,
        broker_transport_options={name: value for name, value in _OPTIONS.items() if name != "max_retries"},
        broker_connection_max_retries=None,
        accept_content=["json"],
        task_ignore_result=True,
        task_acks_late=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    return app


@contextmanager
def connected(settings: Settings) -> Iterator[Any]:
    """Whatever goes wrong with it is an Outage."""
    url = url_of(settings)
    with kombu.Connection(url, connect_timeout=_SECONDS, transport_options=_OPTIONS) as connection:
        known = (
            *connection.connection_errors,
            *connection.channel_errors,
            KombuError,
            OSError,
        )
        try:
            connection.ensure_connection(max_retries=0)
            yield connection
        except known as error:
            raise Outage(mask(f"the broker at {connection.as_uri()} does not answer: {error}")) from None


def send(settings: Settings, task: str, queue: str, *ids: int | str) -> None:
    with connected(settings) as connection:
        app = app_for(url_of(settings))
        app.send_task(task, ids, queue=queue_name(queue), connection=connection, ignore_result=True)


def ensured(connection: Any, name: str, is_exchange: bool = False) -> Any:
    """A queue or a topic exchange. One that exists stays as it is, with whatever arguments it has."""
    entity = kombu.Exchange(name, "topic") if is_exchange else kombu.Queue(name)
    if connection.transport.driver_type == "amqp":
        with suppress(*connection.channel_errors), connection.channel() as channel:
            (entity(channel).declare if is_exchange else entity(channel).queue_declare)(passive=True)
            return entity
    entity(connection.default_channel).declare()
    return entity
