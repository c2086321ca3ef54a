"""Sums amounts by user, with default settings."""

from operator import add

from benchmarks.jobs.protocol import Settings, combine, digest_of, report
from benchmarks.jobs.scripts import context, running_sum


def user_and_amount(line):
    user, _, amount = line.split(",")
    return user, int(amount)


def stop_when_done(rdd):
    if rdd.values().sum() >= settings.grand_total:
        report(digest=combine(rdd.mapPartitions(lambda rows: [digest_of(rows)]).collect()))
        ssc.stop()


settings, ssc = Settings.from_command_line(), context()
amounts = ssc.textFileStream(settings.input, newFilesOnly=False).map(user_and_amount)
amounts.reduceByKey(add).updateStateByKey(running_sum).foreachRDD(stop_when_done)
ssc.start()
ssc.awaitTermination()
