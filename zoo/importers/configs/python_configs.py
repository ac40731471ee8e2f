"""mmdetection's configurations, which are Python files. They are read from their syntax tree."""

import ast
import math
import operator
import warnings
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ...errors import ZooError, first_line
from ...text_files import MAX_CONFIG_BYTES, read_bytes
from .official import official_config
from .trees import MAX_VALUES, Unknown, base_file, copied, merged, note_base

BASE = "_base_"
IN_PACKAGE = "mmdet::"
ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: math.pow(base, power) if isinstance(base, float) or power > 64 else base**power,
}
# Each gives plain data from plain data. Those that give sequences give lists, as tuples are lists here.
FUNCTIONS: dict[str, Any] = {"dict": dict, "list": list, "tuple": list, "len": len, "int": int, "float": float}
FUNCTIONS |= {"min": min, "max": max, "range": range, "zip": zip, "enumerate": enumerate}
MAX_NUMBER = 1e15
MAX_STATEMENTS = 500


def read_python_config(path: Path, seen: list[Path] | None = None) -> dict[str, Any]:
    seen = [] if seen is None else seen
    note_base(path, seen)
    return parse_python_config(read_bytes(path, MAX_CONFIG_BYTES), path, seen)


def parse_python_config(text: str | bytes, path: Path, seen: list[Path] | None = None) -> dict[str, Any]:
    """Gives the values in a configuration's text. `path` is its own file, or the checkpoint that holds it."""
    if len(text) > MAX_CONFIG_BYTES:
        raise ZooError(f"{path}: its configuration is over the limit of {MAX_CONFIG_BYTES // 10**6} MB.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in Windows paths
            statements = ast.parse(text).body
        if len(statements) > MAX_STATEMENTS:
            raise ZooError(f"{path}: its configuration is over the limit of {MAX_STATEMENTS} statements.")
        return _File(path, seen or [path]).read(statements)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ZooError(f"{path}: its configuration is not valid Python: {first_line(error)}.") from None


def expression_value(text: str) -> Any:
    """Gives the value of one expression, if it needs no running."""
    with suppress(SyntaxError, LookupError, NotImplementedError):
        return _File(Path("an eval tag"), [])._value(ast.parse(text, mode="eval").body)
    return Unknown(text[:60])


class _File:
    def __init__(self, path: Path, seen: list[Path]) -> None:
        self.path = path
        self.seen = seen
        self.variables: dict[str, Any] = {BASE: {}}
        self.copies = 0  # of values that expressions have made

    def read(self, statements: list[ast.stmt]) -> dict[str, Any]:
        for statement in statements:  # as in mmdetection, the bases are known from the first line on
            if _sets_base(statement):
                self._read_bases(self._value(statement.value))  # type: ignore[attr-defined]
        for statement in statements:
            if _sets_base(statement):
                continue
            try:
                self._follow(statement)
            except (LookupError, TypeError, NotImplementedError):
                raise ZooError(
                    f"{self.path}, line {statement.lineno}: this needs running, and a configuration is only parsed: "
                    f"{ast.unparse(statement).splitlines()[0][:80]} Give the whole dump that training wrote."
                ) from None
        own = copied(self.variables, self.path)
        return merged(own.pop(BASE), own)

    def _read_bases(self, names: Any) -> None:
        for name in names if isinstance(names, list) else [names]:
            if not str(name).startswith(IN_PACKAGE):
                self.variables[BASE] |= read_python_config(base_file(self.path, str(name)), self.seen)
                continue
            try:
                self.variables[BASE] |= official_config("mmdetection", name.removeprefix(IN_PACKAGE))
            except ZooError as error:
                raise ZooError(f"{self.path}: it builds on {name}. {error}") from None

    def _follow(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=targets, value=value):
                result = self._value(value)
                for target in targets:
                    holder, key = self._place(target)
                    holder[key] = result
            case ast.Delete(targets=targets):
                for target in targets:
                    holder, key = self._place(target)
                    del holder[key]
            case ast.Expr(value=ast.Constant()) | ast.Import() | ast.ImportFrom():
                pass
            case _:
                raise NotImplementedError

    def _place(self, node: ast.expr) -> tuple[Any, Any]:
        """Gives the dict or list that holds `a`, `a.b` or `a[b]`, and the key there."""
        match node:
            case ast.Name(id=name):
                return self.variables, name
            case ast.Attribute(value=holder, attr=key):
                return self._value(holder), key
            case ast.Subscript(value=holder, slice=key):
                return self._value(holder), _as_key(self._value(key))
        raise NotImplementedError

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                return [self._value(each) for each in elements]
            case ast.Set(elts=[ast.Set(elts=[reference])]):  # {{_base_.name}}
                return self._value(reference)
            case ast.Dict(keys=keys, values=values):
                return self._dict([None if key is None else _as_key(self._value(key)) for key in keys], values, node)
            case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
                return self._dict([each.arg for each in keywords], [each.value for each in keywords], node)
            case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS and name not in self.variables:
                return self._called(FUNCTIONS[name], node)
            case ast.ListComp(generators=[ast.comprehension(target=ast.Name(id=name), ifs=[]) as loop]):
                return self._for_each(name, self._value(loop.iter), node)
            case ast.Call(func=ast.Attribute(value=owner)) if isinstance(self._value(owner), dict | list):
                raise NotImplementedError  # a method may change its owner
            case ast.Name() | ast.Attribute() | ast.Subscript():
                holder, key = self._place(node)
                if (isinstance(holder, list) and isinstance(key, int)) or (isinstance(holder, dict) and key in holder):
                    return holder[key]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _computed(ast.Sub, 0, self._value(operand), node)
            case ast.BinOp(left=left, op=kind, right=right):
                return self._counted(_computed(type(kind), self._value(left), self._value(right), node))
        return _unknown(node)

    def _called(self, function: Any, node: ast.Call) -> Any:
        arguments = [self._counted(self._value(each)) for each in node.args]
        keywords = self._dict([each.arg for each in node.keywords], [each.value for each in node.keywords], node)
        if any(isinstance(each, Unknown) for each in (*arguments, keywords)):
            return _unknown(node)
        try:
            result = function(*arguments, **keywords)
            if function in (range, zip, enumerate):
                result = [list(each) if type(each) is tuple else each for each in islice(result, MAX_VALUES + 1)]
        except (TypeError, ValueError, OverflowError):
            return _unknown(node)
        return self._counted(result)

    def _for_each(self, name: str, items: Any, node: ast.ListComp) -> Any:
        if not isinstance(items, list):
            return _unknown(node)
        self.copies += len(items) * sum(isinstance(each, ast.expr) for each in ast.walk(node.elt))
        outer, result = self.variables, []
        for item in self._counted(items):
            self.variables = outer | {name: item}
            result.append(self._value(node.elt))
        self.variables = outer
        return result

    def _counted(self, value: Any) -> Any:
        self.copies += len(value) if isinstance(value, str | list | dict) else 0
        if self.copies > MAX_VALUES:
            raise ZooError(f"{self.path}: its configuration is over the limit of {MAX_VALUES:,} values.")
        return value

    def _dict(self, keys: list[Any], values: list[ast.expr], node: ast.expr) -> Any:
        # A key of None stands for `**value`.
        result = {}
        for key, value in zip(keys, map(self._value, values), strict=True):
            if key is not None:
                result[key] = value
            elif isinstance(value, dict):
                result |= self._counted(value)
            else:
                return _unknown(node)
        return result


def _sets_base(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name == BASE
    return False


def _as_key(value: Any) -> Any:
    return value if isinstance(value, str | int) else Unknown("a computed key")


def _computed(kind: type, left: Any, right: Any, node: ast.expr) -> Any:
    if kind is ast.Add and type(left) is type(right) and type(left) in (str, list):
        return left + right
    if kind is ast.Mult and type(left) is list and type(right) is int and len(left) * right <= MAX_VALUES:
        return left * right
    are_numbers = all(isinstance(each, int | float) and abs(each) < MAX_NUMBER for each in (left, right))
    if kind in ARITHMETIC and are_numbers:
        with suppress(ArithmeticError, ValueError):
            return ARITHMETIC[kind](left, right)
    return _unknown(node)


def _unknown(node: ast.expr) -> Unknown:
    return Unknown(f"the expression in line {node.lineno}")
