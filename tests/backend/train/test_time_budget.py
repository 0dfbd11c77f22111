import pytest

from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.train import time_budget


@pytest.fixture
def now(monkeypatch):
    """A fake monotonic clock, which a test sets by assigning to `now[0]`."""
    now = [7.0]
    monkeypatch.setattr(time_budget.time, "monotonic", lambda: now[0])
    return now


def test_a_time_budget_covers_loading_and_saving_and_the_whole_schedule(now):
    budget = time_budget.Budget(TrainSettings(seconds=100), started=0.0)
    budget.start_schedule()
    budget.reserve.record_save(size=10_000, seconds=0.5)
    for step_seconds in (0.5, 9):  # the slow one refined the grid
        budget.reserve.update_estimate(40_000, step_seconds)
    readings = []
    for now[0] in (7.0, 52.0, 97.0):
        readings.append((budget.progress(), budget.seconds_left()))
    assert readings == [(0, 93), (0.5, 48), (1, 3)]


def test_saves_come_once_early_then_each_interval_and_not_just_before_the_last(now):
    budget, saves = time_budget.Budget(TrainSettings(seconds=210), started=0.0), [7]
    budget.start_schedule()
    budget.reserve.seconds = 3
    for now[0] in range(7, 207):
        if budget.save_is_due(saves[-1]):
            saves.append(now[0])
            budget.reserve.record_save(1, 1)
    assert saves == [7, 47, 107, 167]
    assert not budget.save_is_due(0)


@pytest.mark.parametrize(("small_save", "again"), [(0.01, False), (0.25, True)])
def test_a_save_is_timed_again_if_the_field_has_outgrown_it_and_much_is_held_back(now, small_save, again):
    budget = time_budget.Budget(TrainSettings(seconds=60), started=0.0)
    budget.reserve.record_save(size=3_000_000, seconds=small_save)
    budget.reserve.update_estimate(28_000_000, step_seconds=0.01)
    assert budget.save_is_due(last_save=7) == again
    budget.reserve.record_save(size=28_000_000, seconds=0.5)
    assert not budget.save_is_due(last_save=7)
