"""Functions that turn text into bytes, codes and the parts of a URL, and back."""

import base64
import re
import urllib.parse
from functools import partial

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import (
    IllegalArgumentException,
    SparkRuntimeException,
    not_in_dstreams,
    type_mismatch,
)
from dstreams.sql.expressions import Call
from dstreams.sql.formats import urls
from dstreams.sql.functions.strings import slowly, text_only
from dstreams.sql.table import scalar

_CODECS = {
    "US-ASCII": "ascii",
    "ISO-8859-1": "latin-1",
    "UTF-8": "utf-8",
    "UTF-16": "utf-16-be",
    "UTF-16BE": "utf-16-be",
    "UTF-16LE": "utf-16-le",
    "UTF-32": "utf-32-be",
}
_BASE64_LINE = 76
_BASE64 = "^(D{4})*(DD(==)?|DDD=?)?$".replace("D", "[A-Za-z0-9+/]")


def _codec(charset: str) -> str:
    if charset.upper() not in _CODECS:
        raise IllegalArgumentException(
            f"[INVALID_PARAMETER_VALUE.CHARSET] {charset!r} is not one of {', '.join(_CODECS)}."
        )
    return _CODECS[charset.upper()]


def _miscoded(value: str | bytes, charset: str) -> Exception:
    return SparkRuntimeException(f"[MALFORMED_CHARACTER_CODING] {value!r:.200} is not {charset}.")


def _encoded(text: str, charset: str) -> bytes:
    mark = "\ufeff" if text and charset.upper() == "UTF-16" else ""
    try:
        return (mark + text).encode(_codec(charset))
    except UnicodeError:
        raise _miscoded(text, charset) from None


def _decoded(data: bytes, charset: str) -> str:
    codec, name = _codec(charset), charset.lower()
    has_mark = name in ("utf-16", "utf-32") and data.startswith(
        ("\ufeff".encode(codec), "\ufeff".encode(f"{name}-le"))
    )
    try:
        return data.decode(name if has_mark else codec)
    except UnicodeError:
        raise _miscoded(data, charset) from None


def _is_utf8(charset: Typed) -> bool:
    return charset.is_constant and (charset.value or "").upper() == "UTF-8"


@scalar("encode", py="col, charset:lit", takes=[t.STRING, t.STRING])
def encode(context: Context, text: Typed, charset: Typed) -> Typed:
    if _is_utf8(charset):
        return Typed(text.expr.cast(pl.Binary), t.BINARY, nullable=True)
    return Typed(slowly(context, _encoded, t.BINARY, text, charset), t.BINARY, nullable=True)


@scalar("decode", py="col, charset:lit", takes=[t.BINARY, t.STRING])
def decode(context: Context, data: Typed, charset: Typed) -> Typed:
    if not _is_utf8(charset):
        return Typed(slowly(context, _decoded, t.STRING, data, charset), t.STRING, nullable=True)
    text = context.cast(data, t.STRING).expr
    is_bad = text.cast(pl.Binary) != data.expr
    return Typed(context.check(text, is_bad, _miscoded, data.expr, charset.expr), t.STRING, True)


@scalar("base64", py="col", takes=[t.BINARY])
def to_base64(context: Context, data: Typed) -> Typed:
    text = data.expr.bin.encode("base64")
    if context.options.settings.get("spark.sql.chunkBase64String.enabled", "").lower() != "false":
        text = text.str.replace_all(f".{{{_BASE64_LINE}}}", "$0\r\n").str.strip_suffix("\r\n")
    return Typed(text, t.STRING)


def _from_base64(text: str) -> bytes:
    """Characters outside the alphabet are skipped, and padding may be left out."""
    digits, sign, rest = text.partition("=")
    digits = re.sub("[^A-Za-z0-9+/]", "", digits)
    left = len(digits) % 4
    is_padded = left == 3 or (left == 2 and rest.startswith("="))
    if left == 1 or (sign and (not is_padded or re.search("[A-Za-z0-9+/]", rest))):
        raise IllegalArgumentException(f"{text!r:.200} does not end as Base64 does.")
    return base64.b64decode(digits + "==")


@scalar("unbase64", py="col", takes=[t.STRING])
def from_base64(context: Context, text: Typed) -> Typed:
    quick = context.once(text.expr.str.decode("base64", strict=False))
    exact = context.exactly(_from_base64, [text.expr], t.BINARY, where=quick.is_null())
    return Typed(pl.coalesce(quick, exact), t.BINARY)


def _unreadable(text: str, form: str) -> Exception:
    return IllegalArgumentException(
        f"[CONVERSION_INVALID_INPUT] {text!r:.200} is not {form}. For null, use try_to_binary."
    )


