"""Bringing in what a run can show."""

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
from ..results.viewpoints import animated_cameras, scene_camera, write_viewpoints
from ..results.views import import_views
from ..tasks import Then, scratch_folder
from ..ui.preferences import require_backend
from ..ui.properties import absolute, settings_of
from .places import unused_path


def add_views(scene: bpy.types.Scene, viewport: Camera | None = None) -> None:
    """`viewport` is needed if the settings ask for its view."""
    chosen = settings_of(scene)
    run, form, first_frame = absolute(chosen.run), chosen.view_form, scene.frame_start
    out, own = unused_path(run, "views"), _own_cameras(scene, viewport)
    cameras = scratch_folder() / "cameras.json" if own else None
    placement = write_viewpoints(cameras, scene, run, own) if cameras else None

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        upright = result["upright"] if placement is None else None
        added = import_views(scene, out, result["preset"], upright, placement, form, first_frame, result["focus"])
        settings_of(scene).reveal_results()
        settings_of(scene).picture = "rgb"
        what = added[0].name if len(added) == 1 else f"{len(added)} {form}"
        score = f" The held-out PSNR is {result['psnr']:.2f} dB." if "psnr" in result else ""
        video = f" The video is {out / VIDEO}" if (out / VIDEO).is_file() else ""
        return f"Added {what}.{score}{video}"

    field = field_of_run(scene, run) if chosen.view_path != "test" else None  # those are scored, so stay whole
    request = Render(run, out, chosen.for_views(cameras), crop=settings_of_field(field).crop if field else None)
    activity.run_in_backend("results", request, require_backend(), scene, conclude)


def add_mesh(scene: bpy.types.Scene, then: Then = None) -> None:
    _add_geometry(scene, MESH, ".ply", import_mesh, then)


def add_volume(scene: bpy.types.Scene) -> None:
    _add_geometry(scene, VOLUME, ".vdb", import_volume)


def add_points(scene: bpy.types.Scene) -> None:
    _add_geometry(scene, POINTS, ".ply", import_points)


def _add_geometry(
    scene: bpy.types.Scene, kind: str, suffix: str, bring_in: Callable[..., bpy.types.Object], then: Then = None
) -> None:
    chosen = settings_of(scene)
    run = absolute(chosen.run)
    out = unused_path(run, kind, suffix)

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        added = bring_in(scene, out, result["preset"], result["upright"])
        settings_of(scene).reveal_results()
        advice = "" if kind == MESH else " Material Preview shows its colours."
        return f"Added {added.name}, with {export_summary(result)}.{advice}"

    activity.run_in_backend(
        "results", Export(run, out, chosen.for_geometry(kind)), require_backend(), scene, conclude, then
    )


def _own_cameras(scene: bpy.types.Scene, viewport: Camera | None) -> list[Camera]:
    """Empty for the views that the run itself has."""
    chosen = settings_of(scene)
    match chosen.view_path:
        case "viewport" if viewport is None:
            raise UserError("There is no 3D viewport here.", "Use the button in its sidebar, or choose other views.")
        case "viewport" if viewport is not None:
            return [viewport]
        case "camera":
            return [scene_camera(scene, chosen.view_camera)]
        case "animation":
            return animated_cameras(scene, chosen.view_camera)
    return []
