from benchmarks.jobs.scripts import run_totals


def widen(a, b):
    return min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], a[3] + b[3]


def job(lines, broadcast):
    """The lowest and highest temperature of each sensor, with their sum and number."""
    rows = lines.map(lambda line: line.strip().split(",")).filter(lambda f: f[4] != "fault")
    temperatures = rows.map(lambda f: (f[1], float(f[2])))
    return temperatures.mapValues(lambda t: (t, t, t, 1)).reduceByKey(widen), widen


if __name__ == "__main__":
    run_totals(job)
