"""What Spark still reads from text that is not JSON.

It reads tokens as the type needs them. An error inside a field's value loses that field, and it
goes on from wherever its tokenizer stopped. An error between the top fields loses everything.
"""

import re
from dataclasses import dataclass
from typing import NoReturn

from dstreams.sql import types as t
from dstreams.sql.formats.json_syntax import (
    Container,
    Malformed,
    Number,
    Syntax,
    Value,
    parse,
    space_pattern,
    string_pattern,
)

_WORD = re.compile(r"[\w$]*")
_BARE_KEY = re.compile(r"[\w$@#*+-]+")
_WORDS: dict[str, Value] = {"true": True, "false": False, "null": None}
_NUMBER = re.compile(r"(-?)([0-9]+)(?:(\.)([0-9]*))?(?:([eE])[+-]?([0-9]*))?")
_NOT_FINITE = re.compile(r"(NaN|[+-]INF|[+-]?Infinity)(?![\w$])")
_BAD_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{0,3}.?|\\?.?", re.DOTALL)
_BAD_START = re.compile(r"(?:[+-]I?)?.?", re.DOTALL)
_OPENINGS, _CLOSINGS = ("{", "["), ("}", "]")
_DEEPEST = 1000


@dataclass
class _Scope:
    closing: str
    key: str | None = None
    is_empty: bool = True


class _Tokens:
    """A token is a bracket, "key" or "scalar", or None where there was nothing."""

    def __init__(self, text: str, syntax: Syntax) -> None:
        self.text, self.position, self.syntax = text, 0, syntax
        self.token: str | None = None
        self._space = re.compile(space_pattern(syntax))
        self._scopes: list[_Scope] = []
        self._value: Value = None
        # A key's value is scanned with it. A string is scanned only when it has to be.
        self._after_key: str | None = None
        self._is_in_string = False

    @property
    def key(self) -> str | None:
        scopes = self._scopes[:-1] if self.token in _OPENINGS else self._scopes
        return scopes[-1].key if scopes else None

    def value(self) -> Value:
        if self._is_in_string:
            self._is_in_string = False
            self._value = self._string('"')
        return self._value

    def advance(self) -> str | None:
        if self.token == "key":
            token, self._after_key = self._after_key, None
            return self._become(token)
        self.value()
        sign = self._sign()
        scope = self._scopes[-1] if self._scopes else None
        if sign in _CLOSINGS:
            if scope is None or sign != scope.closing:
                raise Malformed
            self._scopes.pop()
            return self._become(sign)
        if scope is None:
            return self._become(self._scan(sign) if sign else None)
        was_empty, scope.is_empty = scope.is_empty, False
        if not was_empty:
            sign = self._sign() if sign == "," else self._fail()
        if scope.closing == "]":
            return self._become(self._scan(sign))
        scope.key, self.token = self._key(sign), "key"
        self._after_key = self._scan(self._sign()) if self._sign() == ":" else self._fail()
        return self.token

    def skip_children(self) -> None:
        depth = int(self.token in _OPENINGS)
        while depth:
            token = self.advance() or self._fail()
            depth += (token in _OPENINGS) - (token in _CLOSINGS)

    def _become(self, token: str | None) -> str | None:
        self.token = token
        if token in _OPENINGS:
            self._scopes.append(_Scope(_CLOSINGS[_OPENINGS.index(token)]))
        return self._fail() if len(self._scopes) > _DEEPEST else token

    def _fail(self, skipped: int = 0) -> NoReturn:
        self.position += skipped
        raise Malformed

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match

    def _sign(self) -> str:
        self._take(self._space)
        self.position += 1
        return self.text[self.position - 1 : self.position]

    def _string(self, quote: str) -> str:
        start = self.position - 1
        self._take(re.compile(string_pattern(quote, self.syntax)))
        if not self.text.startswith(quote, self.position):
            self._take(_BAD_ESCAPE)
            raise Malformed
        self.position += 1
        return str(parse(self.text[start : self.position], self.syntax))

    def _key(self, sign: str) -> str:
        if sign == '"' or (sign == "'" and self.syntax.single_quotes):
            return self._string(sign)
        self.position -= 1
        bare = self._take(_BARE_KEY) if self.syntax.bare_keys else None
        return bare[0] if bare else self._fail(1)

    def _scan(self, sign: str) -> str:
        if sign in _OPENINGS:
            return sign
        if sign == '"':
            self._is_in_string = True
        elif sign == "'" and self.syntax.single_quotes:
            self._value = self._string(sign)
        else:
            self.position -= 1
            self._value = self._scalar()
        return "scalar"

    def _scalar(self) -> Value:
        start = self.position
        if number := self._take(_NUMBER):
            if re.match("0[0-9]", number[2]) and not self.syntax.leading_zeros:
                self.position = number.start(2) + 1
                raise Malformed
            if "" in (number[4], number[6]):
                end = number.end(4 if number[4] == "" else 6) + 1
                self.position = end if number[2] == "0" else number.end(2) + 1
                raise Malformed
            return Number(number[0])
        if self._take(_NOT_FINITE):
            source = self.text[start : self.position]
            return Number(source) if self.syntax.non_numeric_numbers else self._fail()
        if not (word := self._take(_WORD)) or not word[0]:
            self._take(_BAD_START)
            raise Malformed
        return _WORDS[word[0]] if word[0] in _WORDS else self._fail()


def recovered(text: str, kind: t.DataType, syntax: Syntax) -> Value:
    """None if nothing is left."""
    tokens = _Tokens(text, syntax)
    try:
        if tokens.advance() == "{" and isinstance(kind, t.ArrayType):
            is_record = isinstance(kind.elementType, t.StructType)
            return Container(None, [_read(tokens, kind.elementType)]) if is_record else None
        return _read(tokens, kind)
    except Malformed:
        return None


def _read(tokens: _Tokens, kind: t.DataType) -> Value:
    if tokens.token == "key":
        tokens.advance()
    match tokens.token, kind:
        case None, _:
            return None
        case "scalar", _ if _may_fit(value := tokens.value(), kind):
            return value
        case "{", t.StructType() | t.MapType():
            return _members(tokens, kind)
        case "[", t.ArrayType():
            items = Container(None)
            while tokens.advance() not in ("]", None):
                items.values.append(_read(tokens, kind.elementType))
            return items
        case "{" | "[", t.StringType():
            start = tokens.position - 1
            tokens.skip_children()
            return parse(tokens.text[start : tokens.position], tokens.syntax)
    raise Malformed


def _may_fit(value: Value, kind: t.DataType) -> bool:
    if value is None or kind == t.STRING:
        return True
    if isinstance(kind, t.IntegralType):
        return isinstance(value, Number) and value.is_integer
    return isinstance(kind, t.AtomicType) and isinstance(value, bool) == (kind == t.BOOLEAN)


def _members(tokens: _Tokens, kind: t.StructType | t.MapType) -> Container:
    keys: list[str] = []
    found, has_lost = Container(keys), False
    while tokens.advance() not in ("}", None):
        key = tokens.key
        if key is None or (isinstance(kind, t.StructType) and key not in kind.names):
            has_lost = True
            tokens.skip_children()
            continue
        try:
            value = _read(
                tokens, kind.valueType if isinstance(kind, t.MapType) else kind[key].dataType
            )
        except Malformed:
            has_lost = True
            tokens.skip_children()
        else:
            keys.append(key)
            found.values.append(value)
    if has_lost and isinstance(kind, t.MapType):
        raise Malformed
    return found
