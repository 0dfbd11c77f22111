"""The script that `drive.py` runs inside Blender's window. Each step is a generator that yields seconds to wait."""

import json
import runpy
import shutil
import sys
import time
import traceback
from importlib import import_module
from itertools import product
from pathlib import Path

import bpy
import numpy as np

OPTIONS = json.loads(sys.argv[-1])
FOLDER, EXTENSION = Path(OPTIONS["folder"]), "bl_ext.user_default.nerfsmith"
ORRERY_CENTRE = (0, 0, 0.45)
SCREEN = FOLDER / "Xvfb_screen0"
read_screen = runpy.run_path(str(Path(__file__).with_name("screen.py")))["read_screen"]
report = {"checks": {}, "callbacks": {}}
ops = bpy.ops.nerfsmith


def addon_module(name):
    return import_module(f"{EXTENSION}.addon.{name}")


def window():
    return bpy.context.window_manager.windows[0]


def area():
    return next(area for area in window().screen.areas if area.type == "VIEW_3D")


def region(kind="WINDOW"):
    return next(region for region in area().regions if region.type == kind)


def settings():
    return bpy.context.scene.nerfsmith


def press(operator, *mode, **options):
    with bpy.context.temp_override(window=window(), area=area(), region=region()):
        operator(*mode, **options)
    area().tag_redraw()


def event(kind, value, x, y, **keys):
    window().event_simulate(kind, value, x=int(x), y=int(y), **keys)
    yield 0.15


def drag(button, start, end):
    yield from event("MOUSEMOVE", "NOTHING", *start)
    yield from event(button, "PRESS", *start)
    for position in np.linspace(start, end, 6)[1:]:
        yield from event("MOUSEMOVE", "NOTHING", *position)
    yield from event(button, "RELEASE", *end)


def wait_until(condition):
    deadline = time.monotonic() + 500
    while not condition():
        assert time.monotonic() < deadline
        assert not (errors := [task.error for task in addon_module("activity").activity.tasks if task.error]), errors
        yield 0.2


def wait_until_idle():
    yield from wait_until(lambda: not addon_module("activity").activity.busy)
    assert not addon_module("activity").activity.task.error, addon_module("activity").activity.task.error


def wait_for_full_resolution():
    area().tag_redraw()
    yield 0.7
    renders = addon_module("field.viewport").renders.values()
    yield from wait_until(
        lambda: renders and all(render.is_full_resolution and not render.pending for render in renders)
    )
    yield 1.0


def screenshot(name):
    area().tag_redraw()
    yield 1.2
    shutil.copy(SCREEN, FOLDER / f"{name}.xwd")


def scroll_sidebar(notches):
    x, y = region("UI").x + 6, region("UI").y + region("UI").height - 40
    yield from event("MOUSEMOVE", "NOTHING", x, y)
    for _ in range(abs(notches)):
        window().event_simulate("WHEELDOWNMOUSE" if notches > 0 else "WHEELUPMOUSE", "PRESS", x=x, y=y)
    yield 0.5


def field_on_screen():
    """For each opaque pixel of the field's frame, return whether the screen shows its colour, and its depth."""
    (render,), main = addon_module("field.viewport").renders.values(), region()
    frame = render.latest.frame
    screen = read_screen(SCREEN)[::-1][main.y : main.y + main.height, main.x : main.x + main.width][::-1]
    opaque = frame.rgba[..., 3] >= 252
    opaque[:, region("UI").x - main.x :] = False
    return np.abs(screen.astype(int) - frame.rgba[..., :3]).max(2)[opaque] <= 2, frame.depth[opaque]


def timed(name, function):
    """Wrap a callback so that the report records its wall time, its processor time and whether it raised."""

    def call(*arguments):
        wall, processor = time.perf_counter(), time.thread_time()
        try:
            return function(*arguments)
        except Exception:
            report["checks"][f"{name} raises nothing"] = False
            raise
        finally:
            spent = time.perf_counter() - wall, time.thread_time() - processor
            report["callbacks"].setdefault(name, []).append(spent)

    return call


