"""Restores old checkpoints, removes files, freezes workers and steps the clock, besides killing.

After each fault the job must go on, or stop with an error of its own that names the cause. Then the
right files are put back, and it must go on. Every few faults it is drained, and its output compared
with the model. One such round in three runs on the real clock, which is the one that is stepped.
"""

import contextlib
import multiprocessing
import os
import random
import shutil
import signal
import time
import types
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing.sharedctypes import RawValue

import psutil
from restart import chaos_job, chaos_model
from restart.chaos_driver import (
    DOWNTIMES,
    PHASES,
    REFUSED,
    Driver,
    Progress,
)

FAULTS_PER_ROUND = 12
# What can be removed, and the steps before which it exists.
FILES = {
    "data": ("checkpoint/run-*/*.*", ["plan", "compute", "manifest", "publish", "release"]),
    "manifest": ("checkpoint/run-*/manifest", ["plan", "compute", "manifest", "publish"]),
    "plan": ("checkpoint/run-*/plan", ["plan", "compute", "manifest", "publish"]),
    "lock": ("checkpoint/lock", ["plan", "compute", "manifest", "publish"]),
    "staged output": ("*/.staging-*/[0-9]*-*", ["manifest", "publish"]),
}
STEPS_OF_THE_CLOCK = [2, 10, 3600, 86_400]


def real_interval():
    """In milliseconds. It is longer on a busy machine, or the job would never reach the present."""
    return min(500, 100 * max(1, round(os.getloadavg()[0] / os.cpu_count())))


class Round:
    """One job, from its first launch to its drain. Each fault's method says if it was refused."""

    def __init__(self, folder, dice, has_real_clock):
        for name in ("in", "scratch", "backups"):
            (folder / name).mkdir(parents=True)
        self._folder, self._dice = folder, dice
        self._checkpoint = folder / "checkpoint"
        self._progress = RawValue(Progress)
        self._progress.real_interval = real_interval() if has_real_clock else 0
        self._progress.second = 0 if has_real_clock else 1_000_000
        self._interval = self._progress.real_interval or 1000
        define = partial(chaos_job.define, interval=self._interval, order=dice.sample(range(3), 3))
        self._job = types.SimpleNamespace(define=define, feed=chaos_job.feed)
        self._life = 0
        self._driver = None
        # Each is a copy of the checkpoint, and how often foreachRDD had been called by then.
        self._backups = []
        self._forgotten = []

    def faults(self):
        """Pairs of a name and a method. Those that should be more frequent are repeated."""
        faults = [("kill the driver", self._kill_the_driver), ("kill a worker", self._kill_worker)]
        faults += [("freeze a worker", self._freeze_a_worker)]
        faults += [("restore a backup", self._restore)] * 3
        for kind in ["data", *FILES]:
            faults.append((f"remove {kind}, live", partial(self._remove, kind, is_live=True)))
            faults.append((f"remove {kind}, down", partial(self._remove, kind, is_live=False)))
        if self._progress.real_interval:
            faults += [("step the clock forward", partial(self._step_the_clock, 1))] * 6
            faults += [("step the clock back", partial(self._step_the_clock, -1))] * 6
        return faults

    def __enter__(self):
        chaos_job.append(self._folder / "in" / "0.log", "first\n")
        self._start()
        return self

    def __exit__(self, *exception):
        self._driver.end()

    def prepare(self):
        """Before a fault: the job has got over the last, and may have a new backup."""
        self._driver.wait_until(lambda: self._progress.batches)
        if not self._backups or self._dice.random() < 0.3:
            self._back_up()

    def check(self):
        self._kill()
        self._start(is_last=True)
        self._driver.finish()
        is_timed = not self._progress.real_interval
        return chaos_model.check(self._folder, self._interval, is_timed, self._forgotten)

    def _kill_the_driver(self):
        self._pause()
        self._kill()
        self._start()
        self._go_on()

    def _kill_worker(self):
        self._pause()
        assert self._driver.kill_a_worker(self._dice.random()), "The job has no worker"
        self._go_on()

    def _freeze_a_worker(self):
        self._pause()
        worker = self._driver.worker(self._dice.random())
        worker.suspend()
        try:
            self._go_on()
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.resume()

    def _step_the_clock(self, direction):
        self._pause()
        self._progress.second += direction * self._dice.choice(STEPS_OF_THE_CLOCK)
        present = (time.time() + self._progress.second) * 1000 // self._interval
        self._go_on()
        if direction > 0:
            self._driver.wait_until(lambda: self._calls()[-1][0] >= present)

    def _restore(self):
        if self._dice.random() < 0.4:  # One so new that the sinks may have had nothing since.
            self._back_up()
            backup, calls = self._backups[-1]
        else:
            backup, calls = self._dice.choice(self._backups)
        self._pause()
        self._kill()
        latest = self._checkpoint.rename(self._folder / f"checkpoint-{self._life}")
        shutil.copytree(backup, self._checkpoint)
        self._start()
        is_refused = self._is_refused("HistoryError")
        self._forgotten += self._calls()[calls:]
        if is_refused:
            shutil.rmtree(self._checkpoint)
            latest.rename(self._checkpoint)
            self._start()
            self._go_on()
        return is_refused

    def _remove(self, kind, is_live):
        pattern, steps = FILES[kind]
        self._hold(self._dice.choice(steps))
        path, removed = self._dice.choice(sorted(self._folder.glob(pattern))), self._folder / "bin"
        if not is_live:
            self._kill()
        # The job may just have deleted it.
        with contextlib.suppress(FileNotFoundError):
            os.rename(path, removed)
        is_refused = is_live and self._is_refused(path.name, "is missing")
        # A job may not miss a file until its restart.
        if not is_refused:
            if is_live:
                self._kill()
            self._start()
            is_refused = self._is_refused(path.name, "is missing")
        if is_refused:
            assert not path.exists(), f"{path} was made anew"
            path.parent.mkdir(exist_ok=True)
            removed.rename(path)
            self._start()
            self._go_on()
        removed.unlink(missing_ok=True)
        return is_refused

    def _back_up(self):
        self._hold(self._dice.choice(["plan", "compute", "manifest", "publish", "release"]))
        copy = self._folder / "backups" / str(len(self._backups))
        # The driver may still be deleting files that no longer count.
        with contextlib.suppress(shutil.Error):
            shutil.copytree(self._checkpoint, copy)
        # The last call may be that of a batch which the copy has not committed.
        self._backups.append((copy, len(self._calls()) - 1))
        self._release()

    def _calls(self):
        return chaos_model.calls_in(self._folder)

    def _start(self, is_last=False):
        progress, dice = self._progress, self._dice
        self._life += 1
        progress.phase = progress.batches = progress.trap = progress.is_trapped = 0
        progress.second += dice.choice(DOWNTIMES)
        chaos_job.feed(self._folder, self._life, "down", dice)
        workers, own_dice = dice.choice([1, 2, 2, 3]), random.Random(dice.random())
        self._driver = Driver(
            self._job, self._folder, self._life, workers, own_dice, progress, is_last
        )

    def _kill(self):
        status = self._driver.end()
        assert status == -signal.SIGKILL, f"The driver ended by itself. {self._driver.error}"

    def _pause(self):
        """Until a step is about to begin, or for a random part of a batch."""
        step, seconds = self._dice.choice(PHASES[3:]), self._dice.uniform(0, 0.04)
        if self._dice.random() < 0.5:
            self._hold(step)
        else:
            time.sleep(seconds)

    def _hold(self, step):
        self._progress.trap = PHASES.index(step)
        self._driver.wait_until(lambda: self._progress.is_trapped)

    def _release(self):
        self._progress.trap = 0
        self._driver.wait_until(lambda: not self._progress.is_trapped or self._driver.has_ended())

    def _has_run(self):
        """Let it run a whole batch, and say whether it lived that long."""
        progress, driver = self._progress, self._driver
        later = progress.batches + (2 if progress.batches else 1)
        self._release()
        driver.wait_until(lambda: progress.batches >= later or driver.has_ended())
        return not driver.has_ended()

    def _go_on(self):
        assert self._has_run(), f"The job did not go on. {self._driver.error}"

    def _is_refused(self, *causes):
        if self._has_run():
            return False
        error = self._driver.error
        assert self._driver.end() == REFUSED, f"The job crashed. {error}"
        assert any(cause in error for cause in causes), f"It should say one of {causes}. {error}"
        return True


