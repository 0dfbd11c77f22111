from dataclasses import replace

import pytest
import torch

from nerfsmith.backend.config.splats import SplatConfig
from nerfsmith.backend.core.scene_space import SceneSpace
from nerfsmith.backend.fields.splats import tables as columns
from nerfsmith.backend.fields.splats.densification import densify
from nerfsmith.backend.fields.splats.field import SplatField, create_rasteriser
from nerfsmith.backend.fields.splats.gaussians import Gaussians
from nerfsmith.backend.fields.splats.schedule import SplatSchedule
from nerfsmith.backend.runtime.devices import select_hardware

CONFIG = SplatConfig(replacement_rate=0.0, split_offset=0.5, split_long_scale=0.6, split_other_scales=1.0)


def in_a_row(count, **changes):
    """Gaussians at x = 0, 1, 2 and so on. Each is long on its own x, which is turned onto the world's y."""
    select_hardware("cpu")
    values = {"opacity": 0.5, "weight": 100.0, "gradient": 1.0}
    values = {name: torch.full((count,), value) for name, value in values.items()}
    for name, (index, value) in changes.items():
        values[name][index] = value
    gaussians = Gaussians(
        torch.arange(count)[:, None] * torch.tensor([1.0, 0, 0]),
        torch.tensor([0.4, 0.1, 0.1]).expand(count, 3),
        torch.tensor([0.5**0.5, 0, 0, 0.5**0.5]).expand(count, 4),
        values["opacity"],
        torch.arange(count * 48.0).view(count, 16, 3),
    )
    moments = torch.full((count, columns.MOMENT_COLUMNS), 10.0)
    moments[:, columns.WEIGHT_SUM], moments[:, columns.GRADIENT_SUM] = values["weight"], values["gradient"]
    return columns.SplatTables.from_gaussians(gaussians, torch.ones(count), moments)


def test_the_worst_fitted_gaussian_is_split_along_its_longest_axis():
    grown = densify(in_a_row(20, gradient=(5, 9.0)), 21, torch.ones(20, dtype=torch.bool), CONFIG).gaussians()
    halves = grown[(grown.positions[:, 0] - 5).abs() < 0.01]
    assert len(grown) == 21
    assert sorted(halves.positions[:, 1].tolist()) == pytest.approx([-0.2, 0.2])
    assert halves.scales.flatten().tolist() == pytest.approx([0.24, 0.1, 0.1] * 2)
    assert halves.harmonics[:, 0, 0].tolist() == [240, 240]


def test_faint_hidden_and_forbidden_gaussians_are_pruned():
    tables = in_a_row(20, opacity=(3, 0.01), weight=(4, 0.1))
    kept = densify(tables, 17, torch.arange(20) != 6, CONFIG).gaussians()
    assert set(range(20)) - set(kept.positions[:, 0].tolist()) == {3, 4, 6}


def test_a_lack_of_memory_drops_the_least_visible_quarter_at_once():
    tables, hardware = in_a_row(16_000, weight=(slice(4000), 1.0)), select_hardware("cpu")
    schedule = SplatSchedule(CONFIG, 1e6)
    field = SplatField(SceneSpace(), hardware, schedule, rasteriser=create_rasteriser(tables, hardware))
    assert "12,000" in field.reduce_memory()
    assert field.tables.positions()[:, 0].tolist() == list(range(4000, 16_000))
    assert schedule.max_count == 12_000
    assert field.reduce_memory() is None


@pytest.mark.parametrize(("rate", "replaced"), [(0.007, 49), (0.5, 140)])
def test_more_steps_since_the_last_densification_replace_more_gaussians_up_to_a_limit(rate, replaced):
    tables = in_a_row(701, gradient=(slice(None), torch.arange(701.0)))  # each has been in ten views
    config = replace(CONFIG, replacement_rate=rate, max_replaced_fraction=0.2)
    kept = densify(tables, 701, torch.ones(701, dtype=torch.bool), config).gaussians()
    assert len(kept) == 701 and kept.positions[:, 0].min() == pytest.approx(replaced, abs=1)
