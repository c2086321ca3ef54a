from benchmarks.jobs.protocol import Settings, Stopwatch, combine
from benchmarks.jobs.scripts import context
from benchmarks.workloads.visits.visits import extend, tally, user_and_time
from dstreams import StateSpec


def track(user, now, state):
    visit = extend(state.getOption(), now)
    state.update(visit)
    return user, visit


settings, stopwatch, digests = Settings.from_command_line(), Stopwatch(), []
stopwatch.start()
ssc = context()
lines = ssc.textFileStream(settings.input, maxFilesPerBatch=4)
visits = lines.map(user_and_time).mapWithState(StateSpec.function(track))
tallies = visits.mapPartitions(lambda outputs: [tally(outputs)])
tallies.foreachRDD(lambda rdd: digests.extend(rdd.collect()))
ssc.drain(stopSparkContext=True)
stopwatch.stop()
stopwatch.report(combine(digests))
