"""Telling whether a variable still has the value that its file spells out, so that the file's digest covers it."""

import ast
import dataclasses
import sys
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterator
from functools import lru_cache, reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from fedqv._internal.plugins.contents import Contents
from fedqv._internal.plugins.sources import is_users

# What they give follows from their arguments alone.
_MAKERS = (
    *(int, float, dict, list, set, frozenset, tuple, range, Counter, OrderedDict, defaultdict, deque),
    *(Namespace, SimpleNamespace, np.array, np.arange, np.linspace, np.ones, np.zeros, torch.tensor, torch.device),
)
_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda


def is_as_written(holder: Any, key: str, files: Collection[Path]) -> bool:
    """Whether one of the files binds the name once, to a literal or by an import of one, and it has that value now.

    Args:
        holder: A module's globals, or a class.
        key: The variable's name.
        files: The files whose text is in the digest.
    """
    is_class = isinstance(holder, type)
    module = getattr(sys.modules.get(holder.__module__), "__dict__", {}) if is_class else holder
    file = dict.get(module, "__file__") if isinstance(module, dict) else None
    if not isinstance(file, str) or Path(file) not in files:
        return False
    value = vars(holder).get(key) if is_class else holder.get(key)
    scope = (*holder.__qualname__.split("."), key) if is_class else (key,)
    match _only_binding(Path(file).read_bytes(), scope):
        case ast.Assign(value=text) | ast.AnnAssign(value=ast.expr() as text):
            try:
                return (
                    _is_literal(text, module, files) and Contents(_run(text, module)).digest == Contents(value).digest
                )
            except Exception:  # It was never run in this form, as the file has been edited since.
                return False
        case ast.ImportFrom(module=name, level=level, names=aliases):
            package = module["__package__"].rsplit(".", level - 1)[0] if level else None
            origin = sys.modules.get(".".join(filter(None, [package, name])))
            original = next(alias.name for alias in aliases if (alias.asname or alias.name) == key)
            is_imported = origin is not None and getattr(origin, original, None) is value
            return is_imported and (not is_users(origin) or is_as_written(vars(origin), original, files))
    return False


@lru_cache(1024)
def _only_binding(source: bytes, names: tuple[str, ...]) -> ast.AST | None:
    """The statement behind `Outer.Inner.name`, unless there are several or it is conditional."""
    try:
        scope: Any = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    for name in names:
        binding = [statement for statement in getattr(scope, "body", []) for _ in _bindings(statement, name)]
        scope = binding[0] if len(binding) == 1 else None
    return scope


def _bindings(node: ast.AST, name: str) -> Iterator[ast.AST]:
    is_target = isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
    if is_target or (getattr(node, "asname", None) or getattr(node, "name", None)) == name:
        yield node
    for child in () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node):
        yield from _bindings(child, name)


def _is_literal(node: ast.AST, module: dict[str, Any], files: Collection[Path]) -> bool:
    if not isinstance(node, ast.Name | ast.Attribute):
        return all(_is_literal(child, module, files) for child in ast.iter_child_nodes(node))
    first, *attributes = ast.unparse(node).split(".")
    if not first.isidentifier() or not all(map(str.isidentifier, attributes)):
        return False
    maker = reduce(getattr, attributes, _run(ast.Name(first, ast.Load()), module))
    return any(maker is each for each in _MAKERS) or _is_plain_dataclass(maker, files)


def _is_plain_dataclass(cls: Any, files: Collection[Path]) -> bool:
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)) or hasattr(cls, "__post_init__"):
        return False
    optional = [each for each in dataclasses.fields(cls) if each.default is not each.default_factory]
    return all(is_as_written(cls, each.name, files) for each in optional)


def _run(expression: ast.expr, module: dict[str, Any]) -> Any:
    return eval(ast.unparse(expression), module)
