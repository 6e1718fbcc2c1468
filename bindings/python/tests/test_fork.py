"""A forked child neither harms its parent nor hides its end."""

import sys

import pytest

import ipc_transports as ipc


def test_a_forked_child_cannot_use_or_disturb_what_its_parent_opened(run, serve, endpoint):
    script = """
        import os, sys, ipc_transports as ipc
        server = ipc.connect(sys.argv[1])
        listener, publisher = ipc.listen("shm_ring:own.sock"), ipc.Publisher("camera.sock")
        server.send(b"a" * 500_000)
        kept = server.recv_owned()
        if os.fork() == 0:
            calls = [server.recv, listener.accept, publisher.subscribers]
            for call in [*calls, lambda: server.send(b"child"), lambda: ipc.wait([server])]:
                try:
                    call()
                except ipc.ClosedError as error:
                    assert "forked" in str(error)
                else:
                    sys.exit("the call worked")
            assert kept[-1] == ord("a")
            server.close()
            with ipc.connect(sys.argv[1]) as own:
                own.send(b"own")
                assert own.recv() == b"own"
            del kept, server, listener, publisher, calls, call
            sys.exit(0)
        assert os.wait()[1] == 0
        for _ in range(5):
            server.send(b"b" * 500_000)
            assert server.recv() == b"b" * 500_000
        assert bytes(kept) == b"a" * 500_000
        assert os.path.exists("own.sock") and os.path.exists("camera.sock")
    """
    run(script, serve(endpoint))


def test_a_fork_inside_a_fill_sends_once(run, serve):
    script = """
        import os, sys, ipc_transports as ipc
        server = ipc.connect(sys.argv[1])
        try:
            server.send_with(500_000, lambda view: os.fork() and None)
        except ipc.ClosedError:
            sys.exit(0)
        assert os.wait()[1] == 0
        server.send(b"next")
        assert len(server.recv()) == 500_000 and server.recv() == b"next"
    """
    run(script, serve())


@pytest.mark.parametrize("size", [200, 20_000, 1_000_000])
@pytest.mark.parametrize("kind", ["connection", "broadcast"])
def test_arrays_that_a_child_inherits_never_change(run, serve, kind, size):
    script = """
        import os, sys, ipc_transports as ipc
        if sys.argv[2] == "connection":
            sender = receiver = ipc.connect(sys.argv[1])
        else:
            sender, receiver = ipc.Publisher("camera.sock", backlog=2), ipc.Subscriber("camera.sock")
        size = int(sys.argv[3])

        def message(shade):
            sender.send(bytes([shade]) * size)
            return receiver.recv_owned()

        kept, (reading, writing) = [message(1), message(2), message(3)[1:]], os.pipe()
        if os.fork() == 0:
            del sender, receiver, kept[1]
            if os.fork() != 0:
                assert os.wait()[1] == 0
            os.close(writing)
            os.read(reading, 1)
            assert kept == [bytes([1]) * size, bytes([3]) * (size - 1)]
            sys.exit(0)
        assert kept[0] == bytes([1]) * size
        del kept
        for _ in range(30):
            kept = [message(9) for _ in range(3)]
        os.write(writing, b"go")
        assert os.wait()[1] == 0
    """
    run(script, serve(), kind, str(size))


def test_a_child_hides_no_death_and_holds_no_address(start, endpoint):
    script = """if True:
        import multiprocessing, os, sys, threading, ipc_transports as ipc
        listener, publisher = ipc.listen(sys.argv[1]), ipc.Publisher("camera.sock")
        print(listener.endpoint, flush=True)
        client = listener.accept()
        publisher.wait_for_subscribers(1)
        for call in [client.recv, listener.accept, lambda: publisher.wait_for_subscribers(2)]:
            threading.Thread(target=call).start()

        def sleep(input=os.dup(0)):
            print("forked", flush=True)
            os.read(input, 1)

        multiprocessing.get_context("fork").Process(target=sleep).start()
    """
    parent = start(sys.executable, "-W", "ignore", "-c", script, endpoint)
    endpoint = parent.stdout.readline().strip()
    with ipc.connect(endpoint) as server, ipc.Subscriber("camera.sock") as subscriber:
        assert parent.stdout.readline() == "forked\n"
        parent.kill()
        parent.wait()
        for source in [server, subscriber]:
            with pytest.raises(ConnectionResetError):
                source.recv(10)
    ipc.listen(endpoint).close()
    ipc.Publisher("camera.sock").close()


