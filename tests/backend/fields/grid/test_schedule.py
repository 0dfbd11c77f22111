import pytest

from nerfsmith.backend.fields.grid.schedule import Schedule


def test_twice_the_budget_affords_cells_of_half_the_area():
    schedule, cell = Schedule(footprint=1e-4, outline_area=1.0, has_hull=1), 0.1
    for progress in range(1, 100):
        schedule.rays = progress * 1e4
        if schedule.refinement_is_due(progress / 100):
            cell = schedule.next_cell(cell, 1, progress / 100, 10**9) or cell
            schedule.note_refinement(progress / 100)
        schedule.start_looking(progress / 100)
    schedule.rays = 1e6
    schedule.rewind_to(0.5)
    assert schedule.refinement_is_due(0.5)
    assert schedule.next_cell(cell, 1, 0.5, 10**9) == pytest.approx(cell / 2**0.5, rel=0.01)


@pytest.mark.parametrize(("power", "pixels"), [(2.0, 0.7), (0.5, 1.4)])
def test_cells_stay_larger_where_refining_them_has_gained_little(power, pixels):
    schedule = Schedule(footprint=0.01, outline_area=1.0, has_hull=1, rays=1e9)
    for cell in (0.04, 0.03):
        schedule.note_error(cell, cell**power)
    assert schedule.next_cell(0.03, 1, 0.5, 10**9) == pytest.approx(pixels * 0.01)
