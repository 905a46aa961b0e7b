"""A kill or a full disk at any step of a write leaves the old state or the new."""

import errno
import os
import resource
import signal
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest
from network import enrolled, sample_updates

from vfefl import Identity, InvalidMessage, StorageError, storage
from vfefl.storage import write_atomically

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def start_child(action):
    if not (child := os.fork()):
        try:
            os._exit(action() or 0)
        finally:
            os._exit(99)
    return child


def exit_code(child):
    """What its action returned, or minus the signal that ended it."""
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def killed_at_line(step, action):
    """Run `action` in a process that dies at that step in the storage module. True if it did."""

    def traced():
        steps = count()

        def trace(frame, event, _):
            if frame.f_code.co_filename != storage.__file__ or "write" not in frame.f_code.co_name:
                return None
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        sys.settrace(trace)
        action()

    code = exit_code(start_child(traced))
    assert code in (0, -signal.SIGKILL)
    return code != 0


@contextmanager
def disk_full_after(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_killed_client_has_its_old_state_or_its_new(tmp_path):
    baseline, updates = sample_updates(["m0"])
    request, outcomes = enrolled().server.open_round(baseline).requests["m0"], []
    for step in count():
        network = enrolled(folder=tmp_path / str(step))
        client = network.client("m0")
        if not killed_at_line(step, lambda c=client: c.respond(request, update=updates["m0"])):
            break
        (keys,) = client._record.read().epochs
        outcomes.append(keys.last_encrypted)
        assert {path.suffix for path in network.stores["m0"].iterdir()} == {".state", ".lock"}
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_a_killed_server_has_its_old_round_number_or_its_new(tmp_path):
    numbers = set()
    for step in count():
        network = enrolled(folder=tmp_path / str(step))
        if not killed_at_line(step, lambda n=network: n.server.open_round([1.0])):
            break
        network.restart_server()
        assert network.server.enrolled == network.ids
        numbers.add(network.server.open_round([1.0]).number)
    assert numbers == {1, 2}


def test_a_killed_key_generation_leaves_no_key_or_a_whole_one(tmp_path):
    identity, saved = Identity.generate("a"), set()
    for step in count():
        folder = tmp_path / str(step)
        if not killed_at_line(step, lambda f=folder: identity.save(f)):
            break
        saved.add(exists := (folder / "identity.key").exists())
        if not exists:
            identity.save(folder)
        assert Identity.load(folder) == identity
    assert saved == {False, True}


@pytest.mark.parametrize("room", [0, 100])
def test_no_message_leaves_while_the_disk_is_full(room, tmp_path):
    network = enrolled(folder=tmp_path)
    baseline, updates = sample_updates(network.ids)
    exchange = network.exchange(updates)

    def files():
        return {p: p.read_bytes() for p in tmp_path.glob("*/*") if p.suffix != ".lock"}

    def fails(action):
        before = files()
        with pytest.raises(StorageError, match="cannot write"), disk_full_after(room):
            action()
        assert files() == before

    def failing_first(requests):
        fails(lambda: exchange(requests))
        return exchange(requests)

    fails(lambda: network.server.open_round(baseline))
    fails(lambda: network.server.enrol(exchange))
    result = network.server.aggregate(failing_first, baseline=baseline)
    assert (result.round, result.reason, result.excluded) == (1, None, {})


@pytest.mark.parametrize("call", ["open", "chmod", "fsync", "replace"])
def test_an_error_from_any_system_call_keeps_the_old_content(call, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(path := tmp_path / "file", b"old")
    with monkeypatch.context() as patch:
        patch.setattr(os, call, full)
        with pytest.raises(StorageError, match=r"cannot write .*file: No space left"):
            write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_the_content_is_on_disk_before_the_name_and_the_name_before_returning(
    tmp_path, monkeypatch
):
    path, fsync, synced = tmp_path / "file", os.fsync, []

    def noting(descriptor):
        synced.append((os.fstat(descriptor).st_ino, path.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    write_atomically(path, b"new")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.mark.parametrize("stage", ["ciphertext", "key-share"])
def test_of_several_processes_on_one_store_one_answers(stage, tmp_path):
    network, contenders = enrolled(folder=tmp_path), 4
    baseline, updates = sample_updates(network.ids)
    requests = []
    for index in range(contenders):
        rival = enrolled(rule=lambda cosines, index=index: [9 + index, 12, 12, 12])
        opened = rival.server.open_round(baseline)
        if stage == "ciphertext":
            requests.append(opened.requests["m0"])
        else:
            replies = rival.exchange(updates)(opened.requests)
            opened.finish(replies, lambda asked: requests.append(asked["m0"]) or {})
    start, signal_start = os.pipe()

    def contend(request):
        os.close(signal_start)
        os.read(start, 1)
        fsync = os.fsync
        # A slow disk keeps each process between its check and its write while the others arrive.
        os.fsync = lambda descriptor: (time.sleep(0.1), fsync(descriptor))
        try:
            network.client("m0").respond(request, update=updates["m0"])
        except InvalidMessage:
            return 1
        return 0

    children = [start_child(partial(contend, request)) for request in requests]
    os.close(signal_start)
    os.close(start)
    assert sorted(map(exit_code, children)) == [0] + [1] * (contenders - 1)


def test_counters_in_memory_cannot_be_copied_by_a_fork():
    network = enrolled()
    request, client = network.server.open_round([1.0]).requests["m0"], network.client("m0")

    def respond():
        with pytest.raises(StorageError, match="after a fork"):
            client.respond(request, update=[1.0])

    assert exit_code(start_child(respond)) == 0
