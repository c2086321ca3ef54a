from operator import add, itemgetter

from benchmarks.jobs.scripts import run_totals


def job(lines, broadcast):
    """How often each tag is used, in lines of a user, a tab and a post."""
    words = lines.map(lambda line: line.split("\t")).map(itemgetter(1)).flatMap(str.split)
    return words.filter(lambda w: w.startswith("#")).map(str.lower).countByValue(), add


if __name__ == "__main__":
    run_totals(job)
