from pathlib import Path

import numpy as np

from nerfsmith.backend.protocol.requests import Look, Outline, Pause, Stop, Train, encode_request
from nerfsmith.backend.server.request_queue import JOB_RANK, Inbox

TRAIN, JOB = Train(Path("d"), Path("r")), Outline(Path("r"))


def look(out, seconds):
    return Look(Path("r"), Path(out), np.eye(4).tolist(), (8, 8), (8, 8, 4, 4), seconds=seconds)


def send(inbox, requests):
    inbox.listen(encode_request(number, request).encode() for number, request in requests.items())
    inbox.closed = False
    return inbox


def test_quick_frames_come_first_then_jobs_in_order_then_slow_frames():
    inbox, order = send(Inbox(), {1: look("a", 10), 2: TRAIN, 3: JOB, 4: look("b", 1), 5: look("c", 0.03)}), []
    while ticket := inbox.take():
        order.append(ticket.id)
        inbox.done(ticket)
    assert order == [5, 4, 2, 3, 1]


def test_a_newer_look_replaces_only_that_of_its_own_viewport():
    inbox = send(Inbox(), {1: look("a", 1), 2: look("b", 1), 3: look("a", 1)})
    assert {ticket.id: inbox.should_stop(ticket) for ticket in iter(inbox.take, None)} == {1: True, 2: False, 3: False}


def test_training_never_starts_inside_training_and_keeps_the_jobs_behind_it_waiting():
    inbox = send(Inbox(), {1: TRAIN, 2: JOB, 3: TRAIN, 4: JOB, 5: look("a", None)})
    assert [ticket.id for ticket in iter(lambda: inbox.take(up_to=JOB_RANK), None)] == [1, 2, 5]


def test_a_slow_frame_gives_way_when_paused_training_goes_on_or_stops():
    for going_on in (Pause(1, False), Stop(1)):
        inbox = send(Inbox(), {1: TRAIN, 2: Pause(1, True), 3: look("a", 10)})
        _, slow = inbox.take(), inbox.take()
        assert not inbox.should_stop(slow)
        assert send(inbox, {4: going_on}).should_stop(slow)
