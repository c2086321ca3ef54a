import polars as pl

from benchmarks.jobs.frames import VIEW_SCHEMA, campaigns_of, count_by
from benchmarks.jobs.protocol import Settings
from benchmarks.jobs.scripts import context

settings, ssc = Settings.from_command_line(), context()
campaigns = campaigns_of(settings)


def views(events):
    joined = events.filter(pl.col("event_type") == "view").join(campaigns.lazy(), on="ad_id")
    return joined.select("campaign", bucket=pl.col("event_time") // 10_000)


format = settings.files[0].suffix[1:]
events = ssc.frameStream(
    settings.input, format, VIEW_SCHEMA, maxFilesPerBatch=settings.files_per_batch
)
count_by(ssc, events.mapFrames(views), ["campaign", "bucket"], settings)
