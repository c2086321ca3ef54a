"""Every built-in source of outside input passes the check that other people's sources get."""

import itertools
import json
from contextlib import closing

import pytest
from sources.servers import Server

from dstreams import StreamingListener
from dstreams.testing import check_source


def supplier(send):
    numbers = itertools.count()

    def supply():
        send(lines := [f"line {n}" for n in itertools.islice(numbers, 4)])
        return lines

    return supply


@pytest.mark.parametrize("kind", ["text", "frames"])
def test_files(tmp_path, kind):
    def open_stream(ssc):
        if kind == "text":
            return ssc.textFileStream(tmp_path)
        return ssc.frameStream(tmp_path, "json", {"line": str}).rows().map(lambda row: row["line"])

    def append(lines):
        spelled = lines if kind == "text" else [json.dumps({"line": line}) for line in lines]
        for name, some in (("growing", spelled[:2]), (lines[0], spelled[2:])):
            with open(tmp_path / name, "a") as file:
                print(*some, sep="\n", file=file)

    check_source(open_stream, supplier(append))


def test_kafka(kafka):
    topic = kafka.new_topic(2)
    check_source(
        lambda ssc: ssc.kafkaStream(kafka.address, topic, fields="value"),
        supplier(lambda lines: kafka.send(topic, lines)),
    )


def test_redis(redis_server, redis):
    check_source(
        lambda ssc: ssc.redisStream(redis_server.url, "s").map(lambda entry: entry.fields["line"]),
        supplier(lambda lines: [redis.xadd("s", {"line": line}) for line in lines]),
    )


def test_a_socket():
    server, connections, waiting = Server(), [], []
    server.listen()

    def send(lines=()):
        waiting.extend(lines)
        if connections and connections[-1].fileno() >= 0:
            connections[-1].sendall("".join(f"{line}\n" for line in waiting).encode())
            waiting.clear()

    def open_stream(ssc):
        # TCP has no replay, so the server holds back what comes while the job is down.
        stream = ssc.socketTextStream("127.0.0.1", server.port)
        ssc.addStreamingListener(Peer())
        return stream

    class Peer(StreamingListener):
        def onReceiverStarted(self, event):
            connections.append(server.accept())
            send()

        def onReceiverStopped(self, event):
            connections[-1].close()

    with closing(server):
        check_source(open_stream, supplier(send))
