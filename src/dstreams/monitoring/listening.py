"""What a job is asked to show, and where."""

from typing import NamedTuple

from dstreams.rdd.conf import SparkConf, flag_setting, list_setting

LOOPBACK = "127.0.0.1"
_PAGE_PORT = 4040


class Listening(NamedTuple):
    """A port of None means that nothing is served."""

    page_port: int | None
    metrics_port: int | None
    metrics_host: str
    # Names by which scrapers may ask for this machine.
    metrics_names: list[str]

    @classmethod
    def of(cls, conf: SparkConf) -> "Listening | None":
        page_port = _port(conf, "dstreams.ui.port")
        if not flag_setting(conf, "dstreams.ui", default=page_port is not None):
            page_port = None
        elif page_port is None:
            page_port = _PAGE_PORT
        metrics_port = _port(conf, "dstreams.metrics.port")
        host = conf.get("dstreams.metrics.host")
        if host and metrics_port is None:
            raise ValueError("dstreams.metrics.host needs a port. Set dstreams.metrics.port too.")
        if page_port is None and metrics_port is None:
            return None
        names = list_setting(conf, "dstreams.metrics.allowedHosts")
        return cls(page_port, metrics_port, host or LOOPBACK, names)


def is_terminal(stream: object) -> bool:
    """A program may have put anything in the place of a standard stream."""
    return bool(getattr(stream, "isatty", bool)())


def _port(conf: SparkConf, key: str) -> int | None:
    if (text := conf.get(key)) is None:
        return None
    if not text.strip().isdecimal() or int(text) >= 1 << 16:
        raise ValueError(f"{key} is {text!r}. Set it to a port up to 65535, or 0 for any free one.")
    return int(text)
