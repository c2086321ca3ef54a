"""Settings, under Spark's names."""

import os
from collections.abc import Iterable
from typing import Any, Self

from dstreams.rdd.submit_args import settings_of
from dstreams.settings import Settings

# From the command line. A script's own settings win over `defaults`, and lose to `overrides`.
defaults: dict[str, str] = {}
overrides: dict[str, str] = {}
# From `SparkContext.setSystemProperty`.
system_properties: dict[str, str] = {}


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
        return self.set(Settings.master.name, value)

    def setAppName(self, value: str) -> Self:
        return self.set(Settings.app_name.name, value)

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
        return self.setAll((Settings.WORKER_VARIABLES + name, text) for name, text in given)

    def get(self, key: str, defaultValue: str | None = None) -> str | None:
        return self.values.get(key, defaultValue)

    def getAll(self) -> list[tuple[str, str]]:
        return list(self.values.items())

    def contains(self, key: str) -> bool:
        return key in self.values

    def toDebugString(self) -> str:
        return "\n".join(f"{key}={value}" for key, value in sorted(self.values.items()))
