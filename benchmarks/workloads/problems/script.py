from operator import add

from benchmarks.jobs.scripts import run_totals


def service_and_minute(line):
    day, time, level, service, _ = line.split(None, 4)
    return f"{day}T{time[:5]} {service.strip('[]')} {level.lower()}"


def add_up(x, y):
    return x + y


def job(lines, broadcast):
    """Errors and warnings of each service in each minute of an application's log."""
    serious = lines.filter(lambda line: " ERROR " in line or " WARN " in line)
    return serious.map(lambda line: (service_and_minute(line), 1)).reduceByKey(add_up), add


if __name__ == "__main__":
    run_totals(job)
