"""Drawing the backend's status and buttons, in the sidebar and in the preferences."""

from typing import Any

import bpy

from ...setup.machine import format_size
from ...setup.status import Status, backend_status, download_sizes, has_nvidia_driver, needs_download, preferences
from ...setup.task import SetupTask, setup
from ..text import draw_error, draw_paragraph

STATE_ICONS = {"ready": "CHECKMARK", "not found": "ERROR", "unsupported": "ERROR", "unfinished": "ERROR"}
VERDICT_ICONS = {"ok": "CHECKMARK", "warning": "INFO", "problem": "ERROR"}


def draw_backend(layout: Any, context: bpy.types.Context, detailed: bool) -> None:
    """Draw the backend's controls. Unless `detailed` is set, omit those that a working backend rarely needs."""
    status = backend_status()
    draw_paragraph(layout, context, status.text, STATE_ICONS.get(status.state, "INFO"))
    if status.state in ("absent", "unfinished", "stale"):
        _draw_install_controls(layout, context, status)
    if setup.task is not None:
        _draw_task(layout, context, setup.task, detailed)
    if not setup.busy:
        _draw_check_and_repair(layout, status, detailed)
    if status.state != "installing" and (detailed or status.state != "ready"):
        layout.separator()
        column = layout.column(align=True)
        column.label(text="Existing environment (optional):")
        column.prop(preferences(), "environment", text="")


def offline_advice() -> str:
    if bpy.app.online_access_override:
        return "Blender was started with --offline-mode, which forbids the download. Start it without."
    return "Blender lets add-ons use the internet only if you allow it (Preferences > System > Network)."


def _draw_install_controls(layout: Any, context: bpy.types.Context, status: Status) -> None:
    if needs_download():
        sizes = download_sizes()
        summary = f"It downloads about {format_size(sizes.download)}, and takes {format_size(sizes.installed)} of disk."
        draw_paragraph(layout, context, summary, "IMPORT")
        if has_nvidia_driver():
            layout.prop(preferences(), "use_gpu")
        if not bpy.app.online_access:
            box = layout.box()
            draw_paragraph(box, context, offline_advice(), "INTERNET")
            if not bpy.app.online_access_override:
                box.prop(context.preferences.system, "use_online_access", text="Allow Online Access")
    button = layout.row()
    button.scale_y = 1.4
    button.operator("nerfsmith.set_up", text="Update Backend" if status.state == "stale" else "Set Up Backend")


def _draw_task(layout: Any, context: bpy.types.Context, task: SetupTask, detailed: bool) -> None:
    if task.progress is not None:
        row = layout.row(align=True)
        percent = f" {task.progress.fraction:.0%}" if task.installs else ""
        row.progress(factor=task.progress.fraction, text="Stopping" if task.stopping else task.progress.stage + percent)
        row.operator("nerfsmith.cancel_set_up", text="", icon="CANCEL")
    for notice in task.notices:
        draw_paragraph(layout, context, notice, "INFO")
    for finding in task.findings:
        if detailed or not task.installs or finding["verdict"] != "ok":
            column = layout.column()
            column.alert = finding["verdict"] == "problem"
            draw_paragraph(column, context, "{topic}: {text}".format(**finding), VERDICT_ICONS[finding["verdict"]])
    if task.error:
        draw_error(layout, context, task.error, task.worker.log)


def _draw_check_and_repair(layout: Any, status: Status, detailed: bool) -> None:
    row = layout.row()
    if status.state == "ready":
        row.operator("nerfsmith.check_backend", text="Check", icon="VIEWZOOM")
    if status.state in ("ready", "unfinished", "stale") and not preferences().environment and not needs_download():
        row.operator("nerfsmith.repair_backend", text="Repair", icon="FILE_REFRESH")
        if detailed and has_nvidia_driver():
            layout.prop(preferences(), "use_gpu")
