import polars as pl

from benchmarks.jobs.frames import count_by
from benchmarks.jobs.protocol import Settings
from benchmarks.jobs.scripts import context

settings, ssc = Settings.from_command_line(), context()
lines = ssc.frameStream(settings.input, format="text", maxFilesPerBatch=settings.files_per_batch)
words = lines.mapFrames(lambda f: f.select(word=pl.col("value").str.split(" ").explode()))
count_by(ssc, words, ["word"], settings)
