from benchmarks.jobs.scripts import run_totals

CURRENCY_RATES = {"USD": 100, "EUR": 108, "GBP": 127, "CHF": 113, "CAD": 74}
BLOCKED_MERCHANTS = {f"m{number}" for number in range(0, 500, 25)}


def job(lines, broadcast):
    """The largest payment of each account in one currency, leaving out some merchants."""
    rates = broadcast(CURRENCY_RATES)

    def parse(line):
        _, account, merchant, amount, currency = line.split("|")
        if merchant in BLOCKED_MERCHANTS:
            return None
        return int(account), int(amount) * rates.value[currency.upper()]

    return lines.map(parse).filter(lambda pair: pair is not None).reduceByKey(max), max


if __name__ == "__main__":
    run_totals(job)
