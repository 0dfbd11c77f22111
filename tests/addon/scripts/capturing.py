"""A bpy process that serves the capture tests' calls to functions here and in the scripts that it imports."""

import errno
import json
import os
import sys
import traceback
from pathlib import Path
from unittest.mock import patch

import capture_panel
import hard_scenes
import scenes

from nerfsmith.addon.capture import job, preparation
from nerfsmith.backend.config.capture import CaptureSettings, Shard
from nerfsmith.backend.runtime.events import Notice
from nerfsmith.datasets.errors import UserError


def serve(answers):
    functions = vars(scenes) | vars(hard_scenes) | vars(capture_panel) | globals()
    with os.fdopen(answers, "w") as file:
        for name, arguments, keywords in map(json.loads, sys.stdin):
            try:
                answer = {"result": functions[name](*arguments, **keywords)}
            except UserError as error:
                answer = {"refusal": str(error)}
            except Exception:
                answer = {"crash": traceback.format_exc()}
            print(json.dumps(answer, default=str), file=file, flush=True)
    os._exit(0)


def capture(scene, out, overwrite=False, shard=None, stop_after=None, whole_frame=False, **settings):
    """Run a capture as the worker does, without the cost of starting one. Return the notices."""
    can_use_border, notices = preparation.can_use_border, []
    if whole_frame:
        preparation.can_use_border = lambda *_: False
    events = job.capture_file(Path(scene), Path(out), CaptureSettings(**settings), overwrite, Shard.parse(shard))
    try:
        for event in events:
            if isinstance(event, Notice):
                notices.append(event.text)
            elif stop_after and len(list(Path(out).glob("*/r_*.png"))) >= stop_after:
                break
    finally:
        events.close()
        preparation.can_use_border = can_use_border
    return notices


def capture_on_a_full_disk(scene, out, **settings):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with patch.object(Path, "write_bytes", write_half):
        return capture(scene, out, **settings)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
