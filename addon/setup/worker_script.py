"""The script that Blender's Python runs, with no site-packages, to become the set-up's worker."""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    extension = Path(__file__).parents[2]
    sys.path.append(str(extension.parent))  # last, so that no other extension shadows the standard library
    import_module(".addon.setup.worker", extension.name).main(events=Path(sys.argv[-1]))
