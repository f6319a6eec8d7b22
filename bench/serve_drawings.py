"""How many drawings `foveal serve` answers for eight clients: python bench/serve_drawings.py MODEL

The clients send Quick, Draw!'s test drawings from FOVEAL_DATA, each waiting for one answer before its next request.
They run on the server's own machine. The target is 500 a second with no errors.
"""

import asyncio
import os
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path

import aiohttp
import numpy as np

CLIENTS, SECONDS = 8, 5


async def measure(url, records):
    waits, errors, deadline = [], 0, time.perf_counter() + SECONDS

    async def client():
        nonlocal errors
        async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
            while (start := time.perf_counter()) < deadline:
                async with session.post(f"{url}api/predict", data=next(records)) as response:
                    answer = await response.json()
                errors += len(answer.get("predictions", ())) != 5
                waits.append(time.perf_counter() - start)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    median, slow = 1000 * np.quantile(waits, [0.5, 0.99])
    print(f"{len(waits) / SECONDS:,.0f} drawings a second, {errors} errors; median {median:.1f} ms, p99 {slow:.1f} ms")


if __name__ == "__main__":
    files = sorted(Path(os.environ["FOVEAL_DATA"], "quickdraw/test").glob("*.ndjson"))
    records = cycle([line for file in files for line in file.read_bytes().splitlines()[:20]])
    command = [sys.executable, "-m", "foveal", "serve", sys.argv[1], "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            asyncio.run(measure(server.stdout.readline().strip(), records))
        finally:
            server.terminate()
