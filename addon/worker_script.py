"""The script that a background Blender, or a Python with bpy, runs to become a worker.

The package is loaded by its path: Blender's Python does not have it installed, and its folder may have any name.
"""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    spec = spec_from_file_location("nerfsmith", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = package = module_from_spec(spec)
    spec.loader.exec_module(package)
    import_module(".addon.worker", spec.name).main(events=Path(sys.argv[-1]))
