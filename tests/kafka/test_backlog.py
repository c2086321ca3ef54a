"""What a Kafka stream tells the metrics."""

from dashboard.watched import Watched


def test_the_records_that_a_batch_leaves_are_its_backlog(kafka, topic):
    kafka.send(topic, list("abcde"))
    with Watched(settings={"spark.streaming.receiver.maxRate": 3}) as job:
        job.watch(job.ssc.kafkaStream(kafka.address, topic, name="feed"), list)
        job.run(3)
        batches, metrics = job.view()["batches"], job.metrics()
    assert [(b["records"], b["backlog_records"]) for b in batches] == [(3, 2), (2, 0), (None, 0)]
    assert metrics["input_records_total", "feed"] == 5
