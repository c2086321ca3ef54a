"""Keeps passwords out of descriptions and errors."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote, unquote_plus

from dstreams.errors import DStreamsError, ServiceError

_SECRET_NAME = re.compile("passw|passphrase|secret|token|jaas|key.pem|oauthbearer.config", re.I)
# Up to the last @, since a password may hold any character that its owner forgot to escape.
_URL = re.compile(r"([^:/]*://)?(?:(.*)@)?([^?#]*)(.*)", re.DOTALL)
_SECRET_PARAMETER = re.compile(rf"[?&][\w.]*(?:{_SECRET_NAME.pattern})[\w.]*=([^&]*)", re.I)


def public_url(url: str) -> str:
    """The scheme, host and path. A job may change the rest between restarts."""
    scheme, _, place, _ = _parts(url)
    return scheme + place


def checked_url(url: str) -> str:
    """Refuse a URL in which a client would take part of the password for the host, and show it."""
    if re.search(r"[@/?#\[\]]", _parts(url)[1]):
        raise ValueError(
            "The URL is ambiguous. In its user name, password and parameters, write @ as %40, / as "
            "%2F, and so on for ? # [ and ]. urllib.parse.quote(text, safe='') does that."
        )
    return url


def passwords_in_url(url: str) -> list[str]:
    """Both as they are written and as they are meant."""
    written = [_parts(url)[1].partition(":")[2], *_SECRET_PARAMETER.findall(url)]
    return [form for one in written if one for form in {one, unquote(one), unquote_plus(one)}]


def passwords_in_settings(settings: Mapping[str, Any]) -> list[str]:
    return [v for k, v in settings.items() if _SECRET_NAME.search(k) and v and isinstance(v, str)]


@contextlib.contextmanager
def hidden_in_errors(passwords: Sequence[str]) -> Iterator[None]:
    """Replace an error that shows one of these, or whose causes do, by one that does not."""
    try:
        yield
    except Exception as error:
        texts = list(_texts(error))
        if not any(password in text for password in passwords for text in texts):
            raise
        text = str(error)
        for password in sorted(passwords, key=len, reverse=True):
            text = text.replace(password, "***")
        if isinstance(error, DStreamsError):
            clean = type(error)(text)
        else:
            clean = ServiceError(f"{type(error).__name__}: {text}")
        try:
            raise clean from None
        finally:
            clean.__context__ = None


def _parts(url: str) -> tuple[str, ...]:
    match = _URL.fullmatch(_SECRET_PARAMETER.sub("?", url))
    assert match
    return match.groups("")


def _texts(error: BaseException | None) -> Iterator[str]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield from (str(error), repr(error))
        error = error.__cause__ or error.__context__
