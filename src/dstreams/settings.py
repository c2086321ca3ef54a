"""The table of settings. They are given as text, and read here as typed values."""

import re
from collections.abc import Callable, Mapping
from typing import Generic, Self, TypeVar, overload

T = TypeVar("T")
Names = tuple[str, ...]

_OURS = re.compile(r"\s*(spark\.)?dstreams?\.", re.IGNORECASE)
_SIZE = re.compile(r"(\d+)\s*([kmgt]?)(b?)", re.IGNORECASE)
_TIME = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|min|h|)", re.IGNORECASE)
_SECONDS_IN = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


class Setting(Generic[T]):
    """A row of the table. `parse` raises a ValueError that says what the text should be."""

    def __init__(self, name: str, parse: Callable[[str], T], default: T) -> None:
        self.name = name
        self._parse = parse
        self._default = default

    @overload
    def __get__(self, settings: None, owner: type) -> Self: ...
    @overload
    def __get__(self, settings: "Settings", owner: type) -> T: ...
    def __get__(self, settings: "Settings | None", owner: type) -> Self | T:
        return self if settings is None else self.read(settings.values)

    def read(self, values: Mapping[str, str]) -> T:
        text = values.get(self.name, "")
        try:
            return self._parse(text.strip()) if text.strip() else self._default
        except ValueError as expected:
            raise ValueError(f"{self.name} is {text!r}. Set it to {expected}.") from None


def _flag(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(" or ".join(choices))
        return text.lower()

    return parse


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ValueError("a whole number, 1 or more")
    return int(text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 16:
        raise ValueError("a port up to 65535, or 0 for any free one")
    return int(text)


def _size(text: str) -> int:
    """In bytes. As in Spark's memory settings, a bare number means megabytes."""
    match = _SIZE.fullmatch(text)
    if not match or not int(match[1]):
        raise ValueError("a size such as 512m or 2g")
    return int(match[1]) << 10 * "bkmgt".index((match[2] or match[3] or "m").lower())


def _seconds(text: str) -> float:
    match = _TIME.fullmatch(text)
    if not match or not float(match[1]):
        raise ValueError("a time such as 30s or 5min")
    return float(match[1]) * _SECONDS_IN[match[2].lower()]


def _rate(text: str) -> float | None:
    """As in Spark, 0 or less means no limit."""
    try:
        rate = float(text)
        int(rate)
    except (ValueError, OverflowError):
        raise ValueError("a number of records a second") from None
    return rate if rate > 0 else None


def _names(text: str) -> Names:
    return tuple(item.strip() for item in text.split(",") if item.strip())


class Settings:
    """A view of the text of some settings. `Settings.drain.name` is a setting's name."""

    master = Setting("spark.master", str, "local[*]")
    app_name = Setting("spark.app.name", str, "job")
    parallelism = Setting[int | None]("spark.default.parallelism", _count, None)
    max_attempts = Setting("spark.task.maxFailures", _count, 4)
    worker_memory = Setting("spark.python.worker.memory", _size, 512 << 20)
    local_folders = Setting[Names]("spark.local.dir", _names, ())
    speculates = Setting("spark.speculation", _flag, False)
    worker_timeout = Setting("dstreams.worker.timeout", _seconds, 20.0)
    long_task = Setting("dstreams.task.warnAfter", _seconds, 30.0)
    stop_timeout = Setting("dstreams.stop.timeout", _seconds, 10.0)
    lift = Setting("dstreams.lift", _one_of("true", "false", "always"), "true")
    explain = Setting("dstreams.explain", _flag, False)
    log_level = Setting("spark.log.level", str, "")
    rdd_checkpoints = Setting("spark.checkpoint.dir", str, "")
    files = Setting[Names]("spark.files", _names, ())
    archives = Setting[Names]("spark.archives", _names, ())
    py_files = Setting[Names]("spark.submit.pyFiles", _names, ())
    output_must_be_new = Setting("spark.hadoop.validateOutputSpecs", _flag, True)
    s3_uses_ssl = Setting("spark.hadoop.fs.s3a.connection.ssl.enabled", _flag, True)

    drain = Setting("dstreams.drain", _flag, False)
    drain_final = Setting("dstreams.drain.final", _flag, False)
    stops_gracefully = Setting("spark.streaming.stopGracefullyOnShutdown", _flag, False)
    backpressure = Setting("spark.streaming.backpressure.enabled", _flag, True)
    initial_rate = Setting("spark.streaming.backpressure.initialRate", _rate, None)
    max_rate = Setting("spark.streaming.receiver.maxRate", _rate, None)

    resume = Setting[bool | None]("dstreams.resume", _flag, None)
    discard = Setting[Names]("dstreams.checkpoint.discard", _names, ())
    dead_letter = Setting[Names]("dstreams.checkpoint.deadLetter", _names, ())
    fork = Setting[Names]("dstreams.checkpoint.fork", _names, ())

    ui = Setting[bool | None]("dstreams.ui", _flag, None)
    ui_port = Setting[int | None]("dstreams.ui.port", _port, None)
    metrics_port = Setting[int | None]("dstreams.metrics.port", _port, None)
    metrics_host = Setting("dstreams.metrics.host", str, "")
    metrics_names = Setting[Names]("dstreams.metrics.allowedHosts", _names, ())
    progress = Setting("dstreams.progress", _flag, True)

    kafka_brokers = Setting("dstreams.kafka.brokers", str, "")
    kafka_skips_lost = Setting("dstreams.kafka.skipLost", _flag, False)
    kafka_max_rate = Setting("spark.streaming.kafka.maxRatePerPartition", _rate, None)

    # Each of these begins the names of a family of settings.
    WORKER_VARIABLES = "spark.executorEnv."
    KAFKA_CONFIG = "dstreams.kafka.config."

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values

    def family(self, prefix: str) -> dict[str, str]:
        """The settings whose names begin so, by the rest of their names."""
        return {k.removeprefix(prefix): v for k, v in self.values.items() if k.startswith(prefix)}

    def check(self) -> None:
        """Refuse a bad value, or a misspelt `dstreams.` name. Spark's other names do nothing."""
        known = {row.name: row for row in vars(Settings).values() if isinstance(row, Setting)}
        for name in self.values:
            if name in known:
                known[name].read(self.values)
            elif _OURS.match(name) and not name.startswith(self.KAFKA_CONFIG):
                advice = _advice(name, [*known, f"{self.KAFKA_CONFIG}NAME"])
                raise ValueError(f"{name} is not a setting of dstreams. {advice}")


def _advice(name: str, known: list[str]) -> str:
    import difflib

    by_rest = {one.partition(".")[2].lower(): one for one in known}
    nearest = difflib.get_close_matches(_OURS.sub("", name).lower(), by_rest, n=1, cutoff=0.5)
    return f"Did you mean {by_rest[nearest[0]]}?" if nearest else "See docs/settings.md."
