import json
from operator import add

from benchmarks.jobs.protocol import Settings
from benchmarks.jobs.scripts import context, lines_in_batches, measure, running_sum

settings, ssc = Settings.from_command_line(), context()
campaign_of = ssc.sparkContext.broadcast(settings.campaigns())
events = lines_in_batches(ssc, settings).map(json.loads)
views = events.filter(lambda e: e["event_type"] == "view")
pairs = views.map(lambda e: ((campaign_of.value[e["ad_id"]], e["event_time"] // 10_000), 1))
totals = pairs.reduceByKey(add).updateStateByKey(running_sum)
measure(ssc, totals, totals, settings)
