"""Sums amounts by user over a folder that is full already, with default settings."""

import sys
from operator import add
from typing import Any

from protocol import BATCH_SECONDS, MASTER, checkpoint_folder, combine, digest_of, report_fields

from dstreams import SparkContext, StreamingContext


def user_and_amount(line: str) -> tuple[str, int]:
    user, _, amount = line.split(",")
    return user, int(amount)


def main() -> None:
    folder, grand_total = sys.argv[1], int(sys.argv[2])
    ssc = StreamingContext(SparkContext(MASTER), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    amounts = ssc.textFileStream(folder, newFilesOnly=False).map(user_and_amount).reduceByKey(add)
    totals = amounts.updateStateByKey(lambda values, total: sum(values, total or 0))

    def stop_when_done(rdd: Any) -> None:
        if rdd.values().sum() >= grand_total:
            report_fields(digest=combine(rdd.mapPartitions(lambda r: [digest_of(r)]).collect()))
            ssc.stop()

    totals.foreachRDD(stop_when_done)
    ssc.start()
    ssc.awaitTermination()


if __name__ == "__main__":
    main()
