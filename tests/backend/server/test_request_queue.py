from pathlib import Path

import numpy as np

from nerfsmith.backend.protocol.requests import DescribeField, Pause, RenderViewport, Stop, Train, encode_request
from nerfsmith.backend.server.request_queue import JOB_COST, RequestQueue

TRAIN, JOB = Train(Path("d"), Path("r")), DescribeField(Path("r"))


def frame_request(out, seconds):
    return RenderViewport(Path("r"), Path(out), np.eye(4).tolist(), (8, 8), (8, 8, 4, 4), seconds=seconds)


def send(queue, requests):
    """Queue requests by their ids, and reopen the queue, which the end of the lines has closed."""
    queue.read_requests(encode_request(number, request).encode() for number, request in requests.items())
    queue.closed = False
    return queue


def test_quick_frames_come_first_then_jobs_in_order_then_slow_frames():
    queue, order = (
        send(
            RequestQueue(),
            {1: frame_request("a", 10), 2: TRAIN, 3: JOB, 4: frame_request("b", 1), 5: frame_request("c", 0.03)},
        ),
        [],
    )
    while queued := queue.take():
        order.append(queued.id)
        queue.mark_done(queued)
    assert order == [5, 4, 2, 3, 1]


def test_a_newer_frame_request_replaces_only_that_of_its_own_viewport():
    queue = send(RequestQueue(), {1: frame_request("a", 1), 2: frame_request("b", 1), 3: frame_request("a", 1)})
    assert {queued.id: queue.should_stop(queued) for queued in iter(queue.take, None)} == {1: True, 2: False, 3: False}


def test_training_never_starts_inside_training_and_keeps_the_jobs_behind_it_waiting():
    queue = send(RequestQueue(), {1: TRAIN, 2: JOB, 3: TRAIN, 4: JOB, 5: frame_request("a", None)})
    assert [queued.id for queued in iter(lambda: queue.take(max_cost=JOB_COST), None)] == [1, 2, 5]


def test_a_slow_frame_is_preempted_when_paused_training_resumes_or_stops():
    for request in (Pause(1, False), Stop(1)):
        queue = send(RequestQueue(), {1: TRAIN, 2: Pause(1, True), 3: frame_request("a", 10)})
        _, slow = queue.take(), queue.take()
        assert not queue.should_stop(slow)
        assert send(queue, {4: request}).should_stop(slow)
