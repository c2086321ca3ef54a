from operator import add

from benchmarks.jobs.scripts import run_totals


def parse_access_line(line):
    fields = line.split(" ")
    size = 0 if fields[9] == "-" else int(fields[9])
    return {"ip": fields[0], "path": fields[6], "status": int(fields[8]), "size": size}


def job(lines, broadcast):
    """Bytes served for each page and class of status."""
    requests = lines.map(parse_access_line).filter(lambda r: not r["path"].startswith("/static/"))
    pairs = requests.map(lambda r: ((r["path"].split("?")[0], r["status"] // 100), r["size"]))
    return pairs.reduceByKey(add), add


if __name__ == "__main__":
    run_totals(job)
