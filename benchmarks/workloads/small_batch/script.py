from operator import add
from pathlib import Path

from benchmarks.jobs.protocol import WORKERS, Settings
from benchmarks.jobs.scripts import context, measure, running_sum

settings, ssc = Settings.from_command_line(), context()
lines = Path(settings.input).read_text().splitlines()
batches = ([(key, 1) for key in line.split()] for line in lines)
pairs = ssc.queueStream([ssc.sparkContext.parallelize(batch, WORKERS) for batch in batches])
totals = pairs.reduceByKey(add).updateStateByKey(running_sum)
measure(ssc, totals, totals, settings)
