"""examples/browser against foveal's Python, in Chromium, from a server that only serves files."""

import functools
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import foveal

EXAMPLE = Path(__file__).parents[2] / "examples/browser"
KEEP_PAINTED = """{
    const pen = OffscreenCanvasRenderingContext2D.prototype, read = pen.getImageData;
    pen.getImageData = function (...box) { return (window.painted = read.apply(this, box)); };
}"""
expect.set_options(timeout=60_000)


@pytest.fixture
def open_with(page, tmp_path):
    """Publishes the page with a model, as the manual says to, and opens it. It may fetch nothing from elsewhere."""
    site = shutil.copytree(EXAMPLE, tmp_path / "site", ignore=shutil.ignore_patterns("node_modules", "model.onnx"))
    handler, asked = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path), []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/site/"

        def open_page(model):
            if model:
                shutil.copy(model, site / "model.onnx")
            page.goto(address)
            expect(page.locator("#status")).not_to_contain_text("Loading")
            return page.inner_text("#status")

        page.on("request", lambda request: asked.append(request.url))
        yield open_page
        server.shutdown()
    assert all(url.startswith(address) for url in asked)


def draw(page, strokes):
    """In the pad's own 1,000 pixels."""
    box = page.locator("canvas").bounding_box()
    for xs, ys in strokes:
        for i, (x, y) in enumerate(zip(xs, ys, strict=True)):
            page.mouse.move(box["x"] + x * box["width"] / 1000, box["y"] + y * box["width"] / 1000)
            if i == 0:
                page.mouse.down()
        page.mouse.up()


def shown(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    rows = "rows => rows.map((row) => [row.firstChild.textContent, row.lastChild.value])"
    return dict(page.eval_on_selector_all("li", rows))


@pytest.mark.parametrize("form", ["strokes", "sketch"])
def test_the_model_and_the_pad_give_pythons_answers(page, open_with, models, drawings, tolerance, form):
    """A model of pictures sees what the canvas painted, so Python is shown that, once it is known to be the drawing."""
    model = foveal.load(models[form])

    def assert_agrees(found, drawing):
        assert list(found.values()) == sorted(found.values(), reverse=True)
        if form == "sketch":
            drawn = model.input.rasterize(foveal.Drawings.from_strokes([drawing])) / 255
            drawing = np.array(page.evaluate("[...painted.data]"), np.uint8).reshape(128, 128, 4)
            # With this pen of one pixel, that is a shift of a fifth of a pixel. Another drawing would give nearly 2.
            assert np.abs(model.input.frame_ink(drawing[None]) - drawn).sum() < 0.4 * drawn.sum()
        expected = model.probabilities([drawing])[0]
        np.testing.assert_allclose([found[label] for label in model.labels], expected, atol=tolerance)

    page.add_init_script(KEEP_PAINTED)
    assert "knows 4 words" in open_with(models[form])
    page.evaluate("""async () => { window.other = await (await import("./model.js")).loadModel("model.onnx") }""")
    for drawing in drawings:
        guesses = page.evaluate("(drawing) => other.guess(drawing)", drawing)
        assert_agrees({guess["label"]: guess["probability"] for guess in guesses}, drawing)

    strokes = [[[100, 800, 800, 100], [100, 150, 700, 650]], [[500], [400]], [[150, 900], [900, 300]]]
    draw(page, strokes)
    assert_agrees(shown(page), strokes)
    assert page.inner_text("#guess") == next(iter(shown(page))) and not page.query_selector("img")
    page.click("#undo")
    assert_agrees(shown(page), strokes[:2])
    page.click("#clear")
    assert not shown(page) and not page.inner_text("#guess")


def test_a_missing_or_unsuitable_model_is_explained(open_with, shape_run):
    assert "HTTP 404" in open_with(None)
    assert "is a picture model" in open_with(shape_run.path / "model.onnx")
