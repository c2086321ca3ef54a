import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

from benchmarks.jobs.protocol import Settings, checkpoint_folder, report
from benchmarks.jobs.scripts import context
from dstreams import StateSpec, StoredState


@dataclass
class Visit:
    hits: int
    page: str


def keep(key, value, state):
    state.update(value)


def command(verb, argument):
    """Seconds from launch to exit."""
    start = time.perf_counter()
    launch = [
        sys.executable,
        "-m",
        "dstreams",
        "state",
        verb,
        checkpoint_folder(),
        "kept",
        argument,
    ]
    subprocess.run(launch, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def look_ups():
    times = []
    with StoredState(checkpoint_folder(), "kept") as state:
        for number in range(1001):
            start = time.perf_counter()
            assert state.get(f"user-{number}") is not None
            times.append(time.perf_counter() - start)
    return {"first look-up": times[0], "later look-ups": statistics.median(times[1:])}


settings, ssc = Settings.from_command_line(), context()
pairs = ssc.queueStream([ssc.sparkContext.range(settings.keys).map(lambda n: (f"user-{n}", n))])
if settings.values == "dataclasses":
    pairs = pairs.mapValues(lambda n: Visit(n, "/docs"))
pairs.mapWithState(StateSpec.function(keep), name="kept").foreachRDD(lambda _: None)
ssc.drain(stopSparkContext=True)
commands = [figure for figure in settings.figures if "look-up" not in figure]
report(**{line: command(*line.split()) for line in commands}, **look_ups())
