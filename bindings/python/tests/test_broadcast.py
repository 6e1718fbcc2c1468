import os

import pytest

import ipc_transports as ipc


def test_a_subscriber_gets_all_that_rust_publishes(rust):
    assert rust("publish", "camera.sock", 3000, 500).stdout.readline() == "ready\n"
    with ipc.Subscriber("camera.sock") as subscriber:
        assert list(subscriber) == [bytes([number % 256]) * 500 for number in range(3000)]
        assert subscriber.missed() == 0 and not subscriber.was_dropped()


def test_rust_gets_all_that_is_published(rust, tmp_path):
    with ipc.Publisher(tmp_path / "camera.sock") as publisher:
        peer = rust("subscribe", "camera.sock")
        publisher.wait_for_subscribers(1)
        assert [info.pid for info in publisher.subscribers()] == [peer.pid]
        publisher.send(b"\1\2\3")
        publisher.send(b"\2" * 100_000)
    assert peer.stdout.read() == "3 6\n100000 200000\n"


def test_only_a_subscriber_that_wants_everything_holds_the_publisher_up(stack):
    publisher = stack.enter_context(ipc.Publisher("camera.sock", backlog=2))
    with pytest.raises(TimeoutError, match="enough subscribers"):
        publisher.wait_for_subscribers(1, timeout=0.01)
    recorder = stack.enter_context(ipc.Subscriber("camera.sock"))
    viewer = stack.enter_context(ipc.Subscriber("camera.sock", latest=True))
    publisher.wait_for_subscribers(2)
    assert [publisher.try_send(message) for message in [b"1", b"2", b"3"]] == [True, True, False]

    slow, _ = listed = publisher.subscribers()
    assert [(info.latest, info.lag) for info in listed] == [(False, 2), (True, 2)]
    assert slow.pid == os.getpid() and publisher.disconnect(slow.id)
    publisher.send(b"4", timeout=0)
    assert (viewer.recv(), viewer.missed(), viewer.try_recv()) == (b"4", 2, None)
    with pytest.raises(ConnectionResetError):
        list(recorder)
    assert recorder.was_dropped()


def test_a_subscriber_needs_a_publisher(rust):
    with pytest.raises(ConnectionRefusedError, match="camera.sock"):
        ipc.Subscriber("camera.sock")
    with pytest.raises(ConnectionRefusedError, match="camera.sock"):
        ipc.Subscriber("camera.sock", wait_for_listener=True, connect_timeout=0.1)
    rust("publish", "camera.sock", 1, 3)
    with ipc.Subscriber("camera.sock", wait_for_listener=True, connect_timeout=None) as subscriber:
        assert list(subscriber) == [bytes(3)]


def test_a_topic_refuses_another_message_type():
    with ipc.Topic("pose", message_type=("Pose", 24, 8)).publisher():
        ipc.Topic("pose", message_type=("Pose", 24, 8)).subscriber().close()
        with pytest.raises(ValueError, match=r"Pose \(24 bytes"):
            ipc.Topic("pose", message_type=("Pose", 32, 8)).subscriber()
