"""Where the dashboard and the metrics listen, whom they answer, and for how long."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from dashboard.watched import Watched, fetch
from support.faults import wait_until
from support.scripts import printed_by, run_script

from dstreams.errors import CheckpointError

NAME = 'a"b\\c\n} 1\nforged 2'


def started(*options, **keywords):
    job = Watched(*options, **keywords)
    job.watch(job.ssc.queueStream([[1]], name=NAME))
    job.run(1)
    return job


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_the_page_is_read_only_and_answers_only_to_loopback_names():
    with started() as job:
        assert urlsplit(job.ssc.uiWebUrl).hostname == "127.0.0.1"
        for path in ("/", "/app.js", "/api/job", "/api/batches/1", "/metrics", "/health"):
            for host in ("localhost:9", "127.0.0.1", "[::1]:4040"):
                assert job.get(path, host=host).status == 200
            for host in ("job.test", "localhost.job.test:4040", "192.0.2.1", "", "[::1"):
                assert job.get(path, host=host).status == 403
            for method in ("POST", "PUT", "DELETE"):
                assert job.get(path, method=method).status == 405
        assert job.get("/../apps.py").status == 404
        assert "default-src 'self'" in job.get("/").getheader("Content-Security-Policy")


def test_names_stay_labels():
    with started(name=NAME) as job:
        metrics = job.metrics()
    assert metrics["info", NAME] == metrics["status", "healthy"] == 1
    assert metrics["input_bytes_total", NAME] == 0
    assert metrics["batch_duration_seconds_bucket", "+Inf"] == 1
    assert "forged" not in metrics


def test_a_taken_port_moves_the_page_and_the_address_is_printed(taken_port, capsys):
    with started(settings={"dstreams.ui.port": taken_port}) as job:
        assert urlsplit(job.ssc.uiWebUrl).port != taken_port
        assert job.get("/health").status == 200
    assert capsys.readouterr().err == f"Dashboard: {job.ssc.uiWebUrl}\n"


def test_the_port_for_scrapers_serves_metrics_alone(capsys):
    settings = {
        "dstreams.ui": "false",
        "dstreams.metrics.port": 0,
        "dstreams.metrics.host": "127.0.0.2",
        "dstreams.metrics.allowedHosts": "Job.test",
    }
    with started(settings=settings) as job:
        url = capsys.readouterr().err.removeprefix("Metrics: ").removesuffix("/metrics\n")
        assert (job.ssc.uiWebUrl, urlsplit(url).hostname) == (None, "127.0.0.2")
        for host, status in {"job.test:1": 200, "192.0.2.1": 200, "other.test": 403}.items():
            assert fetch(f"{url}/metrics", host=host).status == status
        assert json.loads(fetch(f"{url}/health").text) == {"status": "healthy"}
        assert {fetch(url + path).status for path in ("/", "/api/job")} == {404}


def start_with(settings):
    with Watched(settings=settings) as job:
        job.watch(job.queue([]))
        job.ssc.start()


def test_bad_settings_are_refused(taken_port):
    for key, value, complaint in [
        ("dstreams.ui.port", "70000", "port up to 65535"),
        ("dstreams.ui", "yes", "true or false"),
        ("dstreams.metrics.host", "127.0.0.1", "needs a port"),
        ("dstreams.metrics.port", taken_port, "in use.*Change dstreams.metrics.port"),
    ]:
        with pytest.raises((ValueError, OSError), match=complaint):
            start_with({key: value})


def is_free(url):
    try:
        socket.create_server(("127.0.0.1", urlsplit(url).port)).close()
    except OSError:
        return False
    return True


def test_a_failed_job_stays_on_view_until_the_next_one():
    def connect(rdd):
        raise ConnectionError("No answer from postgresql://me:hunter2@db/shop")

    with Watched() as failed:
        failed.queue([[1]]).foreachRDD(connect)
        with pytest.raises(ConnectionError):
            failed.run(1)
    assert failed.get("/health").status == 503
    assert failed.metrics()["status", "failed"] == 1
    view = failed.view()
    assert [batch["has_failed"] for batch in view["batches"]] == [True]
    assert "postgresql://***@db/shop" in view["fault"]["report"]
    assert "in connect" in view["fault"]["report"]
    assert "hunter2" not in json.dumps(view)
    with started(settings={"dstreams.ui.port": urlsplit(failed.ssc.uiWebUrl).port}) as job:
        assert job.ssc.uiWebUrl == failed.ssc.uiWebUrl
        assert job.diagnosis()["status"] == "healthy"
    assert is_free(job.ssc.uiWebUrl)


def test_a_job_that_cannot_start_shows_why(tmp_path):
    with Watched() as job:
        job.ssc.checkpoint(tmp_path)
        job.watch(job.queue([[1]]).window(2))
        job.run(1)
    with Watched() as job:
        job.ssc.checkpoint(tmp_path, resume=True)
        job.watch(job.queue([[1]]))
        with pytest.raises(CheckpointError):
            job.ssc.start()
    assert "CheckpointError" in job.diagnosis()["reason"]


JOB = """
    import sys
    from dstreams import SparkContext, StreamingContext

    ssc = StreamingContext(SparkContext("inline"), 1)
    ssc.queueStream([[1]]).foreachRDD(lambda rdd: print(ssc.uiWebUrl))
    ssc.drain()
    heavy = {"starlette", "uvicorn", "prometheus_client", "rich", "dstreams.monitoring.history"}
    print(sorted(heavy & set(sys.modules)))
"""


def test_it_is_off_and_not_even_imported_unless_asked_for(tmp_path):
    assert printed_by(tmp_path, JOB) == ["None", "[]"]
    result = run_script(tmp_path, JOB, "--ui")
    assert result.stderr == f"Dashboard: {result.stdout.splitlines()[0]}\n"


def test_health_tells_of_a_long_task(tmp_path):
    gate = tmp_path / "gate"
    with (
        Watched(settings={"dstreams.task.warnAfter": "100ms"}) as job,
        ThreadPoolExecutor() as pool,
    ):
        job.watch(job.generate(lambda n: [n]).map(lambda _: wait_until(gate.exists)))
        job.ssc.start()
        batch = pool.submit(job.clock.advance, 1)
        try:
            wait_until(lambda: "stalled" in job.get("/health").text)
            assert (job.get("/health").status, job.metrics()["status", "stalled"]) == (200, 1)
        finally:
            gate.touch()
        batch.result()
        assert "healthy" in job.get("/health").text
