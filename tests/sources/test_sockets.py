"""socketTextStream against real servers on loopback."""

import contextlib
import os
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from restart.lives import Crash, crash_at, life, published
from sources.servers import Server, logs, wait_until_logged
from support.faults import bytes_under, wait_until
from support.scripts import command

from dstreams import StreamingListener, sinks
from dstreams.connectors.sockets.source import MAX_LINE_BYTES
from dstreams.errors import DamagedDataError, InputError


@pytest.fixture
def server():
    with contextlib.closing(Server()) as server:
        yield server


@contextlib.contextmanager
def reading(server, checkpoint, at=0, crash=None, **options):
    """A job whose `batches` are those of the socket that have lines."""
    with life(checkpoint, at, **options) as job:
        job.batches = []
        lines = job.ssc.socketTextStream("127.0.0.1", server.port)
        crash_at(lines, crash)
        lines.foreachRDD(lambda rdd: job.batches.extend(filter(None, [rdd.collect()])))
        yield job


def received(job):
    return [line for batch in job.batches for line in batch]


def advance_until(job, count):
    wait_until(lambda: job.clock.advance(1) or len(received(job)) >= count)
    return received(job)


def numbers(count):
    return [str(n) for n in range(1, count + 1)]


def as_bytes(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def test_it_waits_for_the_server_and_reconnects(server, caplog):
    with reading(server, None, master="local[2]") as job:
        job.run(1)
        wait_until(lambda: "Cannot connect" in caplog.text)
        with server.accept() as connection:
            server.refuse()
            connection.sendall(b"a")
        wait_until(lambda: caplog.text.count("Cannot connect") == 2)
        with server.accept() as connection:
            connection.sendall(b"b\n")
        assert advance_until(job, 2) == ["a", "b"]


@pytest.mark.parametrize(
    ("first", "second", "lines"),
    [
        ("😀".encode()[:2], "😀".encode()[2:] + b"\n", ["😀"]),
        (b"a\r", b"\nb\r\n", ["a", "b"]),
        (b"a\r", b"b\n", ["a", "b"]),
        (b"\n", b"\n", ["", ""]),
        (b"\xff", b"a\n", ["\ufffda"]),
    ],
)
def test_a_line_may_be_split_over_writes(server, tmp_path, first, second, lines):
    with reading(server, tmp_path) as job:
        job.run(0)
        with server.accept() as connection:
            connection.sendall(b"start\n" + first)
            advance_until(job, 1)
            connection.sendall(second + b"end\n")
            assert advance_until(job, len(lines) + 2) == ["start", *lines, "end"]


def test_a_connection_that_breaks_in_mid_line_gives_no_half_line(server):
    with reading(server, None) as job:
        job.run(0)
        with server.accept() as connection:
            connection.sendall(b"100\n20")
            advance_until(job, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with server.accept() as connection:
            connection.sendall(b"300\n")
            wait_until(lambda: job.clock.advance(1) or "300" in received(job))
    assert received(job) == ["100", "300"]


def test_a_line_at_the_limit_arrives_and_one_without_end_is_an_error(server):
    def send():
        with server.accept() as connection, contextlib.suppress(ConnectionError):
            connection.sendall(b"x" * MAX_LINE_BYTES + b"\n" + b"y" * (MAX_LINE_BYTES + 1))

    with ThreadPoolExecutor() as pool, reading(server, None) as job:
        pool.submit(send)
        job.run(0)
        with pytest.raises(InputError, match="16 MB without a newline"):
            advance_until(job, 2)
    assert list(map(len, received(job))) == [MAX_LINE_BYTES]


def test_a_job_that_falls_behind_slows_the_sender_and_loses_nothing(server, tmp_path):
    line, sent = b"x" * 1023 + b"\n", 0
    with reading(server, tmp_path) as job:
        job.run(0)
        with server.accept() as connection:
            connection.settimeout(0.3)
            with contextlib.suppress(TimeoutError):
                while sent < 100 << 20:
                    sent += connection.send(line[sent % len(line) :])
            assert sent < 100 << 20
            assert bytes_under(tmp_path) < 2 << 20
        lines = advance_until(job, -(-sent // len(line)))
        assert "".join(lines) == "x" * (sent - sent // len(line))
        job.clock.advance(3)
        assert logs(tmp_path) == []


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({"receiver.maxRate": "2"}, [4, 4, 2]),
        ({"receiver.maxRate": "0"}, [10]),
        ({"backpressure.initialRate": "1"}, [2, 8]),
        ({"backpressure.initialRate": "9", "receiver.maxRate": "3"}, [6, 4]),
    ],
)
def test_rates_limit_the_records_of_a_batch(server, tmp_path, settings, sizes):
    settings = {f"spark.streaming.{key}": value for key, value in settings.items()}
    with reading(server, tmp_path, interval=2, settings=settings) as job:
        job.run(2)
        with server.accept() as connection:
            connection.sendall(as_bytes(numbers(10)))
            wait_until_logged(tmp_path, b"10\n")
            job.clock.advance(8)
    assert list(map(len, job.batches)) == sizes
    assert received(job) == numbers(10)


@pytest.mark.parametrize("gracefully", [True, False])
def test_logged_lines_are_processed_by_a_graceful_stop_or_else_a_restart(
    server, tmp_path, gracefully
):
    rate = {"spark.streaming.receiver.maxRate": "3"}
    with reading(server, tmp_path, settings=rate) as job:
        job.run(0)
        with server.accept() as connection:
            connection.sendall(as_bytes(numbers(10)) + b"half a li")
            wait_until_logged(tmp_path, b"10\n")
            job.clock.advance(1)
            job.ssc.stop(stopSparkContext=False, stopGraceFully=gracefully)
    with reading(server, tmp_path, 1) as later:
        later.run(2)
    assert received(job) == numbers(10 if gracefully else 3)
    assert received(job) + received(later) == numbers(10)


SLOW = """
    import threading
    from dstreams import SparkContext, StreamingContext, sinks

    def stall(rdd):
        if not rdd.isEmpty():
            print("stalled", flush=True)
            threading.Event().wait()

    ssc = StreamingContext(SparkContext("local[2]"), 0.05)
    ssc.checkpoint("checkpoint")
    lines = ssc.socketTextStream("127.0.0.1", {port})
    lines.saveTo(sinks.Files("out"))
    lines.foreachRDD(stall)
    ssc.start()
    ssc.awaitTermination()
"""


def test_lines_that_were_logged_survive_a_kill(server, tmp_path):
    arguments = command(tmp_path, SLOW.format(port=server.port))
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE) as driver:
        try:
            with server.accept() as connection:
                connection.sendall(as_bytes(numbers(400)))
                assert driver.stdout.readline() == b"stalled\n"
                connection.sendall(as_bytes(numbers(1000)[400:]))
                wait_until_logged(tmp_path / "checkpoint", b"1000\n")
        finally:
            driver.kill()
    with life(tmp_path / "checkpoint") as job:
        job.ssc.socketTextStream("127.0.0.1", server.port).saveTo(sinks.Files(tmp_path / "out"))
        job.run(3)
    assert published(tmp_path / "out") == [list(range(1, 401)), list(range(401, 1001))]


def crash_with_a_log(server, checkpoint):
    with reading(server, checkpoint, crash=1) as job:
        job.run(0)
        with server.accept() as connection:
            connection.sendall(b"100\n200\n")
            wait_until_logged(checkpoint, b"200\n")
            with pytest.raises(Crash):
                job.clock.advance(1)
    (log,) = logs(checkpoint)
    return log


def test_a_line_that_a_crash_cut_in_the_log_is_left_out(server, tmp_path):
    log = crash_with_a_log(server, tmp_path)
    log.write_bytes(log.read_bytes() + b"30")
    with reading(server, tmp_path, 1) as job:
        job.run(2)
    assert job.batches == [["100", "200"]]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(os.unlink, id="removed"),
        pytest.param(lambda log: os.truncate(log, 4), id="cut"),
        pytest.param(
            lambda log: log.write_bytes(log.read_bytes().replace(b"200", b"300")), id="bit"
        ),
    ],
)
def test_a_damaged_log_is_refused(server, tmp_path, damage):
    damage(crash_with_a_log(server, tmp_path))
    with reading(server, tmp_path, 1) as job, pytest.raises(DamagedDataError, match="damaged"):
        job.run(1)


