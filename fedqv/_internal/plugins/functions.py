"""A function's text and syntax, as far as its source still matches the code in memory."""

import ast
import inspect
import linecache
from functools import lru_cache
from types import CodeType
from typing import Any


def source_of(code: CodeType) -> str | None:
    """A function's text, if its file or its notebook's cell still compiles to this code."""
    lines = _matching_lines(code)
    return "".join(inspect.getblock(lines[code.co_firstlineno - 1 :])) if lines else None


def syntax_of(code: CodeType) -> list[ast.AST]:
    """Its definition, with any others that start on the same line. Empty if it has no source."""
    return _definitions_in("".join(_matching_lines(code))).get(code.co_firstlineno, [])


def bytecode_of(code: CodeType) -> list[Any]:
    """What stands for a function that has no source."""
    return [code.co_code, code.co_names, [bytecode_of(c) if isinstance(c, CodeType) else c for c in code.co_consts]]


def codes_in(code: CodeType) -> list[CodeType]:
    """Itself, and the functions and comprehensions inside it."""
    return [code, *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in codes_in(inner))]


def names_in(code: CodeType) -> set[str]:
    """The globals and the attributes that it mentions."""
    return {name for each in codes_in(code) for name in each.co_names}


def is_generated(code: CodeType) -> bool:
    """Whether it is one of the methods that `dataclass` makes."""
    return code.co_qualname.startswith("__create_fn__")


def _matching_lines(code: CodeType) -> list[str]:
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)
    return lines if bytecode_of(code) in _functions_in("".join(lines)).get(code.co_firstlineno, []) else []


@lru_cache(64)
def _functions_in(source: str) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    try:
        module = compile(source, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return found
    for code in codes_in(module):
        found.setdefault(code.co_firstlineno, []).append(bytecode_of(code))
    return found


@lru_cache(64)
def _definitions_in(source: str) -> dict[int, list[ast.AST]]:
    found: dict[int, list[ast.AST]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            found.setdefault(first, []).append(node)
    return found
