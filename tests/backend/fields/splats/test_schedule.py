import pytest

from nerfsmith.backend.config.splats import SplatConfig
from nerfsmith.backend.fields.splats.schedule import SplatSchedule

CONFIG = SplatConfig(count_factor=4.0, growth_end=0.5, max_count_per_pixel=2.0)


def planned(steps, progress, max_count=1e9, pixels=10_000, count=1000):
    """Plan for a run whose every step has shown half of its Gaussians."""
    schedule = SplatSchedule(CONFIG, max_count, first_count=1000, steps=steps)
    return schedule.plan_count(progress, count, steps * count / 2, pixels)


def test_four_times_the_steps_afford_twice_the_gaussians():
    # 100 steps in all train on a million pixels, so a view should show 4,000 Gaussians, which are half of them.
    assert planned(steps=50, progress=0.5) == 8000
    assert planned(steps=200, progress=0.5) == 16000


def test_the_number_grows_evenly_until_growth_ends():
    assert planned(steps=25, progress=0.25) == 4500


def test_the_number_keeps_to_the_cap_and_to_the_pixels_and_never_falls_otherwise():
    assert planned(steps=50, progress=0.5, max_count=3000) == 3000
    assert planned(steps=10**6, progress=0.5) == 40_000
    assert planned(steps=50, progress=0.5, count=20_000) == 20_000


def test_large_images_are_reduced_more_and_for_longer():
    schedule = SplatSchedule(CONFIG, 1e9, count_per_view=100_000)
    assert [schedule.downscale(progress, 150_000) for progress in (0.1, 0.5, 0.9)] == [2, 1, 1]
    schedule = SplatSchedule(CONFIG, 1e9, count_per_view=100_000)
    assert [schedule.downscale(progress, 1_800_000) for progress in (0.1, 0.5, 0.9)] == [6, 3, 2]
    assert schedule.downscale(0.1, 1_800_000) == 2  # a larger budget does not go back to small images


def test_compiling_the_first_step_does_not_advance_the_progress():
    schedule = SplatSchedule(CONFIG, 1e9)
    for run_progress in (0.1, 0.5):
        assert schedule.own_progress(run_progress) == 0
        schedule.steps += 1
    assert schedule.own_progress(0.75) == pytest.approx(0.5)


def test_a_finished_run_densifies_again_with_a_larger_budget():
    schedule = SplatSchedule(CONFIG, 1e9, started_at=0.1, steps=1000, steps_at_densify=700, progress_at_densify=0.7)
    assert not schedule.densify_is_due(schedule.own_progress(0.99), num_views=100)
    assert schedule.densify_is_due(schedule.own_progress(0.3), num_views=100)


@pytest.mark.parametrize(
    ("may_overfit", "steps", "progress", "expected"),
    [(1, 100, 0.5, 0), (1, 200, 0.5, 0.1), (1, 1000, 0.5, 0.2), (1, 1000, 0.95, 0), (0, 1000, 0.5, 0)],
)
def test_dropout_comes_after_many_epochs_on_photos_and_ends_before_the_run(may_overfit, steps, progress, expected):
    config = SplatConfig(dropout=0.2, dropout_epochs=(10, 30), dropout_end=0.9)
    schedule = SplatSchedule(config, 1e9, may_overfit=may_overfit, steps=steps)
    assert schedule.dropout(progress, num_views=10) == pytest.approx(expected)


def test_the_rates_fall_linearly_to_zero():
    schedule = SplatSchedule(SplatConfig(colour_lr=0.01, decay_start=0.2), 1e9)
    rates = [schedule.update_config(progress, 1).colour_lr for progress in (0.1, 0.6, 1.0, 1.1)]
    assert rates == pytest.approx([0.01, 0.005, 0, 0])
