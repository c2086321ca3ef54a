"""Runs bytecode on nodes instead of values. An operation that is not listed here is not lifted."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from dstreams.lifting import ir
from dstreams.lifting.frontend import calls, captures
from dstreams.lifting.frontend.bytecode import instructions_of, is_ordinary
from dstreams.lifting.frontend.trace import PathEnds, PathTrace
from dstreams.lifting.ir import Expr, Stop, Unliftable
from dstreams.sites import PACKAGE_FOLDER

_DEEPEST_CALL = 12
_LOOP = "has a loop, a comprehension or an inner function"
_WHAT_IT_DOES = {
    **dict.fromkeys(("GET_ITER", "MAKE_FUNCTION", "MAKE_CELL", "LOAD_CLOSURE", "WHILE"), _LOOP),
    **dict.fromkeys(("STORE_GLOBAL", "STORE_DEREF"), "assigns to a variable outside itself"),
    **dict.fromkeys(("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_ATTR"), "changes a value in place"),
    **dict.fromkeys(("CALL_FUNCTION_EX", "UNPACK_EX", "LIST_APPEND"), "unpacks with `*`"),
    "IMPORT_NAME": "imports a module. Move the import to the top of the file",
    "BEFORE_WITH": "has a `with` block",
}


class _Method(NamedTuple):
    owner: Expr
    name: str


class _Slice(NamedTuple):
    bounds: Sequence[Expr]


def call(
    trace: PathTrace, callee: Expr, args: Sequence[Expr], named: calls.Named, depth: int = 0
) -> Expr:
    return calls.call(trace, partial(_interpret, trace, depth), callee, args, named)


def _interpret(
    trace: PathTrace, depth: int, function: ir.Captured, args: Sequence[Expr], named: calls.Named
) -> Expr:
    code = trace.value_of(function).__code__
    frame = _Frame(trace, function, depth)
    try:
        if not is_ordinary(code):
            raise Unliftable("is a generator")
        if depth > _DEEPEST_CALL:
            raise Unliftable("calls itself, or too many functions inside one another")
        trace.calls += 1
        frame.bind(args, named)
        return frame.run()
    except Unliftable as refusal:
        if depth and _is_in_library(code.co_filename):
            name = trace.name_of(function)
            raise Unliftable(f"calls `{name}`, which is not known to be pure") from None
        refusal.place = refusal.place or (code.co_filename, frame.line)
        raise


def _is_in_library(file: str) -> bool:
    """The user is better served by the line that calls a library than by a line inside it."""
    folders = (inspect.__file__.removesuffix("inspect.py"), PACKAGE_FOLDER)
    return file.startswith(("<frozen", *folders)) or "site-packages" in file


class _Frame:
    def __init__(self, trace: PathTrace, function: ir.Captured, depth: int) -> None:
        self._trace = trace
        self._function = function
        self._depth = depth
        self._code = trace.value_of(function).__code__
        self._variables: dict[str, Expr] = {}
        self._stack: list[Any] = []
        self._keywords: tuple[str, ...] = ()
        self.line: int = self._code.co_firstlineno

    def bind(self, args: Sequence[Expr], named: calls.Named) -> None:
        code, function = self._code, self._trace.value_of(self._function)
        if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            raise Unliftable("takes `*args` or `**kwargs`")
        count = code.co_argcount
        names = code.co_varnames[: count + code.co_kwonlyargcount]
        may_be_named = names[max(len(args), code.co_posonlyargcount) :]
        if len(args) > count or not set(named) <= set(may_be_named):
            raise Unliftable("is called with arguments that it does not take")
        self._variables = dict(zip(names, args, strict=False)) | named
        for index, name in enumerate(names):
            if name in self._variables:
                continue
            if 0 < count - index <= len(function.__defaults__ or ()):
                key: tuple[str, Any] = "__defaults__", index - count
            elif index >= count and name in (function.__kwdefaults__ or ()):
                key = "__kwdefaults__", name
            else:
                raise Unliftable(f"is called without its argument `{name}`")
            self._variables[name] = self._trace.capture(self._function, captures.of_part, key, name)

    def run(self) -> Expr:
        instructions, offset = instructions_of(self._code), 0
        visited: set[int] = set()
        handlers: set[int] = set()
        is_in_handler = False
        while True:
            operations, self.line, following, handler = instructions[offset]
            # Only the user's own function ever runs a handler. It is read for side effects.
            if handler and handler[0] not in handlers:
                handlers.add(handler[0])
                if not self._trace.fork(None):
                    offset, is_in_handler = handler[0], True
                    self._stack[handler[1] :] = [self._trace.add(ir.Record())]
                    continue
            if offset in visited:
                raise Unliftable(_LOOP)
            visited.add(offset)
            offset = following
            for name, value in operations:
                if name == "RETURN_VALUE":
                    if is_in_handler:
                        raise PathEnds(Stop.RAISE)
                    return self._pop()
                if name == "JUMP":
                    offset = value
                elif name != "JUMP_IF":
                    self._execute(name, value)
                elif self._trace.truth(self._pop(), ir.Branch) == value[0]:
                    offset = value[1]
                    break

    def _execute(self, name: str, value: Any) -> None:
        trace, stack = self._trace, self._stack
        match name:
            case "NOP":
                pass
            case "POP_TOP":
                stack.pop()
            case "COPY":
                stack.append(stack[-value])
            case "SWAP":
                stack[-1], stack[-value] = stack[-value], stack[-1]
            case "PUSH_NULL":
                stack.append(None)
            case "STORE_FAST":
                self._variables[value] = self._pop()
            case "DELETE_FAST":
                if self._variables.pop(value, None) is None:
                    raise PathEnds(Stop.RAISE)
            case "UNPACK_SEQUENCE":
                stack += reversed(trace.unpack(self._pop(), value))
            case "LOAD_METHOD":
                owner = self._pop()
                if isinstance(owner, ir.Captured) and not trace.is_data(owner):
                    stack += trace.attribute(owner, value), None
                else:
                    stack += _Method(owner, value), None
            case "KW_NAMES":
                self._keywords = value
            case "CALL_KW":
                self._keywords = tuple(keyword.value for keyword in stack.pop().args)
                stack.append(self._call(value))
            case "BUILD_SLICE":
                stack.append(_Slice(self._pop_many(value)))
            case "RAISE_VARARGS":
                raise PathEnds(Stop.RAISE)
            case "PUSH_EXC_INFO":
                stack.append(stack[-1])
            case "CHECK_EXC_MATCH":
                stack[-1] = trace.add(ir.Record(), plain=True)
            case _:
                stack.append(self._compute(name, value))

    def _compute(self, name: str, value: Any) -> Expr:
        trace = self._trace
        match name:
            case "LOAD_CONST":
                return trace.const(value)
            case "LOAD_FAST":
                if value not in self._variables:
                    raise PathEnds(Stop.RAISE)
                return self._variables[value]
            case "LOAD_GLOBAL":
                return trace.capture(self._function, captures.of_global, value, value)
            case "LOAD_DEREF":
                index = self._code.co_freevars.index(value)
                return trace.capture(self._function, captures.of_cell, index, value)
            case "LOAD_ATTR":
                return trace.attribute(self._pop(), value)
            case "UNARY":
                return trace.unary(value, self._pop())
            case "BINARY" | "IN_PLACE" if value != "@":
                apply = trace.binary if name == "BINARY" else trace.in_place
                return apply(value, *self._pop_many(2))
            case "BINARY_SUBSCR" if isinstance(self._stack[-1], _Slice):
                bounds = self._stack.pop().bounds
                return trace.slice(self._pop(), *bounds)
            case "BINARY_SUBSCR":
                return trace.getitem(*self._pop_many(2))
            case "CALL":
                return self._call(value)
            case "BUILD_TUPLE":
                return trace.tuple_of(*self._pop_many(value))
            case "BUILD_LIST":
                return trace.add(ir.MakeList(self._pop_many(value)))
            case "LIST_EXTEND" if isinstance(self._stack[-1], ir.MakeTuple):
                start, more = self._pop_many(2)
                return trace.add(ir.MakeList(start.args + more.args))
            case "BUILD_MAP":
                parts = self._pop_many(2 * value)
                return self._dict(parts[::2], parts[1::2])
            case "BUILD_CONST_KEY_MAP":
                keys = self._pop()
                names = [*map(trace.const, keys.value)] if isinstance(keys, ir.Const) else keys.args
                return self._dict(names, self._pop_many(value))
            case "CONVERT":
                return trace.call(value, self._pop()) if value else self._pop()
            case "FORMAT_WITH_SPEC":
                return trace.call(format, *self._pop_many(2))
            case "BUILD_STRING":
                return trace.evaluate(ir.Concat(self._pop_many(value)))
        raise Unliftable(_WHAT_IT_DOES.get(name, "uses syntax that is not lifted"))

    def _call(self, count: int) -> Expr:
        args, keywords = self._pop_many(count), self._keywords
        split, self._keywords = count - len(keywords), ()
        named = dict(zip(keywords, args[split:], strict=True))
        # Versions differ in which of the two is the callable. The other is an empty place.
        first, second = self._stack.pop(), self._stack.pop()
        if first is not None and second is not None:
            raise Unliftable(_LOOP)
        callee = first or second
        if isinstance(callee, _Method):
            return self._trace.method(callee.owner, callee.name, args[:split], named)
        return call(self._trace, callee, args[:split], named, self._depth + 1)

    def _dict(self, keys: Sequence[Expr], values: Sequence[Expr]) -> Expr:
        constants = [key.value for key in keys if isinstance(key, ir.Const)]
        if len(constants) < len(keys):
            raise Unliftable("makes a dict whose keys are not constants")
        items = dict(zip(constants, values, strict=True))
        return self._trace.add(ir.MakeDict(tuple(items), tuple(items.values())))

    def _pop(self) -> Expr:
        node = self._stack.pop()
        if not isinstance(node, Expr):
            raise Unliftable("indexes with several slices")
        return node

    def _pop_many(self, count: int) -> tuple[Expr, ...]:
        return tuple(self._pop() for _ in range(count))[::-1]
