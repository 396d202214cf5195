"""A real executor, on pyxxl, only ever run as a process. It takes the admin's URL, the token and a port."""

import asyncio
import os
import sys
from pathlib import Path

from pyxxl import ExecutorConfig, PyxxlRunner
from pyxxl.ctx import g

admin, token, port = sys.argv[1:]
own = {
    "executor_listen_host": "127.0.0.1",
    "executor_listen_port": int(port),
    "executor_url": f"http://127.0.0.1:{port}",
}
app = PyxxlRunner(
    ExecutorConfig(admin, "bank", token, http_retry_duration=1, http_retry_times=30, dotenv_try=False, **own)
)


def note(*words):
    with Path("notes").open("a") as notes:
        print(*words, file=notes)


@app.register(name="settle")
async def settle():
    data = g.xxl_run_data
    note("began", data.executorParams, f"{data.broadcastIndex}/{data.broadcastTotal}", port)
    g.logger.info("the executor's own <line>")
    try:
        while os.path.exists(f"gate{port}"):  # noqa: PTH110
            await asyncio.sleep(0.05)
    except asyncio.CancelledError:
        note("cancelled")
        raise
    if data.executorParams == "fail":
        raise ValueError("no luck")


app.run_executor()
