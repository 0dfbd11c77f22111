"""Splats as one HTML file, which holds them as SPZ and shows them with Spark and three.js."""

import html
import json
import math
from base64 import b64encode

from .....datasets.cameras import similarity_from
from ....core.scene_space import Vector
from ....fields.splats.gaussians import MIN_ALPHA, PIXEL_VARIANCE, Gaussians
from .opening_view import OpeningView
from .spz import encode_spz
from .transform import transformed
from .web_template import PAGE

CDN = "https://cdn.jsdelivr.net/npm/"
THREE, SPARK = PACKAGES = "three@0.188.0", "@sparkjsdev/spark@2.4.0"
IMPORTS = {
    "three": f"{THREE}/build/three.module.js",
    "three/addons/": f"{THREE}/examples/jsm/",
    "@sparkjsdev/spark": f"{SPARK}/dist/spark.module.min.js",
}
# Every file that the page loads, with its SHA-384 hash in base 64. The browser refuses a file that differs.
HASHES = {
    IMPORTS["three"]: "9vh2m9jxTBz7Nzrn3F+w6G9U6cEKYWz38+lP7eUnwU1v/P+0IOKINWHo2k8Q4SnX",
    f"{THREE}/build/three.core.js": "VLRUfTdVxHZhG/FAIK9aHlL1CRYMWaGD5M8ifi/oH8xU4OLsSkV+BmRK97htvynD",
    f"{THREE}/examples/jsm/controls/OrbitControls.js": (
        "SI/9FNp6Nsln63lGAFjkNogkYfVn0E6wkWnoxFT6ttNnAJIEZ3/vK3RWkRva1Pzi"
    ),
    f"{THREE}/examples/jsm/postprocessing/Pass.js": "927X5fcqlqKPsXZV1w3tv5BZx797OXX3D/TDJk0FHwJd12z58B5aqS77g5LZoprI",
    IMPORTS["@sparkjsdev/spark"]: "l3YW4aoELVLOS/98pVdbtomTlNC5JI/wquoyOlZU+QquatER+rivqZRZ9cGm6EJO",
}
DISTANCE = 4.0  # from the camera to the subject, in the page's units. Spark's tolerances suit a scene of this size


def encode_page(gaussians: Gaussians, view: OpeningView, background: Vector, title: str) -> bytes:
    """`gaussians` and `view` are y-up. The page has units of its own, with the subject at the origin."""
    scale = DISTANCE / view.distance
    to_page = similarity_from(scale, -scale * view.target)
    gaussians, view = transformed(gaussians, to_page), view.transformed(to_page)
    camera = view.camera
    import_map = {
        "imports": {name: CDN + path for name, path in IMPORTS.items()},
        "integrity": {CDN + path: f"sha384-{digest}" for path, digest in HASHES.items()},
    }
    settings = {
        "position": camera.position.tolist(),
        "halfFrame": [camera.centre_x / camera.focal_x, camera.centre_y / camera.focal_y],
        "forwardFacing": view.is_forward_facing,
        "drawing": {
            "blurAmount": PIXEL_VARIANCE,
            "minAlpha": MIN_ALPHA,
            "maxStdDev": math.sqrt(-2 * math.log(MIN_ALPHA)),
        },
    }
    page = PAGE.substitute(
        title=html.escape(title),
        background="#" + bytes(round(255 * min(max(value, 0), 1)) for value in background).hex(),
        import_map=json.dumps(import_map, indent=2),
        settings=json.dumps(settings),
        splats=b64encode(encode_spz(gaussians, view)).decode(),
    )
    return page.encode(errors="replace")  # a file's name need not be valid UTF-8