@scalar("to_binary", "try_to_binary", py="col, format=None", takes=[t.STRING, t.STRING])
def to_binary(context: Context, text: Typed, form: Typed | None = None) -> Typed:
    name = "hex" if form is None else (context.value_of(form) or "").lower()
    is_strict = context.function == "to_binary"
    if name in ("utf-8", "utf8"):
        data = text.expr.cast(pl.Binary)
    elif name == "hex":
        data = context.call("unhex", text).expr
    elif name == "base64":
        bare = context.once(text.expr.str.replace_all(r"[\t-\r\x1c-\x20]", ""))
        is_valid = bare.str.contains(_BASE64)
        data = context.exactly(_from_base64, [bare], t.BINARY, where=is_valid)
    elif name and is_strict:
        raise type_mismatch(f"to_binary reads hex, base64 or utf-8, and not {name!r}.")
    else:
        return context.constant(None, t.BINARY)
    if is_strict:
        is_bad = text.expr.is_not_null() & data.is_null()
        data = context.check(data, is_bad, _unreadable, text.expr, pl.lit(name))
    return Typed(data, t.BINARY, nullable=True)


def _invalid_utf8(data: bytes) -> Exception:
    return IllegalArgumentException(f"[INVALID_UTF8_STRING] {data!r:.200} is not UTF-8.")


@scalar("is_valid_utf8", "make_valid_utf8", "validate_utf8", "try_validate_utf8", py="str")
def validate_utf8(context: Context, value: Typed) -> Typed:
    """A string here is always valid, so only bytes can fail."""
    if isinstance(value.source, Call) and value.source.name == "cast" and value.type == t.STRING:
        raise not_in_dstreams(f"{context.function} of a cast. Give it the bytes themselves")
    text = context.coerce(value, t.STRING).expr
    data = value.expr if value.type == t.BINARY else text.cast(pl.Binary)
    is_valid = text.cast(pl.Binary) == data
    if context.function == "is_valid_utf8":
        return Typed(is_valid, t.BOOLEAN, nullable=True)
    if context.function == "validate_utf8":
        text = context.check(text, ~is_valid, _invalid_utf8, data)
    elif context.function == "try_validate_utf8":
        text = pl.when(is_valid).then(text)
    return Typed(text, t.STRING, nullable=True)


@scalar("ascii", py="col", takes=[t.STRING])
def ascii_(context: Context, text: Typed) -> Typed:
    code = context.exactly(lambda first: ord(first or "\0"), [text.expr.str.head(1)], t.INT)
    return Typed(code, t.INT)


@scalar("char", py="col", takes=[t.LONG])
@scalar("chr", py="n", takes=[t.LONG])
def char(context: Context, code: Typed) -> Typed:
    return Typed(slowly(context, lambda n: "" if n < 0 else chr(n % 256), t.STRING, code), t.STRING)


def _url_encoded(text: str) -> str:
    return urllib.parse.quote_plus(text, safe="*").replace("~", "%7E")


@scalar("url_encode", py="str", takes=[t.STRING])
def url_encode(context: Context, text: Typed) -> Typed:
    return Typed(slowly(context, _url_encoded, t.STRING, text), t.STRING, nullable=True)


def _url_decoded(is_strict: bool, text: str) -> str | None:
    if not re.search("%(?![0-9a-fA-F]{2})", text):
        return urllib.parse.unquote_plus(text)
    if is_strict:
        raise IllegalArgumentException(f"[CANNOT_DECODE_URL] {text!r:.200} has a % without a code.")
    return None


@scalar("url_decode", "try_url_decode", py="str", takes=[t.STRING])
def url_decode(context: Context, text: Typed) -> Typed:
    decoded = partial(_url_decoded, context.function == "url_decode")
    return Typed(slowly(context, decoded, t.STRING, text), t.STRING, nullable=True)


def _url_part(is_strict: bool, url: str, part: str, key: str | None = None) -> str | None:
    if key is not None and part != "QUERY":
        return None
    if (parts := urls.parts_of(url)) is None:
        if is_strict:
            raise IllegalArgumentException(
                f"[INVALID_URL] {url!r:.200} is no URL. For null instead, use try_parse_url."
            )
        return None
    found = parts.get(part)
    if key is None or found is None:
        return found
    if re.search(r"[\\\[\](){}*+?|^$]", key):
        raise not_in_dstreams(f"a pattern such as {key!r} as the key in parse_url")
    match = re.search(f"(?:&|^){key}=([^&]*)", found)
    return match[1] if match else None


@scalar("parse_url", "try_parse_url", py="url, partToExtract, key=None")
def parse_url(context: Context, url: Typed, part: Typed, key: Typed | None = None) -> Typed:
    find = partial(_url_part, context.ansi and context.function == "parse_url")
    given = [text_only(context, one) for one in (url, part, key) if one is not None]
    return Typed(slowly(context, find, t.STRING, *given), t.STRING, nullable=True)
