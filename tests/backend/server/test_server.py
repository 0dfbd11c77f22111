import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from nerfsmith.backend.config.results import ExportSettings, RenderSettings
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.protocol.frame import Frame
from nerfsmith.backend.protocol.requests import Export, Render, RenderViewport, Stop, Train, encode_request
from nerfsmith.backend.runtime.events import Failed, Finished, Preview, Progress, decode_event
from nerfsmith.datasets.cameras import similarity_from


def test_requests_are_answered_during_training_which_saves_on_stop_and_on_hang_up(balls_dataset, tmp_path):
    events, endless = tmp_path / "events.jsonl", TrainSettings(steps=10**6)

    def send(line):
        server.stdin.write(line)
        server.stdin.flush()

    def wait_for(request_id, kind, stage=None):
        for _ in range(1200):
            lines = events.read_text().split("\n")[:-1] if events.exists() else []
            for number, event in map(decode_event, lines):
                if number == request_id and isinstance(event, kind) and getattr(event, "stage", None) == stage:
                    return event
            time.sleep(0.1)
        raise TimeoutError(lines[-3:])

    command = [sys.executable, "-m", "nerfsmith", "serve", "--events", events]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as server:
        send("stray text\n")
        send(encode_request(1, Stop(0)).replace('"version": 2', '"version": 0'))
        send(encode_request(2, Export(tmp_path / "none", tmp_path / "a.ply")))
        send(encode_request(3, Train(balls_dataset, tmp_path / "run", TrainSettings(steps=60))))
        send(encode_request(4, Train(balls_dataset, tmp_path / "stopped", endless)))
        send(encode_request(5, Render(tmp_path / "stopped", tmp_path / "views", RenderSettings(orbit=2))))
        send(encode_request(6, Export(tmp_path / "run", tmp_path / "a.ply", ExportSettings(resolution=32))))
        send(encode_request(7, Train(balls_dataset, tmp_path / "hung up", endless)))
        assert "not understood" in wait_for(-1, Failed).message
        assert "protocol 0" in wait_for(1, Failed).message
        assert "not a run" in wait_for(2, Failed).message
        assert wait_for(3, Finished).result["steps"] == 60
        assert wait_for(4, Progress, "Training").rays_per_second > 0
        assert Frame.read_and_delete(Path(wait_for(4, Preview).frame)).rgba.shape == (48, 48, 4)
        camera = similarity_from(1, np.array([0, 0, 8])).tolist()
        send(
            encode_request(
                9, RenderViewport(tmp_path / "stopped", tmp_path / "frame", camera, (16, 12), (16, 16, 8, 6))
            )
        )
        assert Frame.read_and_delete(Path(wait_for(9, Finished).result["frame"])).depth.shape == (12, 16)
        assert wait_for(5, Finished).result["views"] == 2
        send(encode_request(8, Stop(4)))
        assert wait_for(4, Finished).stopped
        assert wait_for(6, Finished).result["faces"] > 100
        wait_for(7, Progress, "Training")
    assert server.returncode == 0
    assert wait_for(7, Finished).stopped
    assert (tmp_path / "hung up" / "field.safetensors").is_file()
