from support.streams import Job


def test_a_queue_gives_one_batch_at_a_time_and_then_its_default(inline):
    with Job(inline) as job:
        seen = job.watch(job.ssc.queueStream([[1], inline.parallelize([2, 3])], default=[0]))
        job.run(4)
    assert seen == {1: [1], 2: [2, 3], 3: [0], 4: [0]}


def test_a_queue_may_give_everything_at_once(inline):
    with Job(inline) as job:
        seen = job.watch(job.ssc.queueStream([[1], [2]], oneAtATime=False))
        job.run(2)
    assert seen == {1: [1, 2], 2: []}


def test_a_queue_is_copied_and_a_default_does_not_keep_a_drain_going(inline):
    batches, seen = [[1]], []
    with Job(inline) as job:
        job.ssc.queueStream(batches, default=[0]).foreachRDD(lambda rdd: seen.extend(rdd.collect()))
        batches.append([2])
        job.ssc.drain()
    assert seen == [1]
