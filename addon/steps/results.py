"""The Results step: rendering views or exporting geometry from a run, and importing them."""

from collections.abc import Callable
from typing import Any

import bpy

from ...backend.io.frame_dir import VIDEO
from ...backend.protocol.requests import Export, Render
from ...backend.protocol.results import export_summary
from ...datasets.cameras import Camera
from ...datasets.errors import UserError
from ..activity import activity
from ..field.objects import field_of_run, settings_of_field
from ..results.geometry import MESH, POINTS, VOLUME, import_mesh, import_points, import_volume
from ..results.scene_cameras import animated_cameras, scene_camera, write_cameras_file
from ..results.splats import SPLATS, import_splats
from ..results.subjects import results_group
from ..results.views import import_views
from ..tasks import NextStep, scratch_folder
from ..ui.preferences import require_backend
from ..ui.properties import absolute_path, settings_of
from .paths import next_numbered_path


def add_views(scene: bpy.types.Scene, viewport: Camera | None = None) -> None:
    """Render novel views and import them. `viewport` is the viewport's camera, which the Viewport choice needs."""
    settings = settings_of(scene)
    run, form, first_frame = absolute_path(settings.run), settings.view_form, scene.frame_start
    out, scene_cameras = next_numbered_path(run, "views"), _cameras_from_scene(scene, viewport)
    cameras_file = scratch_folder() / "cameras.json" if scene_cameras else None
    placement = write_cameras_file(cameras_file, scene, run, scene_cameras) if cameras_file else None

    def on_result(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        upright = result["upright"] if placement is None else None
        group = results_group(scene, run, result["preset"])
        added = import_views(scene, out, group, upright, placement, form, first_frame, result["focus"])
        settings_of(scene).reveal_results()
        settings_of(scene).picture = "rgb"
        summary = added[0].name if len(added) == 1 else f"{len(added)} {form}"
        score = f" The held-out PSNR is {result['psnr']:.2f} dB." if "psnr" in result else ""
        video = f" The video is {out / VIDEO}" if (out / VIDEO).is_file() else ""
        return f"Added {summary}.{score}{video}"

    # Test views are scored against whole images, so the field's crop does not apply to them.
    field = field_of_run(scene, run) if settings.view_path != "test" else None
    crop = settings_of_field(field).crop if field else None
    request = Render(run, out, settings.to_render_settings(cameras_file), crop=crop)
    activity.run_in_backend("results", request, require_backend(), scene, on_result)


def add_mesh(scene: bpy.types.Scene, next_step: NextStep = None) -> None:
    _add_geometry(scene, MESH, ".ply", import_mesh, next_step)


def add_splats(scene: bpy.types.Scene) -> None:
    _add_geometry(scene, SPLATS, ".ply", import_splats)


def add_volume(scene: bpy.types.Scene) -> None:
    _add_geometry(scene, VOLUME, ".vdb", import_volume)


def add_points(scene: bpy.types.Scene) -> None:
    _add_geometry(scene, POINTS, ".ply", import_points)


def _add_geometry(
    scene: bpy.types.Scene,
    kind: str,
    suffix: str,
    import_file: Callable[..., bpy.types.Object],
    next_step: NextStep = None,
) -> None:
    settings = settings_of(scene)
    run = absolute_path(settings.run)
    out = next_numbered_path(run, kind, suffix)

    def on_result(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        placement = [result["upright"], result["offset"]] if kind == SPLATS else [result["upright"]]
        added = import_file(scene, out, results_group(scene, run, result["preset"]), *placement)
        settings_of(scene).reveal_results()
        advice = "" if kind == MESH else " Material Preview shows its colours."
        return f"Added {added.name}, with {export_summary(result)}.{advice}"

    request = Export(run, out, settings.to_export_settings(kind))
    activity.run_in_backend("results", request, require_backend(), scene, on_result, next_step)


def _cameras_from_scene(scene: bpy.types.Scene, viewport: Camera | None) -> list[Camera]:
    """Return the viewport's or the scene's cameras to render. The list is empty for an orbit or the test views."""
    settings = settings_of(scene)
    match settings.view_path:
        case "viewport" if viewport is None:
            raise UserError("There is no 3D viewport here.", "Use the button in its sidebar, or choose other views.")
        case "viewport" if viewport is not None:
            return [viewport]
        case "camera":
            return [scene_camera(scene, settings.view_camera)]
        case "animation":
            return animated_cameras(scene, settings.view_camera)
    return []
