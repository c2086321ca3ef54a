"""The scheduler alone, fed events in random orders.

A partition's value here is the set of map attempts that it derives from, so a result that mixes
two attempts at one map task shows.
"""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dstreams.engine.lineage import Node, Outputs, Recipe, Stage
from dstreams.engine.operators import FillCache, ReadBlocks, ReadFilled
from dstreams.engine.placement import StatePlacement
from dstreams.engine.scheduler import Accumulate, Finish, Job, Kill, Scheduler, StartTask
from dstreams.engine.task import Written
from dstreams.errors import JobError
from dstreams.sites import Site

SITE = Site("step", "job.py", 1)


class Step(Recipe):
    def __init__(self, count, parents=(), stages=(), is_pinned=False):
        self._count, self.parents, self.stages, self._is_pinned = count, parents, stages, is_pinned

    def count(self):
        return self._count

    def home(self, index):
        return index if self._is_pinned else None

    def operator(self, index):
        return ReadBlocks([b for s in self.stages for i in s.indexes for b in s.values[i]])


@st.composite
def lineages(draw, is_chain=False):
    nodes = [Node(Step(draw(st.integers(1, 3))), SITE)]
    for _ in range(draw(st.integers(1, 5))):
        parents = draw(st.lists(st.sampled_from(nodes), min_size=1, max_size=2, unique=True))
        parents = nodes[-1:] if is_chain else parents
        if draw(st.booleans()):
            stages = [Stage(parent, None, is_repeatable=True) for parent in parents]
            recipe = Step(draw(st.integers(1, 3)), stages=stages, is_pinned=draw(st.booleans()))
        else:
            recipe = Step(min(parent.count for parent in parents), parents)
        nodes.append(Node(recipe, SITE))
        if draw(st.booleans()):
            nodes[-1].cache = Outputs(nodes[-1].count)
    return nodes


class Cluster:
    """Does what the scheduler commands, and checks each command."""

    def __init__(self, folder, workers, max_attempts=1000):
        self.scheduler = Scheduler(workers, max_attempts)
        self.running, self.outcomes, self.files = {}, {}, {}
        self.killed, self.lost = set(), set()
        self.launched, self.accumulated = [], []
        self.workers = list(range(workers))
        self._numbers = itertools.count(workers)
        self._is_racing = False
        self._paths = (str(folder / str(n)) for n in itertools.count())

    def obey(self, commands):
        for command in commands:
            match command:
                case StartTask(worker, stage, index):
                    assert worker in self.workers
                    assert worker not in self.running
                    live = [t for w, t in self.running.items() if w not in self.killed]
                    assert self._is_racing or (stage, index) not in [
                        (t.stage, t.index) for t in live
                    ]
                    assert index not in stage.values
                    self.running[worker] = command
                    self.launched.append((stage, index))
                case Kill(worker):
                    assert worker in self.running
                    self.killed.add(worker)
                case Accumulate(updates):
                    assert updates not in self.accumulated
                    self.accumulated.append(updates)
                case Finish(job, error):
                    assert job not in self.outcomes
                    assert error or all(stage.is_complete for stage in job.stages)
                    self.outcomes[job] = error

    def submit(self, node):
        job = Job([Stage(node, None)])
        self.obey(self.scheduler.submit(job))
        return job

    def kill(self, worker):
        self.running.pop(worker, None)
        self.killed.discard(worker)
        self.obey(self.scheduler.worker_lost(worker, "killed"))

    def join(self):
        self.workers.append(worker := next(self._numbers))
        self.obey(self.scheduler.worker_joined(worker, f"node {worker}"))

    def leave(self, worker):
        self.running.pop(worker, None)
        self.workers.remove(worker)
        self.obey(self.scheduler.worker_left(worker, "gone"))

    def straggle(self, worker):
        self._is_racing = True
        self.obey(self.scheduler.task_late(worker))
        self._is_racing = False

    def fail(self, worker, error):
        del self.running[worker]
        self.killed.discard(worker)
        self.obey(self.scheduler.task_failed(worker, error))

    def finish(self, worker):
        if worker in self.killed:
            self.kill(worker)
            return
        task = self.running.pop(worker)
        stack, cached = [], {}
        for instruction in task.program.instructions:
            code, index = instruction.code, instruction.partition
            origins = set().union(*(stack.pop() for _ in range(instruction.inputs)))
            if isinstance(code, FillCache):
                cached[code.cache_id, index] = self._write(origins)
            elif isinstance(code, ReadFilled):
                origins = self.files[cached[code.cache_id, index].files[0]]
            elif missing := self.lost.intersection(code.blocks):
                self.obey(self.scheduler.blocks_missing(worker, missing))
                return
            else:
                origins.update(*map(self.files.get, code.blocks))
            stack.append(origins)
        slot = task.stage.id, task.index
        written = self._write({*stack.pop(), (slot, len(self.files))})
        self.obey(self.scheduler.task_done(worker, written, cached, repr(slot).encode()))

    def step(self, random, fault_rate=0):
        worker = random.choice(sorted(self.running))
        if random.random() >= fault_rate:
            self.finish(worker)
        elif self.files and random.random() < 0.7:
            self.lost.add(random.choice(list(self.files)))
        else:
            self.kill(random.choice(self.workers))

    def settle(self, random, faulty_steps=0):
        for number in range(5000):
            if not self.running:
                return
            self.step(random, 0.35 if number < faulty_steps else 0)
        raise AssertionError("The scheduler keeps launching tasks")

    def mixes_attempts(self, job):
        origins = set().union(*(self.files[path] for (path,) in job.stages[0].values.values()))
        return len(origins) > len(dict(origins))

    def _write(self, origins):
        path = next(self._paths)
        self.files[path] = origins
        return Written([path], (path,))


