"""Makes new expressions from the recorded cases, which cover every function of the table.

A case keeps its constants, such as regexes and units. Each of its columns may give way to another
of its type, to a constant, to a column of any type, or to a whole case of its type.
"""

import re
from collections import defaultdict

from sql.oracle import cases
from sql.oracle.own_side import INEXACT
from sql.oracle.values import TYPES

WORD = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.])[a-z]\w*+(?![(:<'])""")
PYTHON = re.compile(r"\b(F\.|col\(|lit\()")
# With any number in place of a small one, these would make values of gigabytes.
GROWING = re.compile(r"\b(\w*repeat|space|[lr]pad|sequence|array_insert|format_number)\(")
VARYING = re.compile(r"\b(rand\w*|uuid|current_\w+|now|localtimestamp|monoton\w+|spark_\w+)\(")
DATE_PATTERN = re.compile(r'^(date_format|to_timestamp)\(.*"')
DATE_FIELDS = [
    "y yy yyy yyyy yyyy yyyy",
    "M MM MM MMM MMMM LL",
    "d dd dd D DDD",
    "H HH HH h hh k K",
    "m mm [mm]",
    "s ss ss",
    "S SSS SSSSSS",
    "a",
    "X XX XXX xxx Z ZZZZZ",
]
CONSTANTS = {
    "boolean": ["true", "false"],
    "int": ["0", "(-1)", "3", "2147483647"],
    "bigint": ["0L", "1710079509L", "(-5L)"],
    "double": ["0d", "49d", "(-2.5d)", "cast('nan' as double)"],
    "decimal(10,2)": ["0.0", "1.005", "(-12345.5)"],
    "string": ["''", "'12'", "'a,b'", "'2024-03-10 02:30:00'"],
    "timestamp": ["timestamp'2024-11-03 01:30:00'"],
    "date": ["date'2024-01-31'"],
    "interval day to second": ["(interval 36 hours)", "(interval 1 day)", "(interval 13 months)"],
    "array<int>": ["array(1, 2)", "array()"],
}


class Generator:
    def __init__(self, rng, families):
        self._rng = rng
        self._cases = [text for family in families for text in cases.texts(family)]
        self._columns, self._inner = defaultdict(list), defaultdict(list)
        for name, kind in TYPES.items():
            self._columns[kind].append(name)
        for family in cases.families():
            for text, answers in cases.recorded(family).items():
                is_apart = any(form.search(text) for form in (PYTHON, INEXACT, VARYING))
                if all(answers) and not is_apart and not text.startswith(("agg ", "rows ")):
                    self._inner[answers[0]["type"]].append(text)

    def expression(self):
        text = self._rng.choice(self._cases)
        if DATE_PATTERN.search(text) and self._rng.random() < 0.8:
            return self._with_date_patterns()
        return text if PYTHON.search(text) or GROWING.search(text) else WORD.sub(self._other, text)

    def _with_date_patterns(self):
        """Writes a time by a new pattern, and may read it back by one that is much like it."""
        rng = self._rng
        fields = [field.split() for field in DATE_FIELDS if rng.random() < 0.5]
        written = [rng.choice(forms) for forms in fields]
        read = [
            rng.choice(f) if rng.random() < 0.2 else w for f, w in zip(fields, written, strict=True)
        ]
        marks = [rng.choice(["", "-", " ", ":", "'T'", "."]) for _ in fields]
        write, read = ("".join(map(str.__add__, marks, forms)) for forms in (written, read))
        text = f'date_format(t, "{write}")'
        reader = rng.choice([None, "to_timestamp", "to_timestamp", "to_date", "to_timestamp_ntz"])
        return f'{reader}({text}, "{read}")' if reader else text

    def _other(self, word):
        kind, draw = TYPES.get(word[0]), self._rng.random()
        if kind is None or draw < 0.5:
            return word[0]
        if draw < 0.58 and kind in CONSTANTS:
            return self._rng.choice([*CONSTANTS[kind], f"cast(null as {kind})"])
        if draw < 0.7:
            return self._rng.choice([*TYPES, "null"])
        if draw < 0.85 and self._inner[kind]:
            return f"({self._rng.choice(self._inner[kind])})"
        return self._rng.choice(self._columns[kind])
