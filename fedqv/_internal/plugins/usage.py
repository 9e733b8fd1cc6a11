"""How a function uses the names that it takes from outside, judged by its syntax."""

import ast
import dis
from collections import defaultdict
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from fedqv._internal.plugins.functions import codes_in, names_in, syntax_of

_ADDING = {"append", "appendleft", "extend", "insert", "add", "update", "clear", "write", "writelines", "put"}


class Step(NamedTuple):
    """`.key`, or else `["key"]`."""

    key: str
    is_attribute: bool


class Usage(NamedTuple):
    """What only takes values in, as a log does, is not read. Without a source, everything counts as read whole."""

    reads: dict[str, list[tuple[Step, ...]]]
    """For each global and each variable of its closure, the parts that are read, such as `args.factor`."""
    written: set[str]
    """Those that it binds, or puts values into."""
    read_attributes: set[str]
    """Of any object."""
    written_attributes: set[str]


@lru_cache(4096)
def usage_of(code: CodeType) -> Usage:
    """Of the function, and of those defined inside it."""
    operations = [each for inner in codes_in(code) for each in dis.get_instructions(inner)]
    outer = {each.argval for each in operations if each.opname.endswith(("_GLOBAL", "LOAD_NAME"))}
    outer |= set(code.co_freevars)
    written = {each.argval for each in operations if each.opname == "STORE_GLOBAL"}
    nodes = [node for definition in syntax_of(code) for node in ast.walk(definition)]
    if not nodes:
        return Usage({name: [()] for name in sorted(outer)}, written, names_in(code), names_in(code))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    reads, attributes = defaultdict(list), defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in outer:
            if _only_takes_in(node, parents):
                written.add(node.id)
            else:
                reads[node.id].append(_steps(node, parents))
        elif isinstance(node, ast.Attribute):
            attributes[_only_takes_in(node, parents)].add(node.attr)
    return Usage({name: reads[name] for name in sorted(outer)}, written, attributes[False], attributes[True])


def _only_takes_in(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """Such as `log.append(x)`, `log[key] += x` and `log.setdefault(key, []).append(x)`."""
    while isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        match parent := parents[node]:
            case ast.Attribute(value=inner) | ast.Subscript(value=inner) if inner is node:
                node = parent
            case ast.Call(func=ast.Attribute(attr=method) as inner) if inner is node:
                if isinstance(parents[parent], ast.Expr):
                    return method in (*_ADDING, "setdefault")
                if method != "setdefault":
                    return False
                node = parent
            case _:
                return False
    return True


def _steps(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> tuple[Step, ...]:
    match parent := parents[node]:
        case ast.Attribute(attr=key):
            return Step(key, True), *_steps(parent, parents)
        case ast.Subscript(value=inner, slice=ast.Constant(value=str(key))) if inner is node:
            return Step(key, False), *_steps(parent, parents)
    return ()
