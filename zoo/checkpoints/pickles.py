"""Read a pickle as plain data.

A pickle is a small program that names classes and functions to call. Here nothing is imported or called: each name
stays a `Name` and each call a `Call`. Python's own unpickler is not used, even with a list of allowed names, since a
few bytes can make it ask for gigabytes or hash a tuple for ever.
"""

import pickletools
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

MAX_STEPS = 2_000_000  # a checkpoint with 1,000 tensors and its optimiser's state takes 100,000
MAX_LINE = 100_000
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
SHORT_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
# The opcodes whose names end in one of these push their argument.
LITERALS = (
    "INT",
    "INT1",
    "INT2",
    "LONG",
    "LONG1",
    "LONG4",
    "FLOAT",
    "STRING",
    "UNICODE",
    "UNICODE8",
    "BYTES",
    "BYTES8",
    "BYTEARRAY8",
)


class BadPickle(Exception):
    """A damaged or unsupported pickle. The message gives the cause, without the file's name."""


@dataclass(eq=False, repr=False)
class Name:
    """A class or function that the file names."""

    text: str


@dataclass(eq=False, repr=False)
class Call:
    """An object that the file would have made by calling `name`."""

    name: str
    arguments: tuple = ()
    state: Any = None
    items: dict = field(default_factory=dict)  # if it is a kind of dict


@dataclass(eq=False, repr=False)
class Reference:
    """Data that is kept outside the pickle, as torch keeps its tensors' values."""

    key: Any


def read_pickle(file: IO[bytes], size: int, references: list[Reference] | None = None) -> Any:
    """Read the next pickle in a file of `size` bytes, and append its persistent references to `references`."""
    machine = _StackMachine([] if references is None else references)
    operations = pickletools.genops(_BoundedFile(file, size))  # type: ignore[arg-type]
    try:
        for opcode, argument, _ in islice(operations, MAX_STEPS):
            if opcode.name == "STOP":
                return machine.stack.pop()
            machine.step(opcode.name, argument)
    except (ValueError, IndexError, KeyError, TypeError, OverflowError) as error:
        raise BadPickle(f"its pickle cannot be read ({str(error)[:80]})") from None
    raise BadPickle(f"its pickle is over the limit of {MAX_STEPS:,} steps")


class _BoundedFile:
    """A file that rejects a read longer than itself, before any memory is allocated for it."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self.file = file
        self.size = size

    def read(self, count: int) -> bytes:
        if count > self.size:
            raise ValueError(f"it announces {count} bytes")
        return self.file.read(count)

    def readline(self) -> bytes:
        return self.file.readline(MAX_LINE)


class _StackMachine:
    def __init__(self, references: list[Reference]) -> None:
        self.references = references
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        """Apply one pickle opcode, by its name in `pickletools`, to the stack."""
        if opcode in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
            # MEMOIZE has no argument. The modulo keeps a crafted file from choosing huge keys with one hash.
            index = len(self.memo) if argument is None else argument % 2**32
            self.memo[index] = self.stack[-1]
        elif opcode == "MARK":
            self.marks.append(len(self.stack))
        elif opcode in ("APPEND", "APPENDS", "ADDITEMS"):
            values = self._pop(1) if opcode == "APPEND" else self._pop_to_mark()
            if isinstance(self.stack[-1], list):
                self.stack[-1].extend(values)
        elif opcode in ("SETITEM", "SETITEMS"):
            values = self._pop(2) if opcode == "SETITEM" else self._pop_to_mark()
            target = self.stack[-1]
            _set_items(target.items if isinstance(target, Call) else target, values)
        elif opcode == "BUILD":
            state = self.stack.pop()
            if isinstance(self.stack[-1], Call):
                self.stack[-1].state = state
        elif opcode == "POP":
            self.stack.pop()
        elif opcode == "POP_MARK":
            self._pop_to_mark()
        elif opcode not in ("PROTO", "FRAME", "READONLY_BUFFER"):
            self.stack.append(self._new_value(opcode, argument))

    def _new_value(self, opcode: str, argument: Any) -> Any:
        """Return the value that an opcode pushes, after popping its operands."""
        if opcode in CONSTANTS:
            return CONSTANTS[opcode]
        if opcode.endswith(LITERALS):
            return argument
        if opcode in SHORT_TUPLES:
            return tuple(self._pop(SHORT_TUPLES[opcode]))
        match opcode:
            case "GET" | "BINGET" | "LONG_BINGET":
                return self.memo[argument]
            case "DUP":
                return self.stack[-1]
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "LIST" | "FROZENSET":
                return self._pop_to_mark()
            case "TUPLE":
                return tuple(self._pop_to_mark())
            case "EMPTY_DICT":
                return {}
            case "DICT":
                return _set_items({}, self._pop_to_mark())
            case "GLOBAL":
                return Name(argument.replace(" ", "."))
            case "STACK_GLOBAL":
                return Name(".".join(part[:200] for part in self._pop(2)))
            case "BINPERSID":
                self.references.append(Reference(self.stack.pop()))
                return self.references[-1]
            case "REDUCE" | "NEWOBJ":
                return _call(*self._pop(2))
            case "NEWOBJ_EX":
                return _call(*self._pop(3)[:2])
            case "INST" | "OBJ":
                return Call("an old-style class", tuple(self._pop_to_mark()))
        raise ValueError(f"it uses {opcode}")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        return self._pop(len(self.stack) - self.marks.pop())


def _call(function: Any, arguments: Any) -> Any:
    name = function.text if isinstance(function, Name) else "an unnamed function"
    if not isinstance(arguments, tuple):
        raise ValueError(f"the arguments of {name} are not a tuple")
    return Call(name, arguments)


def _set_items(target: Any, keys_and_values: list[Any]) -> Any:
    # Only string keys are kept: hashing others could take any time, and no checkpoint needs them.
    if not isinstance(target, dict):
        raise ValueError("it sets items on something that is not a dict")
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        if isinstance(key, str):
            target[key] = value
    return target
