"""Scenes for the capture tests. Runs inside bpy."""

from itertools import pairwise
from pathlib import Path

import bpy
import numpy as np
from mathutils import Vector

from nerfsmith.addon.results.placing import place_results


def save(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))


def empty_scene():
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.context.scene.view_settings.view_transform = "Standard"
    return bpy.context.scene


def glow(item, colour):
    """Give the object an emission material, and return the socket of its colour."""
    material = bpy.data.materials.new(item.name)
    material.use_nodes, material.diffuse_color = True, (*colour, 1)
    nodes = material.node_tree.nodes
    emission = nodes.new("ShaderNodeEmission")
    emission.inputs["Color"].default_value = (*colour, 1)
    material.node_tree.links.new(emission.outputs[0], nodes["Material Output"].inputs["Surface"])
    item.data.materials.append(material)
    return emission.inputs["Color"]


def texture(socket, image):
    node = socket.id_data.nodes.new("ShaderNodeTexImage")
    node.image = image
    socket.id_data.links.new(node.outputs["Color"], socket)


def image_file(path, colour):
    image = bpy.data.images.new(Path(path).name, 4, 4)
    image.pixels = (*colour, 1) * 16
    image.filepath_raw, image.file_format = str(path), "PNG"
    image.save()
    bpy.data.images.remove(image)


def cube(name="Cube", **options):
    bpy.ops.mesh.primitive_cube_add(**options)
    bpy.context.object.name = name
    return bpy.context.object


def glowing_ball(name, centre, radius, colour):
    bpy.ops.mesh.primitive_uv_sphere_add(radius=radius, location=centre)
    ball = bpy.context.object
    ball.name = name
    glow(ball, colour)
    return ball


def camera_at(name, location, target=None):
    bpy.ops.object.camera_add(location=location)
    camera = bpy.context.object
    camera.name = name
    if target:
        camera.constraints.new("TRACK_TO").target = target
    return camera


def awkward(path, red, green, blue, radius, marker_file):
    """Save three balls under the empty "Subject", with every setting that is known to spoil a capture."""
    scene = empty_scene()
    subject = bpy.data.objects.new("Subject", None)
    scene.collection.objects.link(subject)

    # Red is moved into place by a modifier that applies only at render time.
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

    # Blue is an instance of a ball that is not itself part of the subject.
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
    script.write(f"open({marker_file!r}, 'w').close()")
    script.use_module = True
    save(path)
    scene.collection.objects.unlink(original)
    save(Path(path).with_stem("without the original"))


def unlit_models(folder):
    """Save a grey cube, 2 cm wide and far from the origin, in every format. Also save an empty scene."""
    empty_scene()
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(folder, "nothing.blend")))
    bpy.ops.mesh.primitive_cube_add(size=0.02, location=(1, 2, 3))
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(folder, "cube.blend")))
    bpy.ops.export_scene.gltf(filepath=str(Path(folder, "cube.glb")))
    bpy.ops.export_scene.gltf(filepath=str(Path(folder, "cube.gltf")), export_format="GLTF_SEPARATE")
    bpy.ops.wm.obj_export(filepath=str(Path(folder, "cube.obj")))
    bpy.ops.export_scene.fbx(filepath=str(Path(folder, "cube.fbx")))


def markers(path, data, render, pose, spots):
    """Save a red, a green and a blue disc that face the camera, and return their centres."""
    scene = empty_scene()
    scene.camera = camera = camera_at("Camera", pose["location"])
    for owner, values in ((camera, pose), (camera.data, data), (scene.render, render)):
        for name, value in values.items():
            setattr(owner, name, value)
    bpy.context.view_layer.update()
    _, low_right, low_left, high_left = camera.data.view_frame(scene=scene)
    centres = []
    for colour, (x, y, depth) in zip(np.eye(3), spots, strict=True):
        local = low_left + x * (low_right - low_left) + y * (high_left - low_left)
        reach = 1 if data["type"] == "ORTHO" else depth / -local.z
        centre = camera.matrix_world.normalized() @ Vector((local.x * reach, local.y * reach, -depth))
        radius = 0.08 * reach * min((low_right - low_left).length, (high_left - low_left).length)
        bpy.ops.mesh.primitive_circle_add(
            radius=radius, fill_type="NGON", location=centre, rotation=pose["rotation_euler"]
        )
        glow(bpy.context.object, colour)
        centres.append(centre)
    save(path)
    return [list(centre) for centre in centres]


def render_open_scene(path):
    """Render the open scene as F12 would, without nerfsmith."""
    scene = bpy.context.scene
    scene.render.engine, scene.render.film_transparent, scene.render.filepath = "CYCLES", True, path
    scene.cycles.samples, scene.cycles.use_denoising = 16, False
    bpy.ops.render.render(write_still=True)


def ball_on_floor(path, centre, radius):
    """Save a red ball on a white floor under a sun. The ball is selected, and is in a collection named "Floor"."""
    scene = empty_scene()
    bpy.ops.mesh.primitive_plane_add(size=200 * radius, location=(*centre[:2], centre[2] - radius))
    bpy.context.object.name = "Floor"
    bpy.ops.object.light_add(type="SUN")
    bpy.context.object.data.energy = 3
    bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=5, radius=radius, location=centre)
    ball = bpy.context.object
    ball.name = "Ball"
    material = bpy.data.materials.new("Red")
    material.use_nodes, material.diffuse_color = True, (0.8, 0.02, 0.02, 1)
    material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = material.diffuse_color
    ball.data.materials.append(material)
    scene.collection.children.link(bpy.data.collections.new("Floor"))
    bpy.data.collections["Floor"].objects.link(ball)
    bpy.context.view_layer.objects.active = None
    save(path)


