"""Six jobs as different people would write them for PySpark.

Each takes a stream of lines and a function that broadcasts a value. It returns the pairs of a
batch, and the function that merges two values of a key.
"""

import json
from operator import add, itemgetter

CURRENCY_RATES = {"USD": 100, "EUR": 108, "GBP": 127, "CHF": 113, "CAD": 74}
BLOCKED_MERCHANTS = {f"m{number}" for number in range(0, 500, 25)}


def parse_access_line(line):
    fields = line.split(" ")
    size = 0 if fields[9] == "-" else int(fields[9])
    return {"ip": fields[0], "path": fields[6], "status": int(fields[8]), "size": size}


def weblogs(lines, broadcast):
    """Bytes served for each page and class of status."""
    requests = lines.map(parse_access_line).filter(lambda r: not r["path"].startswith("/static/"))
    pairs = requests.map(lambda r: ((r["path"].split("?")[0], r["status"] // 100), r["size"]))
    return pairs.reduceByKey(add), add


def widen(a, b):
    return min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], a[3] + b[3]


def readings(lines, broadcast):
    """The lowest and highest temperature of each sensor, with their sum and number."""
    rows = lines.map(lambda line: line.strip().split(",")).filter(lambda f: f[4] != "fault")
    temperatures = rows.map(lambda f: (f[1], float(f[2])))
    return temperatures.mapValues(lambda t: (t, t, t, 1)).reduceByKey(widen), widen


def revenue(order):
    cents = order["item"]["price"] * order["item"]["quantity"]
    if order.get("coupon") is not None:
        cents = cents * 9 // 10
    return (order["customer"]["address"]["country"], order["item"]["category"]), (cents, 1)


def add_pairs(a, b):
    return a[0] + b[0], a[1] + b[1]


def orders(lines, broadcast):
    """Revenue and orders by country and category, from nested JSON."""
    paid = lines.map(lambda line: json.loads(line)).filter(lambda o: o["status"] == "paid")
    return paid.map(revenue).reduceByKey(add_pairs), add_pairs


def hashtags(lines, broadcast):
    """How often each tag is used, in lines of a user, a tab and a post."""
    words = lines.map(lambda line: line.split("\t")).map(itemgetter(1)).flatMap(str.split)
    return words.filter(lambda w: w.startswith("#")).map(str.lower).countByValue(), add


def service_and_minute(line):
    day, time, level, service, _ = line.split(None, 4)
    return f"{day}T{time[:5]} {service.strip('[]')} {level.lower()}"


def problems(lines, broadcast):
    """Errors and warnings of each service in each minute of an application's log."""
    serious = lines.filter(lambda line: " ERROR " in line or " WARN " in line)
    return serious.map(lambda line: (service_and_minute(line), 1)).reduceByKey(add_up), add


def add_up(x, y):
    return x + y


def payments(lines, broadcast):
    """The largest payment of each account in one currency, leaving out some merchants."""
    rates = broadcast(CURRENCY_RATES)

    def parse(line):
        _, account, merchant, amount, currency = line.split("|")
        if merchant in BLOCKED_MERCHANTS:
            return None
        return int(account), int(amount) * rates.value[currency.upper()]

    return lines.map(parse).filter(lambda pair: pair is not None).reduceByKey(max), max


JOBS = {job.__name__: job for job in (weblogs, readings, orders, hashtags, problems, payments)}
