"""Settings, under Spark's names."""

import os
import re
from collections.abc import Iterable
from typing import Any, Self

from dstreams.rdd.submit_args import settings_of

# From the command line. A script's own settings win over `defaults`, and lose to `overrides`.
defaults: dict[str, str] = {}
overrides: dict[str, str] = {}
# From `SparkContext.setSystemProperty`.
system_properties: dict[str, str] = {}

_EXECUTOR_ENV = "spark.executorEnv."
_SIZE = re.compile(r"\s*(\d+)\s*([kmgt]?)(b?)\s*", re.IGNORECASE)
_TIME = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|min|h|)\s*", re.IGNORECASE)
_SECONDS_IN = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


class SparkConf:
    """Settings for a SparkContext. Keys and values are text."""

    def __init__(
        self, loadDefaults: bool = True, _jvm: object = None, _jconf: object = None
    ) -> None:
        self.values: dict[str, str] = {}
        if loadDefaults:
            submitted = settings_of(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
            properties = {k: v for k, v in system_properties.items() if k.startswith("spark.")}
            self.values = {**submitted, **defaults, **properties, **overrides}

    def set(self, key: str, value: Any) -> Self:
        self.values[key] = str(value)
        return self

    def setIfMissing(self, key: str, value: Any) -> Self:
        return self if self.contains(key) else self.set(key, value)

    def setAll(self, pairs: Iterable[tuple[str, Any]]) -> Self:
        for key, value in pairs:
            self.set(key, value)
        return self

    def setMaster(self, value: str) -> Self:
        return self.set("spark.master", value)

    def setAppName(self, value: str) -> Self:
        return self.set("spark.app.name", value)

    def setSparkHome(self, value: str) -> Self:
        return self.set("spark.home", value)

    def setExecutorEnv(
        self,
        key: str | None = None,
        value: str | None = None,
        pairs: Iterable[tuple[str, str]] | None = None,
    ) -> Self:
        """Set environment variables of the workers."""
        if (key is None) == (pairs is None):
            raise ValueError("Give setExecutorEnv either a key and a value, or pairs.")
        given: Iterable[Any] = [(key, value)] if pairs is None else pairs
        return self.setAll((_EXECUTOR_ENV + name, text) for name, text in given)

    def get(self, key: str, defaultValue: str | None = None) -> str | None:
        return self.values.get(key, defaultValue)

    def getAll(self) -> list[tuple[str, str]]:
        return list(self.values.items())

    def contains(self, key: str) -> bool:
        return key in self.values

    def toDebugString(self) -> str:
        return "\n".join(f"{key}={value}" for key, value in sorted(self.values.items()))


def worker_environment(conf: SparkConf) -> dict[str, str]:
    pairs = conf.getAll()
    return {k.removeprefix(_EXECUTOR_ENV): v for k, v in pairs if k.startswith(_EXECUTOR_ENV)}


def count_setting(conf: SparkConf, key: str) -> int | None:
    text = conf.get(key)
    if text is None:
        return None
    if not text.strip().isdecimal() or not int(text):
        raise ValueError(f"{key} is {text!r}. Set it to a whole number, 1 or more.")
    return int(text)


def size_setting(conf: SparkConf, key: str, default: str) -> int:
    """A size in bytes. As in Spark's memory settings, a bare number means megabytes."""
    text = conf.get(key) or default
    match = _SIZE.fullmatch(text)
    if not match or not int(match[1]):
        raise ValueError(f"{key} is {text!r}. Set it to a size such as 512m or 2g.")
    unit = (match[2] or match[3] or "m").lower()
    return int(match[1]) << 10 * "bkmgt".index(unit)


def seconds_setting(conf: SparkConf, key: str, default: float) -> float:
    """A time as in Spark's settings, where a bare number means seconds."""
    text = conf.get(key) or str(default)
    match = _TIME.fullmatch(text)
    if not match or not float(match[1]):
        raise ValueError(f"{key} is {text!r}. Set it to a time such as 30s or 5min.")
    return float(match[1]) * _SECONDS_IN[match[2].lower()]


def list_setting(conf: SparkConf, key: str) -> list[str]:
    return [item.strip() for item in (conf.get(key) or "").split(",") if item.strip()]


def flag_setting(conf: SparkConf, key: str, default: bool = False) -> bool:
    choices = ("true", "false") if default else ("false", "true")
    return choice_setting(conf, key, *choices) == "true"


def choice_setting(conf: SparkConf, key: str, default: str, *others: str) -> str:
    text = (conf.get(key) or default).strip().lower()
    if text != default and text not in others:
        choices = " or ".join(sorted((default, *others), reverse=True))
        raise ValueError(f"{key} is {text!r}. Set it to {choices}.")
    return text
