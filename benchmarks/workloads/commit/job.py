import time
from collections import Counter
from statistics import median

from support.s3 import serving

from benchmarks.jobs.protocol import MASTER, Settings, checkpoint_folder, report
from benchmarks.workloads.big_state.job import add_one_value
from dstreams import ManualClock, SparkContext, StateSpec, StreamingContext

settings, clock, digest, seconds = Settings.from_command_line(), ManualClock(), [], []
with serving() as s3, SparkContext(MASTER) as sc:
    s3.use_new_bucket()
    ssc = StreamingContext(sc, 1, clock=clock)
    ssc.checkpoint(s3.url if settings.store == "s3" else checkpoint_folder())
    pairs = sc.parallelize([(f"key {number}", 1) for number in range(settings.keys)])
    totals = ssc.queueStream([pairs] * settings.batches).mapWithState(
        StateSpec.function(add_one_value)
    )

    def add_up_if_last(rdd):
        if len(seconds) + 1 == settings.batches:
            digest.append(rdd.values().sum())

    totals.foreachRDD(add_up_if_last)
    ssc.start()
    for _ in range(settings.batches):
        s3.requests.clear()
        start = time.perf_counter()
        clock.advance(1)
        seconds.append(time.perf_counter() - start)
    requests = Counter(verb for verb, _ in s3.requests)
    ssc.stop()
report(seconds=median(seconds[settings.warm_up_batches :]), digest=digest, last_requests=requests)