def timed_draw(panel):
    draw = timed(f"panel {panel.bl_label}", panel.draw)
    return lambda self, context: draw(self, context)  # Blender checks the number of arguments


def install():
    archive = str(FOLDER / "nerfsmith.zip")
    bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
    activity, viewport = addon_module("activity"), addon_module("field.viewport")
    activity.poll = timed("tasks' timer", activity.poll)
    viewport.fetch_frames = timed("viewport's timer", viewport.fetch_frames)
    fields = addon_module("ui.field.registration")
    fields.unregister()
    fields.DRAW_CALLBACKS = {moment: timed(draw.__name__, draw) for moment, draw in fields.DRAW_CALLBACKS.items()}
    fields.register()
    for panel in addon_module("ui.step_panel").StepPanel.__subclasses__():
        panel.draw = timed_draw(panel)
    area().spaces.active.show_region_ui = True
    yield from drag("LEFTMOUSE", (90, 90), (90, 90))  # closes the splash screen
    yield 1.0
    region("UI").active_panel_category = "nerfsmith"
    yield from screenshot("01-first-sight")
    bpy.context.preferences.addons[EXTENSION].preferences.environment = OPTIONS["environment"]


def one_button():
    activity, view = addon_module("activity").activity, area().spaces.active.region_3d
    bpy.data.batch_remove([bpy.data.objects[name] for name in ("Cube", "Light")])
    addon_module("demo.orrery").build_orrery(bpy.context.scene)
    view.view_location, view.view_distance = (0.25, 0.45, 0.8), 5.5
    chosen = settings()
    chosen.folder, chosen.train_views, chosen.size = str(FOLDER / "output"), OPTIONS["views"], [OPTIONS["size"]] * 2
    chosen.length, chosen.seconds = "seconds", OPTIONS["seconds"]
    press(ops.everything)
    yield from wait_until(lambda: activity.task.progress.fraction > 0.1)
    yield from screenshot("02-capturing")
    for name, fraction in (("03-training-begins", 0.03), ("04-training", 0.6)):
        yield from wait_until(
            lambda at=fraction: (task := activity.training) and task.is_live and task.progress.fraction > at
        )
        yield from screenshot(name)
    press(ops.pause)
    yield from wait_for_full_resolution()
    yield from screenshot("05-paused")
    press(ops.pause)
    yield from wait_until_idle()
    yield from wait_for_full_resolution()
    yield from screenshot("06-result")


