"""The parts of a URL, by the grammar of RFC 2396 as Java reads it."""

import ipaddress
import re


def _made_of(signs: str) -> str:
    beyond_ascii = r"[^\0-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
    return rf"(?:[A-Za-z0-9_!~*'().{signs}-]|%[0-9a-fA-F]{{2}}|{beyond_ascii})*+"


_ANY = _made_of(r";/?:@&=+$,\[\]")
_URL = re.compile(
    r"(?:(?P<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*):(?=[^#])|(?![^/?#]*:))"
    rf"(?:(?(PROTOCOL)(?=/))(?://(?P<AUTHORITY>[^/?#]+)|//(?=.)|(?!//))"
    rf"(?P<PATH>{_made_of(';/:@&=+$,')})(?:\?(?P<QUERY>{_ANY}))?"
    rf"|(?(PROTOCOL)(?!/)|(?!)){_ANY})(?:#(?P<REF>{_ANY}))?"
)
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_BYTE = "0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
_HOST = rf"{_BYTE}(?:\.{_BYTE}){{3}}|(?:(?:{_LABEL}\.)+(?=[A-Za-z]))?{_LABEL}\.?|\[(?P<v6>[^\]]+)\]"
_SERVER = re.compile(
    rf"(?:(?P<USERINFO>{_made_of(';:&=+$,')})@)?(?P<HOST>{_HOST})(?::(?P<port>[0-9]*))?"
)
_REGISTERED = re.compile(_made_of(";:@&=+$,"))


def parts_of(url: str) -> dict[str, str | None] | None:
    """By Spark's names for them, or None if it is no URL."""
    if not (match := _URL.fullmatch(url)):
        return None
    parts = match.groupdict()
    parts["FILE"] = match["PATH"] if match["QUERY"] is None else f"{match['PATH']}?{match['QUERY']}"
    server = _SERVER.fullmatch(match["AUTHORITY"] or "")
    if server and int(server["port"] or 0) < 2**31 and _is_address(server["v6"]):
        return parts | {name: server[name] for name in ("USERINFO", "HOST")}
    return parts if _REGISTERED.fullmatch(match["AUTHORITY"] or "") else None


def _is_address(text: str | None) -> bool:
    try:
        return text is None or ipaddress.IPv6Address(text).version == 6
    except ValueError:
        return False
