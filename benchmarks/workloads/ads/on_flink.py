from pathlib import Path

from benchmarks.jobs.flink_sql import declare, run_query


def job(env, settings):
    lookup = Path("campaigns.csv").resolve()
    lookup.write_text("".join(f"{ad},{name}\n" for ad, name in settings.campaigns().items()))
    declare(env, "campaigns (ad_id STRING, campaign STRING)", lookup, "csv")
    events = "events (ad_id STRING, event_type STRING, event_time BIGINT)"
    declare(env, events, settings.input, "json")
    return """
        SELECT campaign, event_time / 10000 AS bucket, COUNT(*) AS n
        FROM events JOIN campaigns USING (ad_id) WHERE event_type = 'view'
        GROUP BY campaign, event_time / 10000"""


run_query(job)
