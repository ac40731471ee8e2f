"""Read mmdetection's Python configurations from their syntax tree, without running them."""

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
from .trees import MAX_VALUES, USE_FULL_CONFIG, Unknown, copy_tree, find_base_file, merge_trees, record_base

BASE = "_base_"
PACKAGES = {"mmdet": "mmdetection", "mmrotate": "mmrotate"}  # whose own files a base may name, as PACKAGE::PATH
MAX_EXACT_POWER = 64


def _power(base: float, exponent: float) -> float:
    # math.pow overflows at once, where a power of integers could take any time.
    if isinstance(base, float) or exponent > MAX_EXACT_POWER:
        return math.pow(base, exponent)
    return base**exponent


ARITHMETIC: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: _power,
}
# The built-ins that are safe to call: each returns plain data for plain data. Every sequence becomes a list.
FUNCTIONS: dict[str, Any] = {
    "dict": dict,
    "list": list,
    "tuple": list,
    "len": len,
    "int": int,
    "float": float,
    "min": min,
    "max": max,
    "range": range,
    "zip": zip,
    "enumerate": enumerate,
}
MAX_NUMBER = 1e15
MAX_STATEMENTS = 500


def read_python_config(path: Path, seen: list[Path] | None = None) -> dict[str, Any]:
    """Return a file's variables, merged onto its bases'. `seen` collects the files read so far, to detect cycles."""
    seen = [] if seen is None else seen
    record_base(path, seen)
    return parse_python_config(read_bytes(path, MAX_CONFIG_BYTES), path, seen)