def viewport():
    scene, space, checks = bpy.context.scene, area().spaces.active, report["checks"]
    (field,) = addon_module("field.objects").fields_among(scene.objects)
    scene.view_settings.view_transform, space.show_gizmo = "AgX", False
    yield from drag("MIDDLEMOUSE", (500, 500), (620, 470))
    for shading in ("MATERIAL", "SOLID"):
        space.shading.type = shading
        yield from wait_for_full_resolution()
        checks[f"the field has its own colours under AgX, {shading.lower()}"] = field_on_screen()[0].mean() > 0.97

    view = space.region_3d
    drawing = addon_module("field.drawing")
    for tiled, projection in product((True, False), ("ORTHO", "PERSP")):
        view.view_perspective, drawing.needs_tiles = projection, lambda tiled=tiled: tiled
        case = projection.lower() + ("-tiled" if tiled else "")
        press(bpy.ops.mesh.primitive_plane_add, size=9, location=ORRERY_CENTRE, rotation=view.view_rotation.to_euler())
        wall_colour = bpy.data.materials.new("Wall")
        wall_colour.diffuse_color = (0.05, 0.05, 0.05, 1)  # a bright wall would show through 99% opacity
        bpy.context.view_layer.objects.active.data.materials.append(wall_colour)
        yield from wait_for_full_resolution()
        (render,), (same, depth) = addon_module("field.viewport").renders.values(), field_on_screen()
        wall = -(np.linalg.inv(np.array(field.matrix_world) @ render.request.camera_to_field) @ [*ORRERY_CENTRE, 1])[2]
        in_front, behind = same[depth < wall - 0.02], same[depth > wall + 0.02]
        checks[f"a wall hides what is behind it, {case}"] = in_front.mean() > 0.97 > 0.05 > behind.mean()
        yield from screenshot(f"07-wall-{case}")
        press(bpy.ops.object.delete)

    view.view_perspective = "CAMERA"
    yield from wait_for_full_resolution()
    checks["the field shows in camera view"] = field_on_screen()[0].mean() > 0.9
    yield from screenshot("08-camera-view")
    view.view_perspective, crop = "PERSP", field.data.nerfsmith_field
    field.select_set(True)
    bpy.context.view_layer.objects.active = field
    press(
        bpy.ops.mesh.primitive_torus_add,
        location=(0, 0, 0.9),
        rotation=(0.5, 0.3, 0),
        major_radius=0.55,
        minor_radius=0.07,
    )
    crop.use_crop, crop.crop_low[2], crop.crop_high[0] = True, -field.location.z, 0.5
    bpy.ops.wm.save_as_mainfile(filepath=str(FOLDER / "scene.blend"))
    for name in ("dataset", "run"):
        setattr(settings(), name, bpy.path.relpath(getattr(settings(), name)))
    settings().show_rig = False
    yield from scroll_sidebar(14)
    yield from wait_for_full_resolution()
    yield from screenshot("09-cropped")
    press(bpy.ops.object.delete)
    crop.use_crop, run, crop.run = False, crop.run, str(FOLDER / "elsewhere")
    yield 1.0
    yield from screenshot("09-run-missing")
    checks["a missing run is reported"] = (
        "is gone" in addon_module("field.viewport").renders_of(field)[0].failure.message
    )
    crop.run = run


def imports():
    activity, scene = addon_module("activity").activity, bpy.context.scene
    settings().orbit_views, settings().mesh_resolution = 4, 128
    for operator in (ops.show_cameras, ops.add_views, ops.add_mesh):
        press(operator)
        yield from wait_until_idle()
    yield from scroll_sidebar(40)
    yield from screenshot("10-mesh")
    settings().showing, area().spaces.active.region_3d.view_distance = "side_by_side", 14
    yield from screenshot("11-side-by-side")
    press(ops.show_view)
    yield from screenshot("12-novel-view")
    area().spaces.active.use_local_camera, area().spaces.active.region_3d.view_perspective = False, "PERSP"
    settings().showing = "result"

    scene.render.engine, scene.render.resolution_percentage = "NERFSMITH", 40
    bpy.context.preferences.view.render_display_type = "NONE"
    scene.render.filepath = str(FOLDER / "f12.png")
    press(bpy.ops.render.render, "INVOKE_DEFAULT", write_still=True)
    yield from wait_until(lambda: (FOLDER / "f12.png").exists() and not bpy.app.is_job_running("RENDER"))
    report["checks"]["F12 shows the field"] = max(bpy.data.images.load(scene.render.filepath).pixels[:][3::4]) > 0.9

    yield from scroll_sidebar(-26)
    settings().seconds = 600
    press(ops.train)
    yield from wait_until(lambda: activity.training.is_live)
    yield 2.0
    for _ in range(3):
        press(bpy.ops.ed.undo)
        yield 0.5
    press(bpy.ops.ed.redo)
    yield from screenshot("13-training-again")
    report["checks"]["training outlives undo"] = activity.training is not None
    report.update(backend=activity.backend.process.pid, run=str(activity.training.run))


def session():
    for step in (install, one_button, viewport, imports):
        report["checks"][step.__name__] = False
        yield from step()
        report["checks"][step.__name__] = True


def tick(steps=session()):  # noqa: B008
    try:
        return next(steps)
    except StopIteration:
        pass
    except Exception:
        traceback.print_exc()
        shutil.copy(SCREEN, FOLDER / "failure.xwd")
    (FOLDER / "report.json").write_text(json.dumps(report, default=bool))
    bpy.ops.wm.quit_blender()
    return None


bpy.app.timers.register(tick, first_interval=2)
