from benchmarks.jobs.flink_sql import declare, run_query


def job(env, settings):
    declare(env, "lines (line STRING)", settings.input, "csv")
    return """
        SELECT word, COUNT(*) AS n FROM lines CROSS JOIN UNNEST(SPLIT(line, ' ')) AS words (word)
        GROUP BY word"""


run_query(job)