def parse_python_config(text: str | bytes, path: Path, seen: list[Path] | None = None) -> dict[str, Any]:
    """Parse a configuration's source code. `path` is its file, or the checkpoint that contains it."""
    if len(text) > MAX_CONFIG_BYTES:
        raise ZooError(f"{path}: its configuration is over the limit of {MAX_CONFIG_BYTES // 10**6} MB.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in Windows paths
            statements = ast.parse(text).body
        if len(statements) > MAX_STATEMENTS:
            raise ZooError(f"{path}: its configuration is over the limit of {MAX_STATEMENTS} statements.")
        return _Interpreter(path, seen or [path]).read(statements)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ZooError(f"{path}: its configuration is not valid Python: {first_line(error)}.") from None


def evaluate_expression(text: str) -> Any:
    """Evaluate one expression. The result is `Unknown` if that would mean running code."""
    with suppress(SyntaxError, LookupError, NotImplementedError):
        expression = ast.parse(text, mode="eval").body
        return _Interpreter(Path("an eval tag"), [])._evaluate(expression)
    return Unknown(text[:60])


class _Interpreter:
    """Evaluate the subset of Python that configurations use: assignments, literals and simple expressions."""

    def __init__(self, path: Path, seen: list[Path]) -> None:
        self.path = path
        self.seen = seen
        self.variables: dict[str, Any] = {BASE: {}}
        self.num_values = 0  # created by expressions so far

    def read(self, statements: list[ast.stmt]) -> dict[str, Any]:
        for statement in statements:  # as in mmdetection, the bases are known from the first line on
            if _sets_base(statement):
                self._read_bases(self._evaluate(statement.value))  # type: ignore[attr-defined]
        for statement in statements:
            if _sets_base(statement):
                continue
            try:
                self._execute(statement)
            except (LookupError, TypeError, NotImplementedError):
                code = ast.unparse(statement).splitlines()[0][:80]
                raise ZooError(
                    f"{self.path}, line {statement.lineno}: this statement would have to be run, and a configuration "
                    f"is only parsed: `{code}`. {USE_FULL_CONFIG}"
                ) from None
        variables = copy_tree(self.variables, self.path)
        return merge_trees(variables.pop(BASE), variables)

    def _read_bases(self, names: Any) -> None:
        for name in names if isinstance(names, list) else [names]:
            package, _, path_in_package = str(name).partition("::")
            if package not in PACKAGES or not path_in_package:
                base_path = find_base_file(self.path, str(name))
                self.variables[BASE] |= read_python_config(base_path, self.seen)
                continue
            try:
                self.variables[BASE] |= official_config(PACKAGES[package], path_in_package)
            except ZooError as error:
                raise ZooError(f"{self.path}: it builds on {name}. {error}") from None

    def _execute(self, statement: ast.stmt) -> None:
        """Apply an assignment or a `del`, skip an import or a docstring, and raise NotImplementedError for the rest."""
        match statement:
            case ast.Assign(targets=targets, value=value):
                result = self._evaluate(value)
                for target in targets:
                    container, key = self._locate(target)
                    container[key] = result
            case ast.Delete(targets=targets):
                for target in targets:
                    container, key = self._locate(target)
                    del container[key]
            case ast.Expr(
                value=ast.Call(func=ast.Attribute(value=ast.Name() as owner, attr="update"), args=[ast.DictComp()])
            ):
                _forget_values(self._evaluate(owner), statement)  # as Swin's configurations fill the optimiser's keys
            case ast.Expr(value=ast.Constant()) | ast.Import() | ast.ImportFrom():
                pass
            case _:
                raise NotImplementedError

    def _locate(self, node: ast.expr) -> tuple[Any, Any]:
        """Return the dict or list that contains `a`, `a.b` or `a[b]`, and the key or index in it."""
        match node:
            case ast.Name(id=name):
                return self.variables, name
            case ast.Attribute(value=container, attr=key):
                return self._evaluate(container), key
            case ast.Subscript(value=container, slice=key):
                return self._evaluate(container), _as_key(self._evaluate(key))
        raise NotImplementedError

    def _evaluate(self, node: ast.expr) -> Any:
        """Return an expression's value as plain data, with lists for tuples, or `Unknown` if it would have to run."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                return [self._evaluate(element) for element in elements]
            case ast.Set(elts=[ast.Set(elts=[reference])]):  # {{_base_.name}}
                return self._evaluate(reference)
            case ast.Dict(keys=keys, values=values):
                names = [None if key is None else _as_key(self._evaluate(key)) for key in keys]
                return self._dict(names, values, node)
            case ast.Call(func=ast.Name(id="dict"), args=[]):
                return self._keywords(node)
            case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS and name not in self.variables:
                return self._call(FUNCTIONS[name], node)
            case ast.ListComp(generators=[ast.comprehension(target=ast.Name(id=name), ifs=[]) as loop]):
                return self._comprehension(name, self._evaluate(loop.iter), node)
            case ast.Call(func=ast.Attribute(value=owner)) if isinstance(self._evaluate(owner), dict | list):
                raise NotImplementedError  # a method may change its owner
            case ast.Name() | ast.Attribute() | ast.Subscript():
                container, key = self._locate(node)
                if isinstance(container, list) and isinstance(key, int):
                    return container[key]
                if isinstance(container, dict) and key in container:
                    return container[key]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _arithmetic(ast.Sub, 0, self._evaluate(operand), node)
            case ast.BinOp(left=left, op=op, right=right):
                result = _arithmetic(type(op), self._evaluate(left), self._evaluate(right), node)
                return self._count(result)
        return _unknown(node)

    def _keywords(self, node: ast.Call) -> Any:
        names = [keyword.arg for keyword in node.keywords]
        values = [keyword.value for keyword in node.keywords]
        return self._dict(names, values, node)

    def _call(self, function: Any, node: ast.Call) -> Any:
        arguments = [self._count(self._evaluate(argument)) for argument in node.args]
        keywords = self._keywords(node)
        if any(isinstance(value, Unknown) for value in (*arguments, keywords)):
            return _unknown(node)
        try:
            result = function(*arguments, **keywords)
            if function in (range, zip, enumerate):
                items = islice(result, MAX_VALUES + 1)
                result = [list(item) if type(item) is tuple else item for item in items]
        except (TypeError, ValueError, OverflowError):
            return _unknown(node)
        return self._count(result)

    def _comprehension(self, name: str, items: Any, node: ast.ListComp) -> Any:
        """Evaluate `[element for name in items]`, counting its values against the limit beforehand."""
        if not isinstance(items, list):
            return _unknown(node)
        values_per_item = sum(isinstance(child, ast.expr) for child in ast.walk(node.elt))
        self.num_values += len(items) * values_per_item
        outer, result = self.variables, []
        for item in self._count(items):
            self.variables = outer | {name: item}
            result.append(self._evaluate(node.elt))
        self.variables = outer
        return result

    def _count(self, value: Any) -> Any:
        """Return `value` after counting its length against the limit of MAX_VALUES."""
        self.num_values += len(value) if isinstance(value, str | list | dict) else 0
        if self.num_values > MAX_VALUES:
            raise ZooError(f"{self.path}: its configuration is over the limit of {MAX_VALUES:,} values.")
        return value

    def _dict(self, keys: list[Any], values: list[ast.expr], node: ast.expr) -> Any:
        # A key of None stands for `**value`.
        result = {}
        for key, value in zip(keys, map(self._evaluate, values), strict=True):
            if key is not None:
                result[key] = value
            elif isinstance(value, dict):
                result |= self._count(value)
            else:
                return _unknown(node)
        return result


def _sets_base(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name == BASE
    return False


def _forget_values(values: Any, statement: ast.stmt) -> None:
    """Mark a dict as changed by code, in place, so that it is an error only if the model needs it."""
    if not isinstance(values, dict):
        raise NotImplementedError
    unknown = Unknown(f"the result of line {statement.lineno}")
    values |= dict.fromkeys([*values, _as_key(unknown)], unknown)


def _as_key(value: Any) -> Any:
    return value if isinstance(value, str | int) else Unknown("a computed key")


def _arithmetic(op: type, left: Any, right: Any, node: ast.expr) -> Any:
    """Apply the `ast` operator `op`. The result is `Unknown` for other operands, or where it could be huge."""
    if op is ast.Add and type(left) is type(right) and type(left) in (str, list):
        return left + right
    repeats_list = op is ast.Mult and type(left) is list and type(right) is int
    if repeats_list and len(left) * right <= MAX_VALUES:
        return left * right
    are_numbers = all(isinstance(value, int | float) and abs(value) < MAX_NUMBER for value in (left, right))
    if op in ARITHMETIC and are_numbers:
        with suppress(ArithmeticError, ValueError):
            return ARITHMETIC[op](left, right)
    return _unknown(node)


def _unknown(node: ast.expr) -> Unknown:
    return Unknown(f"the expression in line {node.lineno}")