def test_a_drain_reads_until_the_server_closes(server):
    def send():
        with server.accept() as connection:
            connection.sendall(as_bytes(numbers(5000)) + b"last")

    server.listen()
    with ThreadPoolExecutor() as pool, reading(server, None) as job:
        pool.submit(send)
        job.ssc.drain()
    assert received(job) == [*numbers(5000), "last"]


def test_a_drain_ends_when_the_server_is_silent_and_needs_a_server(server):
    with reading(server, None) as job, pytest.raises(InputError, match="Start the server first"):
        job.ssc.drain()
    server.listen()
    with reading(server, None) as job:
        job.ssc.drain()
    assert job.batches == []


def test_listeners_hear_of_the_receiver_and_its_records(server, tmp_path):
    heard = []

    class Listener(StreamingListener):
        def onReceiverStarted(self, event):
            heard.append((event.receiverInfo().name(), event.receiverInfo().active()))

        onReceiverStopped = onReceiverStarted

        def onBatchCompleted(self, event):
            heard.append(event.batchInfo().numRecords())

    with reading(server, tmp_path) as job:
        job.ssc.addStreamingListener(Listener())
        job.run(0)
        with server.accept() as connection:
            connection.sendall(b"a\nb\n")
            wait_until_logged(tmp_path, b"b\n")
            job.clock.advance(2)
    name = f"127.0.0.1:{server.port}"
    assert heard == [(name, True), 2, 0, (name, False)]


@pytest.mark.parametrize("port", [0, 65_536, "9999"])
def test_a_port_is_a_number_in_range(port):
    with life(None) as job, pytest.raises(ValueError, match="not a port"):
        job.ssc.socketTextStream("127.0.0.1", port)