def many_cameras(path):
    """Save a cube that sinks from frame 1, with nine static cameras, one on a circular track and some unusable."""
    scene = empty_scene()
    scene.frame_end = 24
    subject, target = cube(), bpy.data.objects.new("Target", None)
    glow(subject, (1, 0, 0))
    for frame, height in ((1, 0), (24, -50)):
        subject.location.z = height
        subject.keyframe_insert("location", frame=frame)
    scene.collection.objects.link(target)
    for number in range(9):
        camera_at(f"Still {number}", (9, number - 4, 3), target).hide_viewport = number == 2
    camera_at("Twin", (9, 0, 3), target).data.lens = 30
    camera_at("Wide", (0, 9, 0)).data.type = "PANO"
    camera_at("Flat", (0, 0, 9)).data.type = "ORTHO"
    camera_at("Mirrored", (0, 9, 1)).scale.x = -1
    bpy.ops.curve.primitive_bezier_circle_add(radius=10)
    track = bpy.context.object
    scene.camera = camera_at("Dolly", (0, 0, 0))
    follow = scene.camera.constraints.new("FOLLOW_PATH")
    follow.target, follow.use_fixed_location = track, True
    follow.driver_add("offset_factor").driver.expression = "(frame - 1) / 23"
    scene.camera.constraints.new("TRACK_TO").target = target
    scene.timeline_markers.new("Cut", frame=12).camera = scene.objects["Still 0"]
    scene.timeline_markers.new("Start", frame=1).camera = scene.objects["Dolly"]
    scene.frame_set(1)
    save(path)


def textured(path, image, colour):
    """Save a cube with a texture on disk. A second texture is missing, but nothing is connected to it."""
    empty_scene()
    image_file(image, colour)
    socket = glow(cube(), (0, 0, 0))
    texture(socket, bpy.data.images.load(image))
    spare = socket.id_data.nodes.new("ShaderNodeTexImage").image = bpy.data.images.new("Spare", 1, 1)
    spare.source, spare.filepath = "FILE", "//unused.png"
    save(path)


def scripted(path):
    """Save a cube that is black unless the file's script runs and defines its driver's function."""
    empty_scene()
    script = bpy.data.texts.new("startup.py")
    script.write("import bpy; bpy.app.driver_namespace['bright'] = lambda: 1.0")
    script.use_module = True
    glow(cube(), (0, 0, 0)).driver_add("default_value", 1).driver.expression = "bright()"
    save(path)


def freestyle_scripted(path, marker_file):
    """Save a cube whose Freestyle lines come from a script. The script creates `marker_file` if it runs."""
    scene = empty_scene()
    glow(cube(), (1, 0, 0))
    scene.render.use_freestyle = True
    freestyle = bpy.context.view_layer.freestyle_settings
    freestyle.mode = "SCRIPT"
    freestyle.modules.new().script = script = bpy.data.texts.new("lines.py")
    script.write(f"open({marker_file!r}, 'w').close()")
    save(path)


def displaced(path):
    """Save a ball that shader displacement inflates beyond its vertices."""
    empty_scene()
    material = glowing_ball("Ball", (0, 0, 0), 0.2, (1, 0, 0)).active_material
    material.displacement_method = "DISPLACEMENT"
    swell = material.node_tree.nodes.new("ShaderNodeDisplacement")
    swell.inputs["Height"].default_value = 1.5
    material.node_tree.links.new(swell.outputs[0], material.node_tree.nodes["Material Output"].inputs["Displacement"])
    cube(size=0.1, location=(6, 0, 0))
    save(path)


def simulated(path, frames):
    """Save, unbaked and after `frames` frames, a cube that a simulation zone lifts by one unit a frame."""
    scene = empty_scene()
    tree = bpy.data.node_groups.new("Rise", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    kinds = ("NodeGroupInput", "GeometryNodeSimulationInput", "GeometryNodeTransform", "GeometryNodeSimulationOutput")
    _, start, lift, end, _ = nodes = [tree.nodes.new(kind) for kind in (*kinds, "NodeGroupOutput")]
    start.pair_with_output(end)
    lift.inputs["Translation"].default_value = (0, 0, 1)
    for source, target in pairwise(nodes):
        tree.links.new(source.outputs["Geometry"], target.inputs["Geometry"])
    cube().modifiers.new("Rise", "NODES").node_group = tree
    for frame in range(1, frames + 1):
        scene.frame_set(frame)
    save(path)


def falling(path, kind):
    """Save a cube that has fallen for 20 unbaked frames, beside objects that capture hides. Return its centre."""
    scene = empty_scene()
    place_results(scene, [glowing_ball("Result", (0, 0, 0), 1, (0, 1, 0))], "fast", "mesh")
    bpy.ops.mesh.primitive_plane_add(size=50, location=(0, 0, -2.5))
    if kind == "rigid body":
        bpy.ops.rigidbody.object_add(type="PASSIVE")
    else:
        bpy.context.object.modifiers.new("Collision", "COLLISION")
    subject = cube()
    glow(subject, (1, 0, 0))
    if kind == "rigid body":
        bpy.ops.rigidbody.object_add()
    else:
        subject.modifiers.new("Cloth", "CLOTH")
    for frame in range(1, 21):
        scene.frame_set(frame)
    save(path)
    evaluated = subject.evaluated_get(bpy.context.evaluated_depsgraph_get())
    return np.mean([evaluated.matrix_world @ vertex.co for vertex in evaluated.data.vertices], 0).tolist()
