"""The rules that both executors share, with workers that only pretend."""

from evolab.study.executors.jobs import Failure, Job
from evolab.study.executors.scheduling import SILENCE, Scheduler

NO_MEMORY = Failure("ran out of memory", out_of_memory=True, spoils_worker=True)
LOST = Failure("was lost", lost=True, spoils_worker=True)


class Pretending(Scheduler):
    """A job's function gets the number of live workers. Only the oldest `places` workers can start."""

    def __init__(self, slots, places=None):
        super().__init__(slots)
        self.places, self.live, self.crowds = places, [], []

    def _new_worker(self, slot):
        self.live.append(PretendingWorker(self))
        return self.live[-1]

    def _wait(self, workers):
        assert not all(worker.is_stranded() for worker in workers), "it would wait for ever"

    def answers(self, function, count):
        return {job.argument: answer for job, answer in self.run(Job(function, number) for number in range(count))}


class PretendingWorker:
    def __init__(self, owner):
        self.owner = owner

    def start(self, job):
        self.job = job

    def receive(self):
        if self.is_stranded():
            return SILENCE
        self.owner.crowds.append(len(self.owner.live))
        return self.job.function(len(self.owner.live), self.job.argument)

    def is_alive(self):
        return True

    def is_stranded(self):
        return self not in self.owner.live[: self.owner.places]

    def end(self):
        self.owner.live.remove(self)


def test_workers_are_halved_until_they_fit_and_no_job_is_lost():
    scheduler = Pretending(8)
    answers = scheduler.answers(lambda crowd, number: NO_MEMORY if crowd > 2 else number, 40)
    assert answers == {number: number for number in range(40)}
    assert scheduler.slots == 2


def test_a_job_that_is_too_large_alone_fails_and_slows_no_other():
    scheduler = Pretending(4)
    answers = scheduler.answers(lambda crowd, number: number or NO_MEMORY, 12)
    assert answers.pop(0).cause == "ran out of memory, even when it ran alone"
    assert (answers, scheduler.slots, scheduler.crowds[-1]) == ({number: number for number in range(1, 12)}, 4, 4)


def test_a_lost_job_is_tried_three_times_and_last_alone():
    crowds = []
    answers = Pretending(3).answers(lambda crowd, number: number or crowds.append(crowd) or LOST, 9)
    assert (answers[0].cause, crowds) == ("was lost, even when it ran alone", [3, 3, 1])


def test_idle_workers_give_way_to_one_that_has_no_place():
    assert Pretending(3, places=1).answers(lambda crowd, number: number, 5) == {number: number for number in range(5)}
