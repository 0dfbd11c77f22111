"""The `eval` job: score a run's 8-bit renders against a split's images, with both on the run's background."""

import statistics
from contextlib import ExitStack
from pathlib import Path

from ...datasets.dataset import View, summarise_names
from ...datasets.errors import Hint, UserError
from ..config.results import EvalSettings
from ..core.lpips import MIN_SCORED_SIDE, Lpips
from ..core.metrics import psnr, ssim
from ..core.scene_space import Vector
from ..io.dataset_loader import scored_views
from ..io.frame_dir import errors_dir, open_frame_dir
from ..io.images import Pixels, write_png
from ..protocol.results import Scores, ViewScores
from ..render.comparison import Comparison, read_ground_truth
from ..render.renderer import Renderer
from ..runs.own_views import read_own_views
from ..runs.run import Run
from ..runtime.devices import select_hardware
from ..runtime.events import Job, Notice, ProgressCounter
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup
from ..runtime.thread_pool import frame_pool


def evaluate(
    run: Path, settings: EvalSettings, overwrite: bool = False, group: ProcessGroup = SINGLE_PROCESS
) -> Job[Scores]:
    """Score the run at the size that its `downscale` gives, even if `fast` or `splats` trained on smaller images."""
    opened = Run.open(run)
    training, background = opened.config.settings, opened.config.space.background
    split, views, missing = yield from _views_to_score(opened, settings)
    cameras = [view.camera.downscaled(training.downscale) for view in views]
    if min(min(camera.width, camera.height) for camera in cameras) < MIN_SCORED_SIDE:
        raise UserError(f"At the size of {run}, images are under {MIN_SCORED_SIDE} pixels a side, too small to score.")
    renderer = Renderer.from_run(opened, select_hardware(settings.device))
    lpips = Lpips.load(renderer.hardware.device) if settings.lpips else None
    own_indices, scores = group.shard(range(len(views))), dict[int, ViewScores]()

    def score(index: int, rgba: Pixels) -> None:
        pair = Comparison.from_pixels(rgba, *read_ground_truth(views[index], training.downscale), background)
        compared = pair.image, pair.truth, pair.mask
        scores[index] = ViewScores(image=views[index].image.name, psnr=psnr(*compared), ssim=ssim(*compared))
        if lpips:
            scores[index]["lpips"] = lpips(pair.image, pair.truth)
        if frames:
            write_png(frames["error"][index], pair.error_image())

    with ExitStack() as stack:
        frames = None
        if settings.errors:
            inputs = [settings.dataset or opened.config.dataset]
            frames = stack.enter_context(
                open_frame_dir(errors_dir(settings.errors), ["error"], len(views), [], overwrite, group, inputs)
            )
        yield Notice(f"Scoring {training.preset} on {renderer.hardware.description}")
        with frame_pool(cameras) as submit:
            counter = ProgressCounter("Scoring", len(own_indices))
            for index in own_indices:
                if lpips:  # LPIPS uses every core, and too much memory to run twice at once
                    score(index, renderer.rgba(cameras[index]))
                else:
                    submit(score, index, renderer.rgba(cameras[index]))
                yield counter.advance()
        per_view = group.gather_sharded([scores[index] for index in own_indices])
    result = Scores(
        psnr=statistics.fmean(each["psnr"] for each in per_view),
        ssim=statistics.fmean(each["ssim"] for each in per_view),
        views=len(views),
        preset=training.preset,
        split=split,
        size=[cameras[0].width, cameras[0].height],
        background=_colour_name(background),
        missing=missing,
        per_view=per_view,
    )
    if lpips:
        result["lpips"] = statistics.fmean(each["lpips"] for each in per_view)
    return result


def _views_to_score(run: Run, settings: EvalSettings) -> Job[tuple[str, list[View], list[str]]]:
    """Return the name of the split that is scored, the views to score, and the names of its missing images."""
    folder = settings.dataset or run.config.dataset
    if settings.dataset is None and not folder.exists():
        raise UserError(
            f"The dataset of {run.folder} is no longer at {folder}.", Hint("Give its new place with {dataset}.")
        )
    dataset = read_own_views(run, folder, settings.split, with_added=True)
    yield from map(Notice, dataset.notes)
    if run.config.settings.train_on_all and list(dataset.splits) == ["train"] and settings.split != "train":
        raise UserError(f"{run.folder} was trained on every view, so none is held out.", Hint("Use {split train}."))
    split, views = scored_views(dataset, settings.split, folder)
    if split != settings.split:
        yield Notice(f"{folder} has no {settings.split} images, so its {split} views are scored.")
    if bare := [view.image.name for view in views if view.matte.mask_is_alpha and not view.mask]:
        yield Notice(f"These views have no mask, so their backgrounds lower the score: {summarise_names(bare)}.")
    missing = [view.image.name for view in dataset.splits[split] if not view.image.is_file()]
    if missing:
        yield Notice(
            f"{len(missing)} {split} images are missing or changed, and are not scored: {summarise_names(missing)}."
        )
    return split, views[:: settings.every], missing


def _colour_name(colour: Vector) -> str:
    code = "#" + bytes(round(255 * channel) for channel in colour).hex()
    return {"#ffffff": "white", "#000000": "black"}.get(code, code)
