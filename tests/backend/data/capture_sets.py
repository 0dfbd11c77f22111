"""Datasets of the two balls with chosen cameras and spoilt images, for the tests of imperfect captures."""

import json

import numpy as np
from PIL import Image


def look_at(position, target=(0, 0, 0), roll=0.0):
    back = np.subtract(position, target) / np.linalg.norm(np.subtract(position, target))
    right = np.cross([0, 0, 1], back) / np.linalg.norm(back[:2])
    up = np.cross(back, right)
    pose = np.eye(4)
    cos, sin = np.cos(roll), np.sin(roll)
    pose[:3] = np.stack([cos * right + sin * up, cos * up - sin * right, back, position], 1)
    return pose


def dome(count, distance=4.0, target=(0, 0, 0), seed=0):
    """Positions above the ground, from 10° to 55° up."""
    random = np.random.default_rng(seed)
    around, up = random.uniform(0, 2 * np.pi, count), np.radians(random.uniform(10, 55, count))
    return target + distance * np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], 1)


def photograph(balls, pose, size=40, background="transparent"):
    """RGBA bytes of the balls on transparency, on white, or inside a striped sphere of radius 9."""
    rgba, _ = balls.trace(pose, 2 * size, 2 * size)
    if background != "transparent":
        rays = balls.directions(pose, 2 * size, 2 * size)
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
        along, eye = rays @ pose[:3, 3], pose[:3, 3]
        wall = eye + rays * (np.sqrt(along**2 - eye @ eye + 81) - along)[..., None]
        behind = 1.0 if background == "white" else balls.colour(wall / 5)
        rgba = np.dstack([np.where(rgba[..., 3:], rgba[..., :3], behind), np.ones(rays.shape[:2])])
    return np.array(Image.fromarray((rgba * 255).round().astype(np.uint8)).resize((size, size), Image.Resampling.BOX))


def write_split(folder, split, poses, images, angle, masks=None):
    (folder / split).mkdir(parents=True)
    frames = []
    for number, (pose, image) in enumerate(zip(poses, images, strict=True)):
        name = f"{split}/r_{number}.png"
        Image.fromarray(image).save(folder / name, compress_level=1)
        frames.append({"file_path": name, "transform_matrix": pose.tolist()})
        if masks is not None:
            frames[-1]["mask_path"] = f"{split}/mask_{number}.png"
            Image.fromarray(masks[number]).save(folder / frames[-1]["mask_path"])
    (folder / f"transforms_{split}.json").write_text(json.dumps({"camera_angle_x": angle, "frames": frames}))
    return folder


def write_dataset(folder, balls, poses, images, background="transparent", masks=None):
    """The training views as given, and four clean test views."""
    test_poses = [look_at(position) for position in dome(4, seed=99)]
    test_images = [photograph(balls, pose, background=background) for pose in test_poses]
    write_split(folder, "test", test_poses, test_images, balls.ANGLE)
    return write_split(folder, "train", poses, images, balls.ANGLE, masks)
