"""Formatting and drawing text in a panel."""

import textwrap
from pathlib import Path
from typing import Any

import bpy

from ...backend.runtime.events import Progress

# Both are in pixels at an interface scale of 1.
CHARACTER_WIDTH, MARGINS = 5.9, 80


def draw_paragraph(layout: Any, context: bpy.types.Context, text: str, icon: str) -> None:
    """Draw text wrapped to the region's width. A Blender label holds one line and cuts off the rest."""
    width = max(16, int((context.region.width / context.preferences.system.ui_scale - MARGINS) / CHARACTER_WIDTH))
    lines = [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, width)]
    column = layout.column(align=True)
    column.scale_y = 0.8
    for number, line in enumerate(lines):
        column.label(text=line, icon="BLANK1" if number else icon, translate=False)


def draw_error(layout: Any, context: bpy.types.Context, message: str, log: Path | None) -> None:
    alert = layout.column()
    alert.alert = True
    draw_paragraph(alert, context, message, "ERROR")
    if log:
        layout.operator("wm.path_open", text="Open Log", icon="TEXT").filepath = str(log)


def progress_details(progress: Progress) -> list[str]:
    details = []
    if progress.seconds_left:
        details.append(f"{format_duration(progress.seconds_left)} left")
    if progress.psnr is not None:
        details.append(f"Training PSNR {progress.psnr:.1f} dB")
    if progress.held_out_psnr is not None:
        details.append(f"Held-out PSNR {progress.held_out_psnr:.1f} dB")
    if progress.rays_per_second is not None:
        details.append(f"{progress.rays_per_second:,.0f} rays/s")
    return details


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
