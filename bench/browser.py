"""python bench/browser.py MODEL.onnx DRAWINGS times examples/browser's guesses in headless Chromium.

MODEL is a sketch model, and DRAWINGS is a folder of ndjson files, each giving its first five.
Run `npm install` in examples/browser first.
"""

import functools
import http.server
import json
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import foveal

EXAMPLE = Path(__file__).parents[1] / "examples/browser"
LOAD = """async () => { window.model = await (await import("./model.js")).loadModel("model.onnx") }"""
TIME_GUESSES = """async (json) => {
    const drawings = JSON.parse(json), results = [];
    for (const drawing of drawings) {
        const start = performance.now();
        const [best] = await model.guess(drawing);
        results.push({ ...best, milliseconds: performance.now() - start });
    }
    return results;
}"""


class Files(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return model_file if path == "/model.onnx" else super().translate_path(path)

    def log_message(self, *arguments):
        pass


def thread_seconds(tools):
    """The page's processor time, which other work on the machine hardly changes."""
    return next(row["value"] for row in tools.send("Performance.getMetrics")["metrics"] if row["name"] == "ThreadTime")


model_file, folder = sys.argv[1:]
files = sorted(Path(folder).glob("*.ndjson"))
records = [json.loads(line) for file in files for line in file.read_text().splitlines()[:5]]
drawings = [[stroke[:2] for stroke in record["drawing"]] for record in records]
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=EXAMPLE))
threading.Thread(target=server.serve_forever, daemon=True).start()
with sync_playwright() as playwright:
    quiet = [f"--disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-first-run", *quiet])
    (page := browser.new_page()).goto(f"http://127.0.0.1:{server.server_port}/")
    page.evaluate(LOAD)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")
    before = thread_seconds(tools)
    results = page.evaluate(TIME_GUESSES, json.dumps(drawings))
    seconds = thread_seconds(tools) - before

model = foveal.load(model_file)
truth = np.array([record["word"] for record in records])
found = np.array([result["label"] for result in results])
pythons = np.array([model.predict(drawing).label for drawing in drawings])
points = [sum(len(xs) for xs, _ in drawing) for drawing in drawings]
median, slow = np.percentile([result["milliseconds"] for result in results], [50, 99])
print(f"Chromium {browser.version}, a model of {Path(model_file).stat().st_size / 1e6:.2f} MB")
print(f"{len(drawings):,} drawings of {np.median(points):.0f} points at the median")
print(f"right: {sum(found == truth):,}; right in Python: {sum(pythons == truth):,}; alike: {sum(found == pythons):,}")
print(f"{median:.1f} ms at the median, {slow:.1f} ms at the 99th percentile")
print(f"{1000 * seconds / len(drawings):.1f} ms of the page's processor time, on average")