def test_a_child_that_closes_its_async_copies_leaves_the_parent_waiting(run, serve, endpoint):
    script = """
        import asyncio, gc, multiprocessing, sys, ipc_transports as ipc
        from ipc_transports import aio

        def child(server, listener):
            try:
                asyncio.run(server.recv())
                sys.exit("the call worked")
            except ipc.ClosedError:
                server.close()
                listener.close()
                gc.collect()

        async def main():
            server, listener = await aio.connect(sys.argv[1]), aio.listen("shm_ring:own.sock")
            waits = asyncio.gather(server.recv(10), listener.accept(10))
            await asyncio.sleep(0)
            worker = multiprocessing.get_context("fork").Process(target=child, args=[server, listener])
            worker.start()
            worker.join()
            assert worker.exitcode == 0
            await server.send(b"ping")
            client = await aio.connect(listener.endpoint)
            assert (await waits)[0] == b"ping"

        asyncio.run(main())
    """
    run(script, serve(endpoint))


def test_a_child_cannot_write_to_its_parents_frame(run, serve):
    script = """
        import os, sys, ipc_transports as ipc
        server = ipc.connect(sys.argv[1])

        def fill(view):
            view[:] = b"1" * len(view)
            if os.fork() == 0:
                was_copied = view == b"1" * len(view)
                view[:] = b"2" * len(view)
                os._exit(not was_copied)
            assert os.wait()[1] == 0

        for size in [10, 200, 3000, 500_000]:
            server.send_with(size, fill)
            assert server.recv() == b"1" * size
    """
    run(script, serve())


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_child_holds_none_of_its_parents_shared_memory(run, serve):
    script = """
        import os, pathlib, sys, ipc_transports as ipc
        server, publisher = ipc.connect(sys.argv[1]), ipc.Publisher("camera.sock")
        subscriber = ipc.Subscriber("camera.sock")
        for sender, receiver in [(server, server), (publisher, subscriber)]:
            sender.send(bytes(5 << 20))
            receiver.recv()
        maps = pathlib.Path("/proc/self/maps")
        if os.fork() == 0:
            os._exit("memfd" in maps.read_text())
        assert "memfd" in maps.read_text() and os.wait()[1] == 0
    """
    run(script, serve())


@pytest.mark.parametrize("free", [0, 1, 2, 3])
def test_a_child_with_no_free_descriptors_still_lets_go(run, free):
    script = """
        import contextlib, os, resource, socket, sys, ipc_transports as ipc
        listener = ipc.listen("tcp_nodelay:127.0.0.1:0")
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        filler = []
        with contextlib.suppress(OSError):
            while True:
                filler.append(os.dup(0))
        for number in filler[: int(sys.argv[1])]:
            os.close(number)

        def listens():
            for number in range(3, 64):
                with contextlib.suppress(OSError):
                    copy = socket.socket(fileno=number)
                    is_listener = copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                    copy.detach()
                    if is_listener:
                        return True
            return False

        if os.fork() == 0:
            os._exit(listens())
        assert listens() and os.wait()[1] == 0
    """
    run(script, str(free))


@pytest.mark.parametrize("call", ["recv", "recv_owned"])
def test_a_child_that_a_signal_handler_forks_does_not_go_on_receiving(run, call):
    script = """
        import os, signal, sys, ipc_transports as ipc
        publisher, subscriber = ipc.Publisher("camera.sock"), ipc.Subscriber("camera.sock")
        parent, statuses = os.getpid(), []

        def handler(*_):
            if os.fork() != 0:
                statuses.append(os.wait()[1])
                signal.setitimer(signal.ITIMER_REAL, 0.0003)

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.0003)
        try:
            while len(statuses) < 30 and os.getpid() == parent:
                publisher.send(bytes(300_000))
                assert getattr(subscriber, sys.argv[1])()[-1] == 0
        except ipc.ClosedError:
            assert os.getpid() != parent
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        assert not any(statuses)
    """
    run(script, call)