randoms = st.randoms(use_true_random=True)
sizes = st.integers(1, 4)


@settings(max_examples=150)
@given(lineages(), sizes, randoms)
def test_without_faults_no_task_runs_twice(tmp_path, nodes, workers, random):
    cluster = Cluster(tmp_path, workers)
    jobs = [cluster.submit(node) for node in random.choices(nodes, k=3)]
    cluster.settle(random)
    assert cluster.outcomes == dict.fromkeys(jobs)
    assert len(cluster.launched) == len(set(cluster.launched))


@settings(max_examples=100)
@given(lineages(), sizes, randoms)
def test_each_killed_task_costs_one_launch(tmp_path, nodes, workers, random):
    cluster = Cluster(tmp_path, workers)
    job = cluster.submit(nodes[-1])
    kills = 0
    while cluster.running:
        if random.random() < 0.3:
            kills += 1
            cluster.kill(random.choice(sorted(cluster.running)))
        else:
            cluster.step(random)
    assert cluster.outcomes == {job: None}
    assert len(cluster.launched) == len(set(cluster.launched)) + kills


@settings(max_examples=250)
@given(lineages(), sizes, randoms)
def test_jobs_finish_after_any_faults(tmp_path, nodes, workers, random):
    cluster = Cluster(tmp_path, workers)
    jobs = []
    for node in random.choices(nodes, k=4):
        jobs.append(cluster.submit(node))
        for _ in range(random.randrange(15)):
            if cluster.running:
                cluster.step(random, 0.35)
    cluster.settle(random, faulty_steps=30)
    assert cluster.outcomes == dict.fromkeys(jobs)


@settings(max_examples=250)
@given(lineages(is_chain=True), sizes, randoms)
def test_a_result_never_mixes_two_attempts_at_a_task(tmp_path, nodes, workers, random):
    cluster = Cluster(tmp_path, workers)
    for node in [*random.choices(nodes, k=2), nodes[-1]]:
        job = cluster.submit(node)
        cluster.settle(random, faulty_steps=30)
        assert cluster.outcomes[job] is None
        assert not cluster.mixes_attempts(job)


@settings(max_examples=250)
@given(lineages(), sizes, randoms)
def test_every_job_ends_once_amid_errors_and_cancellations(tmp_path, nodes, workers, random):
    cluster = Cluster(tmp_path, workers, max_attempts=2)
    jobs = []
    for _ in range(40):
        draw = random.random()
        if draw < 0.15 or not cluster.running:
            jobs.append(cluster.submit(random.choice(nodes)))
        elif draw < 0.22:
            cluster.obey(cluster.scheduler.cancel(random.choice(jobs), JobError("cancelled")))
        elif draw < 0.29:
            cluster.fail(random.choice(sorted(cluster.running)), ValueError())
        else:
            cluster.step(random, 0.3)
    cluster.settle(random)
    assert set(cluster.outcomes) == set(jobs)


@settings(max_examples=250)
@given(lineages(), sizes, randoms)
def test_the_branches_of_a_job_never_mix_two_attempts(tmp_path, nodes, workers, random):
    cluster = Cluster(tmp_path, workers)
    job = cluster.submit(nodes[-1])
    cluster.settle(random, faulty_steps=40)
    assert cluster.outcomes[job] is None
    assert not cluster.mixes_attempts(job)


