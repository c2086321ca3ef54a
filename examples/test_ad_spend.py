"""Tests of ad_spend.py."""

import ad_spend


def view(id, ts, price):
    return {"id": id, "ts": ts, "ad": "a", "type": "view", "price": price}


def test_a_minute_closes_once_and_leaves_out_repeats_and_stragglers(stream_job):
    job = stream_job(lambda: ad_spend.main("events"))
    job.feed([view(1, 10, 3), view(1, 10, 3), view(2, 50, 4)]).step()
    assert job.output("spend") == []

    job.feed([view(3, 95, 5)]).step()
    job.feed([view(4, 20, 100)]).step()
    assert job.output("late") == [view(4, 20, 100)]

    job.drain(final=True)
    assert [(row["window_start"], row["spend"]) for row in job.output("spend")] == [(0, 7), (60, 5)]
