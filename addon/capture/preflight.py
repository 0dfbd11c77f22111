"""A look at the scene before any view is rendered, which finds a subject that is shut in, tiny, black or invisible.

Where the remedy is clear, it is applied and told. Otherwise the capture is refused. A subject that the user chose keeps
all of its objects.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import bpy
import numpy as np

from ...backend.config.capture import CaptureSettings
from ...backend.runtime.events import Job, Notice
from ...datasets.cameras import Array, Camera, look_at, scale_of
from ...datasets.dataset import summarise_names
from ...datasets.errors import Hint, Message, UserError
from ...datasets.framing import fit_subject
from .arrangement import Objects, find_ground, find_shell, find_strays, holds, is_backdrop, is_plain, is_scattered
from .contents import SceneContents
from .lighting import add_studio_lights, gives_light
from .probe import Probe, cameras_probe, overridden, rig_probe
from .subject import exclude_floors, subject_points
from .surroundings import hide_surroundings

MAX_VIEWS, COMPARED_VIEWS = 12, 6
MIN_COVERAGE = 0.02  # of the fullest view
MAX_SEEN_INSIDE = 0.2  # the fraction of a shut-in subject that may show in a view, as through a window
MAX_SEEN_NOISE = 0.02  # the fraction that render noise alone may seem to show
OVERRIDE_HINT = "Name a subject to override this."
INTERIOR_HINT = "To capture a room from inside, place cameras in it and use the scene's cameras as the rig."


@dataclass
class Preflight:
    scene: Any
    contents: SceneContents
    settings: CaptureSettings
    scene_cameras: list[Camera]  # empty if the capture uses a generated rig
    viewpoint: bpy.types.Object | None  # the scene's own active camera
    studio_lit: bool
    remedies: list[str] = field(default_factory=list)  # a key for each change that was made to the scene

    def run(self) -> Job[None]:
        subject_points(self.contents)  # this refuses an empty subject
        while self._may_choose and (shell := self._obstructing_shell()):
            yield from self._set_aside(shell, "a room or backdrop around the rest")
            if self.studio_lit and not self.settings.show_surroundings:
                yield from self._remove(shell & self._scenery)
        if self._may_choose and (ground := find_ground(self.contents)):
            yield from self._set_aside(ground, "the ground")
        probe = self._probe()
        coverage, black = probe.survey(MIN_COVERAGE)
        if coverage < MIN_COVERAGE and not self.scene_cameras and is_scattered(self.contents):
            yield from self._mend_tiny()
            probe = self._probe()
            coverage, black = probe.survey(MIN_COVERAGE)
        if coverage == 0:
            advice = "Point the cameras at it." if self.scene_cameras else "Check that its materials are not invisible."
            raise UserError("The subject does not show in the views.", advice)
        if self.settings.show_surroundings and self._scenery and not self.scene_cameras:
            self._require_subject_in_view(probe)
        lamps_inside = not self.scene_cameras and self._lamps_are_inside(self.contents.box())
        if black:
            yield from self._mend_black(probe, lamps_inside)
        elif lamps_inside and self._only_a_dim_world_lights(probe):
            add_studio_lights(self.scene)
            yield from self._accept_studio_lights(lamps_inside)

    @property
    def _may_choose(self) -> bool:
        return not (self.settings.has_chosen_subject or self.scene_cameras)

    @property
    def _lamps(self) -> Objects:
        return {item for item in self.contents.surroundings if item.type == "LIGHT"}

    @property
    def _scenery(self) -> Objects:
        """The meshes around the subject that can be removed without changing it."""
        return {item for item in self.contents.surroundings - self.contents.instanced if item.type == "MESH"}

    def _probe(self, views: int = MAX_VIEWS) -> Probe:
        points = subject_points(self.contents)
        if self.scene_cameras:
            return cameras_probe(self.scene, points, self.scene_cameras, views)
        return rig_probe(self.scene, points, self.settings, views)

    def _obstructing_shell(self) -> Objects:
        """Return the objects that hide or dwarf the rest of the subject, or none.

        A car's body hides its engine too, so there must also be a sign that the inside is what the scene is about.
        """
        contents = self.contents
        if not (shell := find_shell(contents)):
            return set()
        box, inner = contents.box(shell), set(contents.points) - shell
        viewed_inside = self.viewpoint is not None and holds(box, [_position(self.viewpoint)])
        if viewed_inside or is_plain(contents, shell):
            return shell if is_backdrop(contents, shell) or self._hides(shell, inner) else set()
        lit_inside = self._lamps_are_inside(box) or self._probe().is_black()
        return shell if lit_inside and self._hides(shell, inner) else set()

    def _hides(self, shell: Objects, inner: Objects) -> bool:
        """Return whether little of `inner` shows through `shell`. The cameras zoom in on it, as it may be small."""
        probe = self._probe(COMPARED_VIEWS)
        inner_to_scene = fit_subject(np.concatenate([self.contents.points[item] for item in inner]), 1, 1)
        to_dataset = np.linalg.inv(probe.dataset_to_scene) @ inner_to_scene
        focal = probe.cameras[0].focal_x / scale_of(to_dataset)
        zoomed = [
            replace(camera, camera_to_world=look_at(camera.position, to_dataset[:3, 3]), focal_x=focal, focal_y=focal)
            for camera in probe.cameras
        ]
        return replace(probe, cameras=zoomed).is_hidden(inner, shell, MAX_SEEN_INSIDE)

    def _require_subject_in_view(self, probe: Probe) -> None:
        if probe.is_hidden(self.contents.points, self._scenery, MAX_SEEN_NOISE):
            raise UserError(
                "The surroundings hide the subject from the cameras, or keep all light from it.",
                Hint("Switch off {show_surroundings}."),
                INTERIOR_HINT,
            )

    def _lamps_are_inside(self, box: Array) -> bool:
        lamps: set[Any] = self._lamps
        return all(lamp.data.type != "SUN" for lamp in lamps) and holds(box, map(_position, lamps))

    def _only_a_dim_world_lights(self, probe: Probe) -> bool:
        if gives_light(self.scene.world):
            return False
        with overridden([self.scene], world=None):
            return probe.is_black()

    def _set_aside(self, objects: Objects, reason: str) -> Job[None]:
        self.contents.move_to_surroundings(objects)
        names = sorted([*(item.name for item in objects), *exclude_floors(self.contents, self.settings)])
        if not self.settings.show_surroundings:
            hide_surroundings(self.scene, self.contents, self.settings.engine)
        self.remedies.append(f"without {names}")
        yield Notice(Message(f"Left out of the subject as {reason}: {summarise_names(names)}.", OVERRIDE_HINT))

    def _mend_tiny(self) -> Job[None]:
        names = summarise_names(sorted(item.name for item in self.contents.points))
        cause = f"The subject is only specks in each view, because its parts lie far apart: {names}."
        if not self._may_choose:
            yield Notice(cause)
        elif strays := find_strays(self.contents):
            yield from self._set_aside(strays, "far from the rest")
        else:
            raise UserError(cause, "Remove the stray parts, or name the objects to capture as the subject.")

    def _mend_black(self, probe: Probe, lamps_inside: bool) -> Job[None]:
        """Light the subject with the smallest change that works. If none does, the subject itself is black."""
        blockers = set() if self.settings.show_surroundings else self._scenery
        if blockers and not probe.is_black(without=blockers):
            yield from self._remove(blockers)
            return
        world, suns = self.scene.world, add_studio_lights(self.scene)
        blocked = probe.is_black()
        if blocked and (not blockers or probe.is_black(without=blockers)):
            self.scene.world = world
            bpy.data.batch_remove(suns)
            yield Notice("The subject is black in every view, even under studio lighting. Check its materials.")
            return
        if blocked:
            yield from self._remove(blockers)
        yield from self._accept_studio_lights(lamps_inside)

    def _accept_studio_lights(self, lamps_inside: bool) -> Job[None]:
        if lamps_inside and self._may_choose:
            raise UserError(
                "The scene's lights are shut inside the subject, so the views would show only its unlit outside.",
                "Name an object inside it as the subject, or add a light outside.",
                INTERIOR_HINT,
            )
        self.remedies.append("studio lighting")
        yield Notice("None of the scene's light reaches the subject, so the capture uses studio lighting.")

    def _remove(self, blockers: Objects) -> Job[None]:
        for item in blockers:
            item.hide_render = True
        names = sorted(item.name for item in blockers)
        self.remedies.append(f"unshaded by {names}")
        yield Notice(f"Left out of the scene, so that light reaches the subject: {summarise_names(names)}.")


def _position(item: bpy.types.Object) -> Array:
    return np.array(item.matrix_world)[:3, 3]