def test_a_task_that_keeps_losing_its_own_spills_fails(tmp_path):
    cluster = Cluster(tmp_path, 1, max_attempts=4)
    job = cluster.submit(Node(Step(1), SITE))
    for attempt in range(20):
        if cluster.running.pop(0, None):
            cluster.obey(cluster.scheduler.blocks_missing(0, {f"spill-{attempt}"}))
    assert isinstance(cluster.outcomes.get(job), JobError)


def test_an_error_spares_the_jobs_that_do_not_need_the_stage(tmp_path):
    cluster = Cluster(tmp_path, 2)
    shared = Stage(Node(Step(1), SITE), None)
    doomed = [cluster.submit(Node(Step(1, stages=[shared]), SITE)) for _ in range(2)]
    spared = cluster.submit(Node(Step(1), SITE))
    error = ValueError()
    cluster.fail(0, error)
    cluster.finish(1)
    assert cluster.outcomes == {**dict.fromkeys(doomed, error), spared: None}


def test_a_pinned_partition_waits_for_its_own_worker(tmp_path):
    cluster = Cluster(tmp_path, 2)
    cluster.submit(Node(Step(4, is_pinned=True), SITE))
    cluster.finish(1)
    cluster.finish(1)
    assert {worker: task.index for worker, task in cluster.running.items()} == {0: 0}
    cluster.finish(0)
    assert {worker: task.index for worker, task in cluster.running.items()} == {0: 2}


@settings(max_examples=200)
@given(lineages(), sizes, randoms)
def test_a_job_stays_exact_while_workers_come_go_and_straggle(tmp_path, nodes, workers, random):
    cluster = Cluster(tmp_path, workers)
    job = cluster.submit(nodes[-1])
    for _ in range(60):
        draw = random.random()
        if draw < 0.15 or not cluster.workers:
            cluster.join()
        elif draw < 0.25:
            cluster.leave(random.choice(cluster.workers))
        elif draw < 0.3:
            cluster.obey(cluster.scheduler.rebalance())
        elif cluster.running and draw < 0.55:
            cluster.straggle(random.choice(sorted(cluster.running)))
        elif cluster.running:
            if random.random() < 0.5:  # The kill comes too late.
                cluster.killed, spared = set(), cluster.killed
                cluster.step(random, 0.2)
                cluster.killed |= spared & cluster.running.keys()
            else:
                cluster.step(random, 0.2)
    cluster.join()
    cluster.settle(random)
    assert cluster.outcomes == {job: None}
    assert not cluster.mixes_attempts(job)


@pytest.mark.parametrize("kind", ["pure", "result", "effects", "pinned", "cached", "one node"])
def test_only_a_task_without_effects_is_raced(tmp_path, kind):
    cluster = Cluster(tmp_path, 2)
    node = Node(Step(1, is_pinned=kind == "pinned"), SITE)
    node.recipe.may_have_effects = kind == "effects"
    node.cache = Outputs(1) if kind == "cached" else None
    cluster.obey(cluster.scheduler.submit(Job([Stage(node, None, is_repeatable=kind != "result")])))
    if kind != "one node":
        cluster.join()
    cluster.straggle(0)
    assert list(cluster.running) == ([0, 2] if kind == "pure" else [0])


@pytest.mark.parametrize("ending", ["error", "crash"])
def test_a_straggler_is_copied_only_once(tmp_path, ending):
    cluster = Cluster(tmp_path, 1)
    job = Job([Stage(Node(Step(1), SITE), None, is_repeatable=True)])
    cluster.obey(cluster.scheduler.submit(job))
    cluster.join()
    cluster.straggle(0)
    if ending == "error":
        cluster.fail(1, ValueError())
    else:
        cluster.kill(1)
    cluster.straggle(0)
    assert list(cluster.running) == [0]
    cluster.finish(0)
    assert cluster.outcomes == {job: None}


def test_a_task_whose_workers_keep_leaving_fails(tmp_path):
    cluster = Cluster(tmp_path, 30, max_attempts=4)
    job = cluster.submit(Node(Step(1), SITE))
    while cluster.running:
        cluster.leave(*cluster.running)
    assert "lost its worker 20 times" in str(cluster.outcomes[job])


def test_state_moves_only_from_a_lost_worker_or_to_a_new_one():
    homes = StatePlacement()
    for worker in range(4):
        homes.add(worker)
    before = [homes.of(index) for index in range(12)]
    homes.remove(1)
    after = [homes.of(index) for index in range(12)]
    assert [new for old, new in zip(before, after, strict=True) if old != new] == [0, 2, 3]
    homes.add(4)
    assert [homes.of(index) for index in range(12)] == after
    moves = homes.rebalance()
    assert [(old, homes.of(index)) for old, index in moves] == [(0, 4), (2, 4), (3, 4)]
    assert homes.rebalance() == []
