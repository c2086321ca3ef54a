"""Runs a batch's commands, each exactly once.

Redis undoes nothing when a command fails, in a transaction or in a script. So a script counts the
commands that have run, beside their effects, and a repeat goes on after them.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec

from dstreams.errors import ServiceError
from dstreams.services.redis import is_transient_reply
from dstreams.sinks.contract import Delivery
from dstreams.sinks.redis.commands import Command, keys_of

if TYPE_CHECKING:
    import redis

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


def in_scripts(commands: list[Command]) -> Iterator[list[Command]]:
    start = size = 0
    for end, length in enumerate(map(len, commands), 1):
        size += length
        if size >= _ARGUMENTS_PER_SCRIPT or end == len(commands):
            yield commands[start:end]
            start, size = end, 0


def run_once(client: "redis.Redis", delivery: Delivery, scripts: Iterable[list[Command]]) -> None:
    from redis import ResponseError

    progress, before = f"dstreams:progress:{delivery.run}:{delivery.sink}", 0
    for commands in scripts:
        keys = set(chain.from_iterable(map(keys_of, commands)))
        arguments = (progress, *keys, delivery.time, before, _packed(commands))
        # Sent whole each time, since the server's cache of scripts can vanish.
        failure: Any = client.eval(_SCRIPT, len(keys) + 1, *arguments)
        if failure:
            name, key = commands[failure[0] - 1][:2]
            reply = failure[1].decode(errors="replace")
            if is_transient_reply(reply):
                raise ResponseError(reply)
            raise ServiceError(
                f"Redis refused {name!s} on the key {key!r:.200}: {reply}. Once that is put right, "
                "a restart goes on from this command."
            )
        before += len(commands)


def _packed(commands: list[Command]) -> bytes:
    if bytes not in set(map(type, chain.from_iterable(commands))):
        return msgspec.msgpack.encode(commands)
    return msgspec.msgpack.encode([list(map(_as_string, command)) for command in commands])


def _as_string(text: str | bytes) -> str | msgspec.Raw:
    """Lua's MessagePack has no type for bytes, and its strings hold any."""
    return text if isinstance(text, str) else msgspec.Raw(b"\xdb" + len(text).to_bytes(4) + text)
