"""Runs a batch's commands, each exactly once.

Redis undoes nothing when a command fails, in a transaction or in a script. So a script counts the
commands that have run, beside their effects and the batch's token, and a repeat goes on after them.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import msgspec

from dstreams.connectors.redis.client import is_transient_reply
from dstreams.connectors.redis.commands import Command, keys_of
from dstreams.connectors.stores.marks import StoreMark
from dstreams.connectors.stores.tables import flattened
from dstreams.errors import HistoryError, ServiceError
from dstreams.streaming.sink import Delivery

if TYPE_CHECKING:
    import redis

# The commands for one call of the script, as MessagePack, and whether any of them holds bytes.
Script = tuple[bytes, bool]

_COMMANDS = msgspec.msgpack.Decoder(list[tuple[Any, ...]])
# A script blocks the server, so it is kept to some milliseconds.
_ARGUMENTS_PER_SCRIPT = 16_384

_SCRIPT = """
local progress, batch, before = KEYS[1], ARGV[1], tonumber(ARGV[2])
local token, previous, is_last, is_checked = ARGV[4], ARGV[5], ARGV[6], ARGV[7] == '1'
local stored = redis.call('HMGET', progress, 'batch', 'commands', 'token', 'whole')
local mark, time, whole = stored[3] or '', tonumber(stored[1] or 0), stored[4] or '1'
local done = stored[1] == batch and tonumber(stored[2]) or 0
local follows = mark == previous and (is_checked or (whole == '1' and time < tonumber(batch)))
if done < before or not (mark == token or follows) then return {'mark', mark, time, whole} end
local commands = cmsgpack.unpack(ARGV[3])
local total = before + #commands
if done >= total then
    if mark ~= token then redis.call('HSET', progress, 'token', token) end
    return
end
-- Only a script's first write is refused for want of memory, so the last one cannot fail.
redis.call('HSET', progress, 'batch', batch, 'commands', done, 'token', token, 'whole', '0')

-- The exact sum of two decimal numerals, or nil if the first is none.
local function sum(a, b)
    local numeral = '^(-?)(%d+)%.?(%d*)$'
    local sign, a_whole, a_part = a:match(numeral)
    local b_sign, b_whole, b_part = b:match(numeral)
    if not sign then return end
    local width, scale = math.max(#a_whole, #b_whole) + 1, math.max(#a_part, #b_part)
    local function padded(whole, part)
        return ('0'):rep(width - #whole) .. whole .. part .. ('0'):rep(scale - #part)
    end
    a, b = padded(a_whole, a_part), padded(b_whole, b_part)
    local direction = sign == b_sign and 1 or -1
    if a < b then a, b, sign = b, a, b_sign end
    local digits, carry = {}, 0
    for place = #a, 1, -1 do
        local digit = a:byte(place) - 48 + direction * (b:byte(place) - 48) + carry
        digits[place], carry = digit % 10, math.floor(digit / 10)
    end
    local text = table.concat(digits)
    if not text:find('[1-9]') then sign = '' end
    local fraction = scale > 0 and '.' .. text:sub(width + 1) or ''
    return sign .. text:sub(1, width):match('^0*(%d+)$') .. fraction
end

-- Takes an INCRBY or HINCRBY, with DECIMAL after its name or not.
local function add_exactly(command)
    local is_field = #command == 4
    local old = redis.pcall(is_field and 'HGET' or 'GET', unpack(command, 2, #command - 1))
    if type(old) == 'table' then return old end
    local new = sum(old or '0', command[#command])
    if not new then return {err = 'ERR value is not a valid number'} end
    if is_field then return redis.pcall('HSET', command[2], command[3], new) end
    return redis.pcall('SET', command[2], new, 'KEEPTTL')
end

for index = done - before + 1, #commands do
    local command, reply = commands[index]
    if command[1] == 'INCRBYDECIMAL' or command[1] == 'HINCRBYDECIMAL' then
        reply = add_exactly(command)
    else
        reply = redis.pcall(unpack(command))
    end
    if type(reply) == 'table' and reply.err then
        -- An integer may be added to a counter that holds a fraction.
        if reply.err:find('not an integer') and command[1]:find('INCRBY$') then
            reply = add_exactly(command)
        end
        if type(reply) == 'table' and reply.err then
            redis.call('HSET', progress, 'commands', before + index - 1)
            return {'error', index, reply.err}
        end
    end
end
redis.call('HSET', progress, 'commands', total, 'whole', is_last)
"""


def in_scripts(commands: list[Command]) -> Iterator[Script]:
    start = size = 0
    for end, length in enumerate(map(len, commands), 1):
        size += length
        if size >= _ARGUMENTS_PER_SCRIPT or end == len(commands):
            run = commands[start:end]
            yield msgspec.msgpack.encode(run), bytes in set(map(type, flattened(run)))
            start, size = end, 0


def commands_in(script: Script) -> list[Command]:
    return _COMMANDS.decode(script[0])


def read_mark(client: "redis.Redis", delivery: Delivery) -> StoreMark:
    from redis.utils import str_if_bytes

    stored: Any = client.hmget(_progress_key(delivery), ["token", "batch", "whole"])
    token, batch, whole = map(str_if_bytes, stored)
    return StoreMark(token, int(batch or 0), is_whole=whole != "0")


def run_once(
    client: "redis.Redis", delivery: Delivery, scripts: Iterable[Script], where: str
) -> None:
    from redis import ResponseError

    progress, before = _progress_key(delivery), 0
    for script, following in pairwise(chain(scripts, [None])):
        assert script
        commands, (packed, has_bytes) = commands_in(script), script
        if has_bytes:
            packed = msgspec.msgpack.encode([list(map(_as_string, one)) for one in commands])
        keys = (progress, *set(flattened(map(keys_of, commands))))
        call = (len(keys), *keys, delivery.time, before, packed, delivery.token)
        is_last = int(following is None)
        reply = _evaluate(client, *call, delivery.previous or "", is_last, 0)
        # The script moves the mark by itself only in the usual case. Any other is judged here.
        while reply and reply[0] == b"mark":
            mark = StoreMark(reply[1].decode() or None, reply[2], is_whole=reply[3] == b"1")
            if before:
                raise HistoryError(
                    f"{where} no longer has the mark of the batch that it is taking."
                )
            mark.check_move(delivery, where)
            reply = _evaluate(client, *call, mark.token or "", is_last, 1)
        if reply:
            name, key = commands[reply[1] - 1][:2]
            error = reply[2].decode(errors="replace")
            if is_transient_reply(error):
                raise ResponseError(error)
            raise ServiceError(
                f"Redis refused {name!s} on the key {key!r:.200}: {error}. Once that is put right, "
                "a restart goes on from this command."
            )
        before += len(commands)


def _progress_key(delivery: Delivery) -> str:
    return f"dstreams:progress:{delivery.run}:{delivery.sink}"


def _evaluate(client: "redis.Redis", *arguments: Any) -> Any:
    from hiredis import pack_command

    # Sent whole each time, since the server's cache of scripts can vanish. Packed here, since the
    # client would first handle each key in Python.
    connection: Any = client.connection
    call: Any = ("EVAL", _SCRIPT, *arguments)
    connection.send_packed_command([pack_command(call)])
    return connection.read_response(disable_decoding=True)


def _as_string(text: str | bytes) -> str | msgspec.Raw:
    """Lua's MessagePack has no type for bytes, and its strings hold any."""
    return text if isinstance(text, str) else msgspec.Raw(b"\xdb" + len(text).to_bytes(4) + text)
