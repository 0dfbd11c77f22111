import pytest

from nerfsmith.backend.config.grid import GridConfig
from nerfsmith.backend.fields.grid.schedule import Schedule


def test_twice_the_budget_affords_voxels_of_half_the_area():
    schedule, size = Schedule(GridConfig(), pixel_size=1e-4, silhouette_area=1.0, has_hull=1, subject_pixels=1e18), 0.1
    for progress in range(1, 100):
        schedule.rays_trained = progress * 1e4
        if schedule.refinement_is_due(progress / 100):
            size = schedule.plan_refinement(size, 1, progress / 100, 10**9) or size
            schedule.record_refinement(progress / 100)
        schedule.restart_prune_interval(progress / 100)
    schedule.rays_trained = 1e6
    schedule.rewind_to(0.5)
    assert schedule.refinement_is_due(0.5)
    assert schedule.plan_refinement(size, 1, 0.5, 10**9) == pytest.approx(size / 2**0.5, rel=0.01)


@pytest.mark.parametrize(("exponent", "pixels"), [(2.0, 0.7), (0.5, 1.4)])
def test_voxels_stay_larger_where_refining_them_has_gained_little(exponent, pixels):
    schedule = Schedule(GridConfig(), 0.01, silhouette_area=1.0, has_hull=1, subject_pixels=1e18, rays_trained=1e9)
    for size in (0.04, 0.03):
        schedule.record_error(size, size**exponent)
    assert schedule.plan_refinement(0.03, 1, 0.5, 10**9) == pytest.approx(pixels * 0.01)
