"""Which uploads a server hangs up on, as its memory rises."""

from unittest import mock

import pytest

from masklight_server import callers, memory, uploads
from masklight_server.memory import MIB


class Watched:
    """A server with 4,096 MiB that rests at 256, and takes messages of up to 384."""

    def __init__(self, monkeypatch):
        self.resident, self.waiting, self.hung_up = 256, [], []
        for module in (memory, uploads):
            monkeypatch.setattr(module, "resident_bytes", lambda: self.resident * MIB)
        monkeypatch.setattr(memory, "container_limit", lambda: 2**40)
        self.memory = memory.Memory(4096 * MIB, workers=2)
        stand_in = mock.Mock(callers.Callers, hang_up=self.hung_up.append)
        stand_in.large_uploads = lambda: dict.fromkeys(self.waiting, float("inf"))
        self._watch = uploads.UploadWatch(stand_in, self.memory, 384 * MIB, 512 * MIB)

    def kept(self, count, resident):
        self.resident, self.waiting = resident, list(range(count))
        self.hung_up.clear()
        self._watch.check()
        return [each for each in self.waiting if each not in self.hung_up]


@pytest.fixture
def server(monkeypatch):
    return Watched(monkeypatch)


def test_many_modest_uploads_all_go_on(server):
    assert len(server.kept(32, resident=700)) == 32


def test_a_running_calls_memory_is_not_taken_for_uploads(server):
    with server.memory.reserving("a call", 600 * MIB):
        assert len(server.kept(8, resident=900)) == 8


def test_huge_uploads_are_thinned_out_long_before_they_are_whole(server):
    assert server.kept(8, resident=800) == [0, 1, 2]


def test_after_a_huge_upload_the_next_ones_count_as_huge_for_a_while(server, monkeypatch):
    assert server.kept(1, resident=500) == [0]
    server.kept(0, resident=2000)
    assert server.kept(8, resident=2000) == [0]
    monkeypatch.setattr(uploads.time, "monotonic", lambda: 2.0**60)
    assert len(server.kept(8, resident=2000)) == 8


def test_uploads_that_take_the_place_of_ended_calls_are_seen(server):
    server.kept(0, resident=2400)
    assert len(server.kept(10, resident=1200)) == 10
    assert server.kept(10, resident=2400) == [0]


def test_a_lone_upload_goes_on_until_its_copies_would_not_fit(server):
    server.kept(0, resident=3000)
    assert server.kept(1, resident=3200) == [0]
    assert server.kept(1, resident=3350) == []
