"""What the console has of the service that it runs in."""

from collections.abc import Callable

from msgspec.structs import replace

from tminus.operations.access import Access
from tminus.operations.desk import Desk
from tminus.operations.listed import listed_desk
from tminus.runners.listing import Listing
from tminus.store.repository import Repository


class Site:
    def __init__(
        self, service: Repository, listing: Callable[[], Listing], is_scheduling: Callable[[], bool]
    ) -> None:
        self._service, self._listing, self.is_scheduling = service, listing, is_scheduling
        # Connections of its own, so that pages cannot starve the scheduler; and a page waits out no outage.
        self.repository = Repository(replace(service.settings, outage_seconds=0), token=service.token)

    def current_repository(self) -> Repository:
        """With the settings as the service has last read them."""
        self.repository.settings = replace(self._service.settings, outage_seconds=0)
        return self.repository

    def desk(self, user: str, access: Access) -> Desk:
        return listed_desk(self.current_repository(), self._listing(), user, access)
