"""Kills the driver and the workers of a job at random moments, then checks its output.

    python tests/restart/chaos.py --kills 1000 --seed 1

The seed fixes the victims, the delays, the worker counts and the downtimes. Where a kill lands
also depends on the machine, so a run that fails keeps its folder.
"""

import argparse
import contextlib
import ctypes
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
import types
from collections import Counter
from multiprocessing.sharedctypes import RawValue
from pathlib import Path

import psutil

from dstreams import ManualClock, SparkConf, SparkContext, StreamingContext

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from restart import chaos_job, chaos_model

from dstreams.testing.steps import STEPS, observe_steps

PHASES = ["starting", "restoring", "between batches", *STEPS]
PATIENCE_SECONDS = 60


class Progress(ctypes.Structure):
    """In memory that the driver shares with its killer."""

    _fields_ = [(name, ctypes.c_int64) for name in ("phase", "batches", "second")]

    def enter(self, phase):
        self.phase = PHASES.index(phase)


def drive(job, folder, life, workers, dice, progress, is_last):
    killer = os.getppid()
    # Or the workers would load this script's classes, and all that they import.
    sys.modules["__main__"] = types.ModuleType("__main__")
    conf = SparkConf().set("spark.local.dir", str(folder / "scratch"))
    with SparkContext(f"local[{workers}]", conf=conf) as sc:
        clock = ManualClock(progress.second)
        ssc = StreamingContext(sc, 1, clock=clock)
        ssc.checkpoint(folder / "checkpoint", resume=True)
        job.define(ssc, folder)
        progress.enter("restoring")
        if is_last:
            ssc.drain()
            return
        ssc.start()
        observe_steps(progress.enter, lambda step: progress.enter("between batches"))
        while os.getppid() == killer:
            progress.enter("between batches")
            job.feed(folder, life, progress.batches, dice)
            progress.second += 1
            clock.advance(1)
            progress.batches += 1


class Driver:
    """A fork of this process, which has imported everything, so that a restart is cheap."""

    def __init__(self, *arguments):
        sys.stdout.flush()
        self._pid = os.fork()
        if not self._pid:
            try:
                drive(*arguments)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        self._status = None

    def has_ended(self):
        if self._status is None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status is not None

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert not self.has_ended() or condition(), "The driver ended by itself"
            assert time.monotonic() < deadline, "The driver hangs"
            time.sleep(0.001)

    def kill_a_worker(self, choice):
        """Return whether there was one."""
        with contextlib.suppress(psutil.NoSuchProcess):
            children = psutil.Process(self._pid).children()
            if alive := [child for child in children if child.status() != psutil.STATUS_ZOMBIE]:
                alive[int(choice * len(alive))].kill()
                return True
        return False

    def end(self):
        """Kill it if it still runs, and return its exit status."""
        if not self.has_ended():
            os.kill(self._pid, signal.SIGKILL)
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status


class Chaos:
    def __init__(self, folder, seed, job=chaos_job):
        """`job` has the functions `define` and `feed`."""
        self._job = job
        self._folder = folder
        self._seed = seed
        self._progress = RawValue(Progress)
        self._progress.second = 1_000_000 + seed
        # Running estimates, so that kills spread over a batch on a machine of any speed.
        self._recovery_seconds = 0.3
        self._batch_seconds = 0.05
        self.landed = Counter()
        for name in ("in", "scratch"):
            (folder / name).mkdir()

    def run(self, kills):
        life = 0
        while self.landed.total() < kills:
            self._live(life, kills - self.landed.total())
            life += 1
        driver = self._start(life, random.Random(self._seed), is_last=True)
        try:
            driver.wait_until(driver.has_ended)
        finally:
            status = driver.end()
        assert status == 0, "The last driver failed"

    def _start(self, life, dice, is_last=False):
        progress = self._progress
        progress.phase = progress.batches = 0
        # A clock may also be set back.
        progress.second += dice.choice([0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 5, -2, 86_400])
        self._job.feed(self._folder, life, "down", dice)
        workers = dice.choice([1, 2, 2, 3])
        return Driver(self._job, self._folder, life, workers, dice, progress, is_last)

    def _live(self, life, most_kills):
        dice, progress = random.Random(f"{self._seed} {life}"), self._progress
        driver = self._start(life, dice)
        try:
            moment = dice.random()
            if moment < 0.08:
                driver.wait_until(lambda: progress.phase)
                time.sleep(dice.uniform(0, 0.02))
            elif moment < 0.2:
                time.sleep(dice.uniform(0, self._recovery_seconds))
            else:
                self._wait_for_recovery(driver, dice)
            # More could use up a task's attempts, which rightly stops the job.
            for _ in range(min(dice.choice([0, 1, 1, 2]), most_kills - 1)):
                where = self._where()
                self.landed["worker", *where] += driver.kill_a_worker(dice.random())
                if dice.random() < 0.6:
                    later = progress.batches + 1
                    driver.wait_until(lambda later=later: progress.batches >= later)
                time.sleep(dice.uniform(0, self._batch_seconds))
            if dice.random() < 0.35:  # The short steps would otherwise hardly ever be hit.
                step = PHASES.index(dice.choice(["plan", "manifest", "publish"]))
                later = progress.batches + 2
                driver.wait_until(lambda: progress.phase == step or progress.batches >= later)
        finally:
            status = driver.end()
        assert status == -signal.SIGKILL, "The driver ended by itself"
        self.landed["driver", *self._where()] += 1

    def _wait_for_recovery(self, driver, dice):
        start = time.monotonic()
        driver.wait_until(lambda: self._progress.batches)
        recovered = time.monotonic()
        self._recovery_seconds += (recovered - start - self._recovery_seconds) / 4
        if dice.random() < 0.2:
            driver.wait_until(lambda: self._progress.batches > 1)
            self._batch_seconds += (time.monotonic() - recovered - self._batch_seconds) / 4
        time.sleep(dice.uniform(0, self._batch_seconds))

    def _where(self):
        return PHASES[self._progress.phase], not self._progress.batches


def report(landed):
    print(f"{'Kills':<16}{'driver':>8}{'worker':>8}{'of these, in recovery':>24}")
    for phase in PHASES:
        driver, worker = (
            landed[victim, phase, True] + landed[victim, phase, False]
            for victim in ("driver", "worker")
        )
        recovering = landed["driver", phase, True] + landed["worker", phase, True]
        print(f"{phase:<16}{driver:>8}{worker:>8}{recovering:>24}")
    in_batches = sum(count for (_, phase, _), count in landed.items() if phase in STEPS)
    print(f"{landed.total()} kills, {in_batches} of them in a running batch.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder, start = Path(tempfile.mkdtemp(prefix="dstreams-chaos-")), time.monotonic()
    chaos = Chaos(folder, options.seed)
    try:
        chaos.run(options.kills)
        compared = chaos_model.check(folder)
    except AssertionError as error:
        sys.exit(f"FAILED: {error}\nThe input, output and checkpoint are in {folder}")
    finally:
        report(chaos.landed)
    shutil.rmtree(folder, ignore_errors=True)
    print(", ".join(f"{count:,} {name}" for name, count in compared.items()) + ".")
    print(f"Nothing lost or doubled (seed {options.seed}, {time.monotonic() - start:.0f} s).")


if __name__ == "__main__":
    main()