def run(folder, count, seed):
    """Return how much was compared."""
    outcomes, compared = Counter(), Counter()
    # Two rounds at a time, since each spends much of its time waiting.
    pool = ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
    try:
        rounds = [
            pool.submit(run_round, folder, seed, number, min(FAULTS_PER_ROUND, count - done))
            for number, done in enumerate(range(0, count, FAULTS_PER_ROUND))
        ]
        for own_outcomes, own_compared in (one.result() for one in rounds):
            outcomes.update(own_outcomes)
            compared.update(own_compared)
    finally:
        pool.shutdown(cancel_futures=True)
        report(outcomes)
    return compared


def run_round(folder, seed, number, count):
    """Return each fault with whether it was refused, and how much was compared."""
    folder, dice = folder / f"round-{number}", random.Random(f"{seed} {number}")
    names, outcomes = [], []
    try:
        with Round(folder, dice, has_real_clock=number % 3 == 1) as one:
            for name, fault in dice.sample(one.faults(), count):
                one.prepare()
                names.append(name)
                outcomes.append((name, bool(fault())))
            compared = one.check()
    except AssertionError as error:
        raise AssertionError(f"{error}\nIn round {number}, after: {'; '.join(names)}") from error
    shutil.rmtree(folder, ignore_errors=True)
    return outcomes, compared


def report(outcomes):
    print(f"{'Faults':<30}{'went on':>8}{'refused':>9}")
    for name in sorted({name for name, _ in outcomes}):
        print(f"{name:<30}{outcomes[name, False]:>8}{outcomes[name, True]:>9}")
    print(f"{outcomes.total()} faults.")
