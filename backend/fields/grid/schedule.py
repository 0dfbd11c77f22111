"""When the grid is pruned and refined, and how fine it may become."""

import math
from dataclasses import dataclass

# (progress, cell size as a multiple of the finest)
REFINEMENTS = ((0.02, 4.0), (0.05, 2.8), (0.12, 2.0), (0.24, 1.4), (0.45, 1.0))
FIRST_CELLS = 48  # along the side of a cube of the box's volume
MIN_FOOTPRINTS = 0.7  # the finest cell, in pixels
# Fine detail makes the error fall at least with the cell's size to the power 1.5. Reflections do not, and small cells
# would fake them with fuzz. So between these powers, the finest cell grows to twice that size.
GLOSSY_POWER, DETAILED_POWER = 0.9, 1.5
# Counted per cell of the subject's outline in one view, so they hold for any subject at any size.
RAYS_TO_CONVERGE, RAYS_TO_CONVERGE_WITHOUT_HULL = 310, 210
RAYS_TO_SEE = 25
ROWS = 60

BOX_CELLS_PER_ROW = 40  # pruning takes a byte for every cell of the box, however little of it is filled
STEPS_TO_SEE = 30  # a GPU has the rays in a few steps, before the fog in front of a hollow has cleared
USEFUL_PASSES, USEFUL_RAYS = 6, 4e6  # at full rates, more than both would only learn the images by heart
PRUNE_INTERVAL = 0.06  # in progress
RATE_FALL, SURPLUS_POWER = 0.3, 0.75


@dataclass
class Schedule:
    footprint: float  # the width of a pixel at the subject
    outline_area: float  # the subject's area in a typical view
    has_hull: float  # 1 if the images' alpha carved the first grid
    rays: float = 0
    surplus: float = 1  # how many times more rays the run will manage than its finest grid needs
    steps_looking: float = 0
    rays_at_prune: float = 0
    progress_at_prune: float = 0
    rays_at_refinement: float = 0
    progress_at_refinement: float = 0
    pixels: float = 1e18  # that show the subject, in all the views
    restraint: float = 1  # the share of the run's rays that are of use
    last_cell: float = 0  # the size before the present one, and the error that it ended with
    last_error: float = 0
    power: float = DETAILED_POWER

    @property
    def useful_rays(self) -> float:
        return max(USEFUL_PASSES * self.pixels, USEFUL_RAYS)

    @property
    def slowing(self) -> float:
        """Of all rates. With no hull, slowing down did not keep a run from learning the images by heart."""
        return self.restraint if self.has_hull else 1.0

    def refinement_is_due(self, progress: float) -> bool:
        return any(self.progress_at_refinement < start <= progress for start, _ in REFINEMENTS)

    def note_error(self, cell: float, error: float) -> None:
        """When a refinement is due."""
        if self.has_hull and error > 0 and cell != self.last_cell:
            if self.last_error:
                self.power = math.log(self.last_error / error) / math.log(self.last_cell / cell)
            self.last_cell, self.last_error = cell, error

    def next_cell(self, cell: float, cells: int, progress: float, max_rows: int) -> float | None:
        """The cell size for a refinement that is due, unless it is too little finer. It follows from the run's pace."""
        multiple = min(multiple for start, multiple in REFINEMENTS if start <= progress)
        pace = (self.rays - self.rays_at_refinement) / (progress - self.progress_at_refinement)
        planned = max(self.rays + pace * (1 - progress), 1)
        needed = RAYS_TO_CONVERGE if self.has_hull else RAYS_TO_CONVERGE_WITHOUT_HULL
        affordable = math.sqrt(needed * self.outline_area / planned)
        self.restraint = min(self.useful_rays / planned, 1)
        by_rows = math.sqrt(ROWS * self.outline_area / max_rows)
        by_box = cell * math.cbrt(cells / (BOX_CELLS_PER_ROW * max_rows))
        gloss = min(max((DETAILED_POWER - self.power) / (DETAILED_POWER - GLOSSY_POWER), 0), 1)
        finest = max(affordable, MIN_FOOTPRINTS * self.footprint * 2**gloss, by_rows, by_box)
        self.surplus = (finest / affordable) ** 2
        return multiple * finest if multiple * finest < 0.9 * cell else None

    def note_refinement(self, progress: float) -> None:
        self.rays_at_refinement, self.progress_at_refinement = self.rays, progress

    def should_prune(self, cell: float, progress: float, refining: bool) -> bool:
        """Only once so many rays have passed that a cell which none of them saw must be empty or hidden."""
        seen_all = self.rays - self.rays_at_prune >= RAYS_TO_SEE * self.outline_area / cell**2
        due = refining or progress - self.progress_at_prune >= PRUNE_INTERVAL
        return due and seen_all and self.steps_looking >= STEPS_TO_SEE

    def start_looking(self, progress: float) -> None:
        self.rays_at_prune, self.progress_at_prune, self.steps_looking = self.rays, progress, 0

    def rewind_to(self, progress: float) -> None:
        """Progress falls when a run is given a larger budget, which may afford a finer grid."""
        if progress < max(self.progress_at_prune, self.progress_at_refinement):
            self.progress_at_prune = progress
            self.progress_at_refinement = min(progress, 0.99 * REFINEMENTS[-1][0])  # so the last one is due again
            self.rays_at_refinement = self.rays * self.progress_at_refinement / max(progress, 1e-9)

    def rate_factor(self, progress: float) -> float:
        """Full rates until the last refinement, then a fall, which is deeper the more rays there are to spare."""
        start = REFINEMENTS[-1][0]
        return (RATE_FALL / self.surplus**SURPLUS_POWER) ** (max(progress - start, 0) / (1 - start))
