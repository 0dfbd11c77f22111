"""Scenes for the capture tests. Runs inside bpy."""

from pathlib import Path

import bpy


def empty_scene():
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.context.scene.view_settings.view_transform = "Standard"
    return bpy.context.scene


def glowing_ball(name, centre, radius, colour):
    bpy.ops.mesh.primitive_uv_sphere_add(radius=radius, location=centre)
    ball = bpy.context.object
    ball.name = name
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    nodes = material.node_tree.nodes
    emission = nodes.new("ShaderNodeEmission")
    emission.inputs["Color"].default_value = (*colour, 1)
    material.node_tree.links.new(emission.outputs[0], nodes["Material Output"].inputs["Surface"])
    ball.data.materials.append(material)
    return ball


def awkward(path, red, green, blue, radius, witness):
    """Three balls under the empty "Subject", among everything that is known to spoil a capture."""
    scene = empty_scene()
    subject = bpy.data.objects.new("Subject", None)
    scene.collection.objects.link(subject)

    # Red is where it is only at render time, through a modifier.
    moved = glowing_ball("Red", (red[0] - 50, red[1], red[2]), radius, (0.5, 0, 0))
    moved.parent = subject
    shift = moved.modifiers.new("Shift", "DISPLACE")
    shift.direction, shift.mid_level, shift.strength, shift.show_viewport = "X", 0, 50, False

    # Green moves, which would blur it.
    moving = glowing_ball("Green", green, radius, (0, 0.5, 0))
    moving.parent = subject
    for frame, offset in ((1, 0), (2, 20)):
        moving.location.x = green[0] + offset
        moving.keyframe_insert("location", frame=frame)
    scene.frame_set(1)

    # Blue is an instance of a ball that is itself no part of the subject.
    original = glowing_ball("Blue", (red[0], red[1], red[2] + 3 * radius), radius, (0, 0, 0.5))
    library = bpy.data.collections.new("Library")
    library.objects.link(original)
    library.instance_offset = original.location
    instance = bpy.data.objects.new("Instance", None)
    instance.instance_type, instance.instance_collection = "COLLECTION", library
    instance.location, instance.parent = blue, subject
    scene.collection.objects.link(instance)

    bpy.ops.mesh.primitive_plane_add(size=1000, location=(0, 0, min(red[2], green[2], blue[2]) - 2 * radius))
    hidden = glowing_ball("Hidden", (300, 0, 0), radius, (1, 1, 1))
    hidden.parent, hidden.hide_render = subject, True
    result = glowing_ball("Earlier result", green, 2 * radius, (1, 1, 1))
    result.parent, result["nerfsmith_result"] = subject, "mesh"

    bpy.ops.object.camera_add()
    scene.camera = scene.timeline_markers.new("Cut", frame=1).camera = camera = bpy.context.object
    camera.data.dof.use_dof, camera.data.dof.aperture_fstop, camera.data.clip_end = True, 0.1, 0.2
    render = scene.render
    render.use_motion_blur = render.use_border = render.use_crop_to_border = render.use_stamp = True
    render.border_max_x, render.resolution_percentage, render.pixel_aspect_x = 0.5, 25, 2
    render.image_settings.file_format = "JPEG"
    scene.keyframe_insert("render.film_transparent", frame=1)
    strips = scene.sequence_editor_create()
    if bpy.app.version < (5, 0, 0):
        strips.sequences.new_effect("Black", "COLOR", 1, frame_start=1, frame_end=10)
        scene.use_nodes = True
        scene.node_tree.links.clear()

    script = bpy.data.texts.new("startup.py")
    script.write(f"open({witness!r}, 'w').close()")
    script.use_module = True
    bpy.ops.wm.save_as_mainfile(filepath=path)


def unlit_models(folder):
    """A grey cube, two centimetres wide and far from the origin, in every format, and a scene with nothing in it."""
    empty_scene()
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(folder, "nothing.blend")))
    bpy.ops.mesh.primitive_cube_add(size=0.02, location=(1, 2, 3))
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(folder, "cube.blend")))
    bpy.ops.export_scene.gltf(filepath=str(Path(folder, "cube.glb")))
    bpy.ops.export_scene.gltf(filepath=str(Path(folder, "cube.gltf")), export_format="GLTF_SEPARATE")
    bpy.ops.wm.obj_export(filepath=str(Path(folder, "cube.obj")))
    bpy.ops.export_scene.fbx(filepath=str(Path(folder, "cube.fbx")))
