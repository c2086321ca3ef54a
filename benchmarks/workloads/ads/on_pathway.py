import pathway as pw

from benchmarks.jobs.pathway_tables import run_table


class Event(pw.Schema):
    ad_id: str
    event_type: str
    event_time: int


class Campaign(pw.Schema):
    ad_id: str
    campaign: str


def job(settings):
    campaigns = pw.debug.table_from_rows(Campaign, list(settings.campaigns().items()))
    events = pw.io.jsonlines.read(settings.input, schema=Event, mode="static")
    views = events.filter(pw.this.event_type == "view")
    joined = views.join(campaigns, pw.left.ad_id == pw.right.ad_id)
    keys = (pw.this.campaign, pw.this.bucket)
    rows = joined.select(pw.right.campaign, bucket=pw.left.event_time // 10_000)
    return rows.groupby(*keys).reduce(*keys, n=pw.reducers.count())


run_table(job)
