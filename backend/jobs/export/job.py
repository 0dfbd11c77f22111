"""The `export` job: a coloured mesh, points or a volume from the field's density, as one file."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from tempfile import TemporaryFile

from ....datasets.errors import UserError
from ....datasets.files import atomic_write, explain_write_errors, remove_temp_files
from ...fields.ray_field import RayField
from ...protocol.requests import Export
from ...protocol.results import Exported
from ...render.renderer import Renderer
from ...runs.run import Run
from ...runtime.devices import select_hardware
from ...runtime.events import Job, Notice, Progress


def export(request: Export, renderer: Renderer | None = None) -> Job[Exported]:
    """`renderer` stands in for the run's saved field, as during training."""
    out = request.out
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give the name of a file.")
    if out.exists() and not request.overwrite:
        raise UserError(f"{out} already exists. Add --overwrite to replace it.")
    run = Run.open(request.run)
    with explain_write_errors(out):  # so that an unwritable place is known before the work
        out.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out.parent).close()
    if renderer is None:
        hardware = select_hardware(request.settings.device)
        with ThreadPoolExecutor(1) as pool:  # SciPy and trimesh take as long to load as a large field does
            pool.submit(import_module, ".extraction", __package__)
            renderer = Renderer.from_run(run, hardware)
        yield Notice(f"Exporting {run.config.settings.preset} on {hardware.description}")
    from .extraction import extract

    if not isinstance(renderer.field, RayField):
        raise UserError(f"The field of {run.folder} has no density to extract geometry from.", "Export another run.")
    content, result = yield from extract(request, run, renderer.field)
    remove_temp_files(out.parent, of={out.name})
    with atomic_write(out) as draft:
        draft.write_bytes(content)
    yield Progress("Writing", 1.0)
    return result
