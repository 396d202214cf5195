"""What the service knows of the plugins, which it never imports itself."""

import msgspec

from tminus.schedule.policy import Schedule


class Listing(msgspec.Struct):
    schedules: dict[str, Schedule] = {}  # of the handlers that can be used
    modules: dict[str, str] = {}  # where each of them is
    jobs: list[str] = []  # those that can be run by their own name
    parameter_names: dict[str, list[str]] = {}  # by job
    problems: list[str] = []
    code: str = ""  # a digest, by which a worker's can be told from the service's

    @property
    def runnable(self) -> dict[str, Schedule]:
        return dict.fromkeys(self.jobs, Schedule(is_a_job=True)) | self.schedules
