"""Runs a batch's commands, each exactly once.

Redis undoes nothing when a command fails, in a transaction or in a script. So a script counts the
commands that have run, beside their effects, and a repeat goes on after them.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from dstreams.errors import ServiceError
from dstreams.services.redis import is_transient_reply
from dstreams.sinks.contract import Delivery
from dstreams.sinks.redis.commands import Command, keys_of
from dstreams.sinks.tables import flattened

if TYPE_CHECKING:
    import redis

# The commands for one call of the script, as MessagePack, and whether any of them holds bytes.
Script = tuple[bytes, bool]

_COMMANDS = msgspec.msgpack.Decoder(list[tuple[Any, ...]])
# A script blocks the server, so it is kept to some milliseconds.
_ARGUMENTS_PER_SCRIPT = 16_384

_SCRIPT = """
local progress, batch, before = KEYS[1], ARGV[1], tonumber(ARGV[2])
local stored = redis.call('HMGET', progress, 'batch', 'commands')
if tonumber(stored[1] or -1) > tonumber(batch) then return end
local done = stored[1] == batch and tonumber(stored[2]) or 0
local commands = cmsgpack.unpack(ARGV[3])
if done >= before + #commands then return end
-- Only a script's first write is refused for want of memory, so the last one cannot fail.
redis.call('HSET', progress, 'batch', batch, 'commands', math.max(done, before))
for index = math.max(done - before, 0) + 1, #commands do
    local command = commands[index]
    local reply = redis.pcall(unpack(command))
    if type(reply) == 'table' and reply.err then
        -- An integer may be added to a counter that holds a float.
        if reply.err:find('not an integer') and command[1]:find('INCRBY$') then
            reply = redis.pcall(command[1] .. 'FLOAT', unpack(command, 2))
        end
        if type(reply) == 'table' then
            redis.call('HSET', progress, 'commands', before + index - 1)
            return {index, reply.err}
        end
    end
end
redis.call('HSET', progress, 'commands', before + #commands)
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


def run_once(client: "redis.Redis", delivery: Delivery, scripts: Iterable[Script]) -> None:
    from hiredis import pack_command
    from redis import ResponseError

    progress, before = f"dstreams:progress:{delivery.run}:{delivery.sink}", 0
    connection: Any = client.connection
    for script in scripts:
        commands, (packed, has_bytes) = commands_in(script), script
        if has_bytes:
            packed = msgspec.msgpack.encode([list(map(_as_string, one)) for one in commands])
        keys = (progress, *set(flattened(map(keys_of, commands))))
        # Sent whole each time, since the server's cache of scripts can vanish. Packed here, since
        # the client would first handle each key in Python.
        call: Any = ("EVAL", _SCRIPT, len(keys), *keys, delivery.time, before, packed)
        connection.send_packed_command([pack_command(call)])
        if failure := connection.read_response():
            name, key = commands[failure[0] - 1][:2]
            reply = failure[1].decode(errors="replace")
            if is_transient_reply(reply):
                raise ResponseError(reply)
            raise ServiceError(
                f"Redis refused {name!s} on the key {key!r:.200}: {reply}. Once that is put right, "
                "a restart goes on from this command."
            )
        before += len(commands)


def _as_string(text: str | bytes) -> str | msgspec.Raw:
    """Lua's MessagePack has no type for bytes, and its strings hold any."""
    return text if isinstance(text, str) else msgspec.Raw(b"\xdb" + len(text).to_bytes(4) + text)
