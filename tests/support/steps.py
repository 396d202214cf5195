"""Steps that note that they ran, and fail when told to."""

from tminus import Job, Tasklet


class Script:
    """`script.a` is a tasklet named a. `failing` holds the names of those that raise."""

    def __init__(self, launcher):
        self.launcher, self.ran, self.failing = launcher, [], set()
        self._steps = {}

    def __getattr__(self, name):
        return self._steps.setdefault(name, self.step(name))

    def step(self, name, **options):
        def work():
            self.ran.append(name)
            if name in self.failing:
                raise RuntimeError(f"{name} broke")

        return Tasklet(name, work, **options)

    def launch(self, job, **parameters):
        """The steps that ran, and the status."""
        self.ran.clear()
        self.result = self.launcher.run(job, parameters, check=False)
        return "".join(self.ran), self.result.status

    def statuses(self):
        return {step.name: step.status for step in self.launcher.execution(self.result.execution_id).steps}


def job_of(*steps, **options):
    return Job("job", *steps, **{"parameters": []} | options)


def failing_on(*bad, error=ValueError):
    """A function that passes every other item on."""

    def check(item):
        if item in bad:
            raise error(f"bad {item}")
        return item

    return check
