"""Tests of kafka_alerts.py. They need no broker."""

import kafka_alerts


def test_only_the_silent_sensor_raises_an_alert(stream_job):
    job = stream_job(kafka_alerts.setup)
    job.feed([("attic", {"celsius": 30})])
    job.run([("cellar", {"celsius": 12})] for _ in range(20))
    assert job.output("alerts") == [("attic", '{"alert": "silent", "last": 30}')]
    assert job.state("sensors") == {"cellar": 12}
