"""`foveal serve` as a process: through its API, and through its page in a browser."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

import foveal

TURN = np.linspace(0, 2 * np.pi, 16)
CIRCLE = [[(100 + 80 * np.cos(TURN)).tolist(), (100 + 80 * np.sin(TURN)).tolist()]]
CROSS = [[[20, 180], [20, 180]], [[20, 180], [180, 20]]]
FRIEND = "http://localhost:5173"


@pytest.fixture(scope="module")
def sketches(serving, doodle_run):
    with serving(
        doodle_run.path, "--allow-origin", FRIEND + "/", "--allow-host", "Pad.test", "--max-megabytes", 1
    ) as url:
        yield url


@pytest.fixture(scope="module")
def pictures(serving, shape_run):
    with serving(shape_run.path) as url:
        yield url


@pytest.fixture(scope="module")
def example(real_data):
    return real_data("visualmesh/example")


@pytest.fixture(scope="module")
def meshes(serving, example):
    with serving(example / "model.yaml", "--intersections", 3, "--max-distance", 3) as url:
        yield url


def send(url, method="POST", path="api/predict", **request):
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        return session.request(method, url + path, timeout=60, **request)


def encoded(image, format="png"):
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


@pytest.fixture
def ring_and_disc(shape_folders):
    return np.hstack([Image.open(shape_folders / "test" / name) for name in ("ring/001.png", "disc/000.png")])


def test_the_api_answers_as_the_library_does(sketches, doodle_run):
    assert sketches.startswith("http://127.0.0.1:")
    about = send(sketches, "GET", "api/model").json()
    assert (about["labels"], about["takes"]) == (doodle_run.model.labels, ["drawing", "picture"])
    drawings = [CIRCLE, CROSS, [], CIRCLE + CROSS] * 20
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda drawing: send(sketches, json={"drawing": drawing}).json(), drawings))
    for drawing, answer in zip(drawings, answers, strict=True):
        assert answer["predictions"] == [guess._asdict() for guess in doodle_run.model.predict(drawing).top(5)]
    assert answers[2]["blank"]
    chosen = send(sketches, json={"drawing": CROSS}, params={"classes": "circle"}).json()
    assert chosen["predictions"] == [{"label": "circle", "id": 1, "probability": 1}]


def test_a_model_of_strokes_takes_no_pictures(serving, doodle_run, tmp_path):
    with serving(foveal.export(doodle_run.path, tmp_path / "strokes.onnx", input="strokes")) as url:
        assert send(url, json={"drawing": CIRCLE}).json()["predictions"][0]["label"] == "circle"
        assert "only drawings" in send(url, data=encoded(Image.new("L", (9, 9)))).json()["error"]


def test_pictures_come_raw_or_in_a_form_and_can_be_cropped(pictures, ring_and_disc):
    file = encoded(Image.fromarray(ring_and_disc), "ppm")
    left = send(pictures, data=file, params={"crop": "0,0,24,24", "top": 1}).json()
    right = send(pictures, files={"image": file}, params={"crop": "24,0,48,24", "top": 1}).json()
    assert [guess["label"] for answer in (left, right) for guess in answer["predictions"]] == ["ring", "disc"]
    assert "within 48×24" in send(pictures, data=file, params={"crop": "0,0,49,24"}).json()["error"]
    assert "takes a picture" in send(pictures, json={"drawing": CROSS}).json()["error"]


def test_a_frame_comes_with_its_lens(meshes, example):
    image, lens = next(example.glob("labelled/image*")), example / "labelled/lens0.yaml"
    (view,) = send(meshes, files={"image": image.read_bytes(), "lens": lens.read_bytes()}, params={"nodes": 1}).json()[
        "views"
    ]
    model = foveal.load(example / "model.yaml", intersections=3, max_distance=3)
    expected = model.predict(image, foveal.mesh.Camera.read(lens)).probabilities
    np.testing.assert_allclose(view["probabilities"], expected, atol=1e-4)
    assert "a file for image and for lens" in send(meshes, data=image.read_bytes()).json()["error"]
    assert "missing key" in send(meshes, files={"image": image.read_bytes(), "lens": b"fov: 1"}).json()["error"]


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"json": {"drawing": "model.onnx"}}, 400, "Expected `array`"),
        ({"json": {"drawing": [[[1, 2], [3]]]}}, 400, "not a list of strokes"),
        ({"json": {"drawing": [[[1e300], [3]]]}}, 400, "finite"),
        ({"json": {"drawing": [[[1] * 100_001] * 2]}}, 400, "more than 100,000 points"),
        ({"data": '{"x":' + "[" * 50_000, "headers": {"Content-Type": "application/json"}}, 400, "the body must be"),
        ({"json": {"drawing": []}, "params": {"tops": 1}}, 400, "did you mean `top`"),
        ({"json": {"drawing": []}, "params": {"classes": "square"}}, 400, "no class 'square'"),
        ({"data": b"no picture"}, 400, "not in a picture format"),
        ({"data": b"P5 9000 9000 255\n"}, 400, "64 million pixels"),
        ({"data": b"--x\r\nbad", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 400, "a file for"),
        ({"data": bytes(1_000_001)}, 413, "limited to 1 MB"),
        ({"data": iter([bytes(500_001)] * 2)}, 413, "limited to 1 MB"),
        ({"method": "GET", "path": "model.onnx"}, 404, "Not Found"),
        ({"method": "GET", "path": "", "headers": {"Host": "rebound.test"}}, 403, "--allow-host"),
        ({"json": {"drawing": []}, "headers": {"Origin": "http://localhost:5174"}}, 403, "--allow-origin"),
        ({"data": "{}", "headers": {"Origin": "null", "Content-Type": "text/plain"}}, 403, "--allow-origin"),
    ],
)
def test_a_bad_request_gets_its_reason(sketches, request_, status, message):
    response = send(sketches, **request_)
    assert (response.status_code, "Access-Control-Allow-Origin" in response.headers) == (status, False)
    assert message in response.json()["error"]


def test_under_curls_default_type_the_body_says_what_it_is(sketches, ring_and_disc):
    curl, png = {"Content-Type": "application/x-www-form-urlencoded"}, encoded(Image.fromarray(ring_and_disc))
    for body, plainly in ((png, {"data": png}), (" " + json.dumps({"drawing": CROSS}), {"json": {"drawing": CROSS}})):
        response = send(sketches, data=body, headers=curl)
        assert response.ok and response.json() == send(sketches, **plainly).json()


def test_other_origins_and_names_only_when_asked(sketches, pictures):
    preflight = send(sketches, "OPTIONS", headers={"Origin": FRIEND})
    assert preflight.ok and preflight.headers["Access-Control-Allow-Origin"] == FRIEND
    assert send(pictures, "OPTIONS", headers={"Origin": FRIEND}).status_code == 403
    for host, status in {"pad.test:80": 403, "localhost:1": 200, "[::1]:1": 200, "127.0.0.1.x.test": 403}.items():
        assert send(pictures, "GET", "", headers={"Host": host}).status_code == status
    assert send(sketches, "GET", "", headers={"Host": "pad.test:80"}).ok


def visit(page, url):
    """Gives the list of addresses that the page asks for."""
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(url)
    expect(page.locator("#verdict")).not_to_be_empty()
    return asked


@pytest.mark.parametrize("pointer", ["mouse", "pen", "touch"])
def test_drawing_gives_a_guess_before_the_pen_is_lifted(page, sketches, doodle_run, pointer):
    asked, devtools = visit(page, sketches), page.context.new_cdp_session(page)
    corner = page.locator("#pad").bounding_box()

    def act(step, x=0, y=0):
        at = {"x": corner["x"] + x, "y": corner["y"] + y}
        if pointer == "touch":
            kind = "touch" + ["Start", "Move", "End"][step]
            devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [at] * (step < 2)})
        else:
            kind, buttons = (
                "mouse" + ["Pressed", "Moved", "Released"][step],
                {"button": "left", "buttons": int(step < 2)},
            )
            devtools.send("Input.dispatchMouseEvent", {"type": kind, "pointerType": pointer, **at, **buttons})

    for drawing, label in zip([CROSS, CIRCLE], doodle_run.model.labels, strict=True):
        for number, stroke in enumerate(drawing, 1):
            for i, point in enumerate(zip(*stroke, strict=True)):
                act(min(i, 1), *point)
            if number == len(drawing):
                expect(page.locator("#guess")).to_have_text(label)
            act(2, *point)
        for _ in drawing:
            page.click("#undo")
        expect(page.locator("#guess")).to_be_empty()
    assert all(url.startswith(sketches) for url in asked)


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_photo_is_dropped_or_pasted_and_cropped(page, pictures, ring_and_disc, event):
    visit(page, pictures)
    page.evaluate(
        """([type, bytes]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], "photo.png"));
            dispatchEvent(type == "drop" ? new DragEvent(type, {dataTransfer: data})
                                         : new ClipboardEvent(type, {clipboardData: data}));
        }""",
        [event, list(encoded(Image.fromarray(ring_and_disc)))],
    )
    expect(page.locator("#photo")).to_be_visible()
    photo = page.locator("#photo").bounding_box()
    for label, edge in {"ring": photo["x"] - 9, "disc": photo["x"] + photo["width"] + 9}.items():
        page.mouse.move(photo["x"] + photo["width"] / 2, photo["y"] + 2)
        page.mouse.down()
        page.mouse.move(edge, photo["y"] + photo["height"])
        page.mouse.up()
        expect(page.locator("#guess")).to_have_text(label)
    page.set_input_files("#files", {"name": "notes.txt", "mimeType": "text/plain", "buffer": json.dumps([]).encode()})
    expect(page.locator("#error")).to_contain_text("not in a picture format")


def test_a_frame_waits_for_its_lens_file(page, meshes, example):
    visit(page, meshes)
    page.set_input_files("#files", next(example.glob("labelled/image*")))
    expect(page.locator("#tip")).to_have_text("Now add its lens file.")
    page.set_input_files("#files", example / "labelled/lens0.yaml")
    expect(page.locator("#photo")).to_be_visible(timeout=30_000)
    expect(page.locator("#ranks .ranked")).to_have_count(5)
