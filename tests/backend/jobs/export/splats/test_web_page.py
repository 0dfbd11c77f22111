"""The web page in real Chromium. Its libraries come from npm, which `.ci/run` installs beside Python's packages."""

import io
import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from nerfsmith.backend.jobs.export.splats.opening_view import opening_view
from nerfsmith.backend.jobs.export.splats.web_page import CDN, PACKAGES
from nerfsmith.datasets.cameras import Camera, look_at
from nerfsmith.datasets.dataset import Dataset, View

LIBRARIES = Path(sys.prefix) / "node_modules"
PATIENCE = 120_000  # milliseconds


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def libraries():
    for name, _, version in (package.rpartition("@") for package in PACKAGES):
        manifest = LIBRARIES / name / "package.json"
        if not manifest.exists() or json.loads(manifest.read_bytes())["version"] != version:
            pytest.skip(f"needs npm install --no-save --prefix {sys.prefix} {' '.join(PACKAGES)}")


@pytest.fixture
def page(browser):
    """A page with no network."""
    with browser.new_context(viewport={"width": 64, "height": 48}, offline=True) as context:
        context.set_default_timeout(PATIENCE)
        yield context.new_page()


def serve_libraries(page, suffix=b""):
    def serve(route):
        body = (LIBRARIES / re.sub(r"@[\d.]+/", "/", route.request.url.removeprefix(CDN))).read_bytes() + suffix
        route.fulfill(body=body, content_type="text/javascript", headers={"Access-Control-Allow-Origin": "*"})

    page.route(CDN + "**", serve)


def message_on_opening(page, path):
    page.goto(path.as_uri())
    expect(page.locator("p")).not_to_contain_text("Loading", timeout=PATIENCE)
    return page.locator("p").inner_text()


def wait_until_it_shows(page, scene, camera):
    """Spark sorts in the background, so the first frames after a change may be in the wrong order."""
    expected, scores = scene.picture(camera), []
    while len(scores) < 50 and max(scores, default=0) < 38:
        shot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        scores.append(scene.psnr(expected, np.array(shot) / 255))
    assert scores[-1] >= 38


def test_the_page_shows_our_picture_from_a_training_camera_and_orbits_the_subject(page, libraries, scene):
    scene.shift = (120.0, 500_000.0, 5_400_000.0)
    name = "a &amp; <b>$splats" if sys.platform != "win32" else "a &amp; $splats"
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    serve_libraries(page)
    assert message_on_opening(page, scene.export(f"{name}.html")["file"]) == ""
    assert page.title() == name
    hashes = json.loads(page.locator("script[type=importmap]").text_content())["integrity"]
    assert {url for url in loaded if url.startswith("http")} == hashes.keys()
    camera = scene.cameras[3]
    wait_until_it_shows(page, scene, camera)

    page.mouse.move(20, 10)
    page.mouse.down()
    page.mouse.move(32, 10)  # a quarter of the window's height is a quarter of a turn
    page.mouse.up()
    centre, (x, y, z) = np.array(scene.space.centre), camera.position - scene.space.centre
    turned = look_at(centre + np.array([x, z, -y]), centre, np.array([1.0, 0, 0]))
    wait_until_it_shows(page, scene, replace(camera, camera_to_world=turned))

    page.mouse.dblclick(20, 10)
    page.set_viewport_size({"width": 64, "height": 80})
    wait_until_it_shows(page, scene, replace(camera, height=80, centre_y=40))


def test_the_page_refuses_a_library_that_has_been_changed(page, libraries, scene):
    serve_libraries(page, suffix=b"\n")
    assert "could not be loaded" in message_on_opening(page, scene.export("a.html")["file"])


def test_the_page_says_if_it_has_no_network_or_no_webgl(page, scene):
    path = scene.export("a.html")["file"]
    page.route(CDN + "**", lambda route: route.abort())
    assert "Connect to the internet" in message_on_opening(page, path)
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    assert "needs WebGL 2" in message_on_opening(page, path)


def test_a_forward_facing_scene_opens_at_its_middle_camera_and_orbits_at_the_depth_of_its_splats():
    poses = [look_at(np.array([x, 0.0, z]), np.array([x, 1.0, z])) for x in (-1, 0, 1) for z in (-1, 0, 1)]
    dataset = Dataset({"train": [View(Camera.from_angle(pose, 64, 48, 0.8), Path()) for pose in poses]})
    view = opening_view(dataset, np.random.default_rng(0).normal([0, 7, 0], 0.5, (500, 3)))
    assert view.is_forward_facing and np.allclose(view.camera.camera_to_world, poses[4])
    assert view.target == pytest.approx([0, 7, 0], abs=0.1)


def test_the_view_turns_to_the_splats_that_a_box_has_kept(scene):
    dataset = Dataset({"train": [View(camera, Path()) for camera in scene.cameras]})
    view = opening_view(dataset, np.random.default_rng(0).normal([0.5, 1, 1], 0.05, (500, 3)))
    assert not view.is_forward_facing and view.target == pytest.approx([0.5, 1, 1], abs=0.02)
    assert view.camera.project(view.target) == pytest.approx([32, 24])


@pytest.mark.parametrize("layout", ["one camera", "panorama", "orthographic"])
def test_unusual_cameras_still_give_a_view_of_the_splats(scene, layout):
    cameras = {
        "one camera": scene.cameras[:1],
        "panorama": [replace(each, camera_to_world=look_at(np.zeros(3), each.forward)) for each in scene.cameras],
        "orthographic": [replace(each, focal_x=16, focal_y=16, orthographic=True) for each in scene.cameras],
    }[layout]
    centres = scene.gaussians.positions.numpy()
    view = opening_view(Dataset({"train": [View(camera, Path()) for camera in cameras]}), centres)
    assert 0.3 < view.distance < 6 and view.camera.sees(centres).sum() > 5
    assert view.camera.project(view.target) == pytest.approx([32, 24])
