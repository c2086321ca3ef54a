"""The cases in tests/sql/cases, and the answers that were recorded for them.

Each line of FAMILY.txt is an SQL expression or a Column over the table in values.py. After `agg `
it is an aggregate for each value of the column g. After `rows ` it is a generator or a window
function, whose last column is compared in the order of the column id. A line that begins with
`refused ` is one that Spark answers and dstreams is known to refuse.
"""

import json
from pathlib import Path

from sql.oracle.spark import SETTINGS
from sql.oracle.values import rows

FOLDER = Path(__file__).parent.parent / "cases"
RECORDED_SETTINGS = SETTINGS[:2]


def families():
    return sorted(path.stem for path in FOLDER.glob("*.txt"))


def _lines(family):
    lines = (FOLDER / f"{family}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def texts(family):
    return list(dict.fromkeys(line.removeprefix("refused ") for line in _lines(family)))


def refused(family):
    return {line.removeprefix("refused ") for line in _lines(family) if line.startswith("refused ")}


def recorded(family):
    """Each case's answers. One that is the same under both settings is stored once."""
    path = FOLDER / f"{family}.jsonl"
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return {text: [answers[0], answers[-1]] for text, *answers in map(json.loads, lines)}


def record(spark, family, afresh):
    known = {} if afresh else recorded(family)
    if new := [text for text in texts(family) if text not in known]:
        known |= zip(new, spark.answers(rows(), new, RECORDED_SETTINGS), strict=True)
    with (FOLDER / f"{family}.jsonl").open("w", encoding="utf-8") as file:
        for text in texts(family):
            first, second = known[text]
            line = [text, first] if first == second else [text, first, second]
            print(json.dumps(line, ensure_ascii=False, separators=(",", ":")), file=file)
