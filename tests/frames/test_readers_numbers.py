"""The CSV reader's quick way with numbers agrees with its careful way."""

import itertools

import polars as pl
import pytest

from dstreams.connectors.files.formats import frame_format
from dstreams.errors import SchemaError
from dstreams.storage.lines import Span

PARTS = ["", " ", "\t", "-", "+", "1", "0", ".", "e", "x", "_"]
CELLS = [
    *sorted({"".join(parts) for parts in itertools.product(PARTS, repeat=2)}),
    *("1 2", "1.0", "1.5", "1.000", "1e3", "1e999", "0x1", "1_0", "--1", "+-1", "- 1", "1.5x"),
    *("nan", "NaN", "inf", "-Infinity", "null", "NA", "\N{ARABIC-INDIC DIGIT ONE}", "0" * 30 + "7"),
    *(
        str(2**31),
        str(2**63),
        str(-(2**63)),
        str(2**64 + 1),
        "0.1000000000000000055511151231257827",
    ),
]


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Int64, pl.Float64])
@pytest.mark.parametrize("quote", ["", '"'])
def test_numbers_read_the_same_either_way(tmp_path, dtype, quote):
    quick, careful = (frame_format("csv", {"k": str, "v": dtype}) for _ in range(2))
    careful._numbers = {}
    path = tmp_path / "x.csv"

    def read(reader):
        try:
            return repr([f.rows() for [f] in reader.read(Span(str(path), 0, path.stat().st_size))])
        except SchemaError as error:
            return str(error)

    for cell in CELLS:
        path.write_text(f"k,v\na,{quote}{cell}{quote}\n")
        assert read(quick) == read(careful), repr(cell)
