"""The `export` job: write a field to one file, as a coloured mesh, a point cloud, a volume or splats."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from tempfile import TemporaryFile

from ....datasets.errors import Hint, UserError
from ....datasets.files import atomic_write, explain_write_errors, remove_temp_files
from ...fields.base import Field
from ...protocol.requests import Export
from ...protocol.results import Exported
from ...render.renderer import Renderer
from ...runs.run import Run
from ...runtime.devices import select_hardware
from ...runtime.errors import system_error_context
from ...runtime.events import Job, Notice, Progress


def export(request: Export, renderer: Renderer | None = None) -> Job[Exported]:
    """Export the run's saved field, or that of `renderer`, which may be already loaded or still training."""
    out = request.out
    if out.is_dir():
        raise UserError(f"{out} is a folder.", "Give the name of a file.")
    if out.exists() and not request.overwrite:
        raise UserError(f"{out} already exists.", Hint("Add {overwrite} to replace it."))
    run = Run.open(request.run)
    with explain_write_errors(out):  # an unwritable folder is reported before the slow work starts
        out.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out.parent).close()
    if renderer is None:
        hardware = select_hardware(request.settings.device)
        # SciPy and trimesh take as long to import as a large field takes to load, so the two are done in parallel.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(import_module, ".extraction", __package__)
            renderer = Renderer.from_run(run, hardware)
        yield Notice(f"Exporting {run.config.settings.preset} on {hardware.description}")
    make = _splats if request.settings.writes_splats(out) else _geometry
    content, result = yield from make(request, run, renderer.field)
    remove_temp_files(out.parent, of={out.name})
    with atomic_write(out) as temp_file:
        temp_file.write_bytes(content)
    yield Progress("Writing", 1.0)
    return result


def _geometry(request: Export, run: Run, field: Field) -> Job[tuple[bytes, Exported]]:
    from .extraction import extract_geometry

    return (yield from extract_geometry(request, run, field))


def _splats(request: Export, run: Run, field: Field) -> Job[tuple[bytes, Exported]]:
    from .splats.files import encode_splats
    from .splats.fitting import splats_of

    with system_error_context(Hint("Or use a lower {max_splats}.")):
        gaussians = yield from splats_of(run, field, request.settings)
        return (yield from encode_splats(request, run, gaussians))
