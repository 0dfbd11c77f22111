"""Pruning while a `GridField` trains."""

import numpy as np
import torch

import nerfsmith
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.devices import select_hardware


def occupied(run, points):
    """This reads the state that training resumes from, since a field that is read for rendering is pruned again."""
    field, _ = Run.open(run).read_training(select_hardware("cpu"))
    matrix = field.space.dataset_to_field
    return field.density(torch.tensor(points @ matrix[:3, :3].T + matrix[:3, 3]).float()).numpy() > 0


def test_training_prunes_the_inside_of_a_solid_and_keeps_its_surface(balls, balls_dataset, balls_run, tmp_path):
    never_prunes = nerfsmith.GridConfig(prune_min_steps=10**6)
    nerfsmith.train(balls_dataset, tmp_path, steps=300, grid=never_prunes, device="cpu", quiet=True)
    directions = np.random.default_rng(0).normal(size=(500, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    core, surface = (balls.CENTRES[0] + fraction * balls.RADII[0] * directions for fraction in (0.2, 0.97))
    assert occupied(tmp_path, core).all() and not occupied(balls_run, core).any()
    assert occupied(balls_run, surface).mean() > 0.99
