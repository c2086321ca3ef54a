import json

from benchmarks.jobs.scripts import run_totals


def revenue(order):
    cents = order["item"]["price"] * order["item"]["quantity"]
    if order.get("coupon") is not None:
        cents = cents * 9 // 10
    return (order["customer"]["address"]["country"], order["item"]["category"]), (cents, 1)


def add_pairs(a, b):
    return a[0] + b[0], a[1] + b[1]


def job(lines, broadcast):
    """Revenue and orders by country and category, from nested JSON."""
    paid = lines.map(lambda line: json.loads(line)).filter(lambda o: o["status"] == "paid")
    return paid.map(revenue).reduceByKey(add_pairs), add_pairs


if __name__ == "__main__":
    run_totals(job)
