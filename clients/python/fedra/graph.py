"""The steps of a study, as a graph whose nodes are pieces of DML. `script` turns it into text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING

from fedra.origin import Origin

if TYPE_CHECKING:
    from fedra.federation import Federation

# A name that DML takes for a variable, a function or an argument.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.]{0,200}")
_KEYWORDS = {
    "if",
    "else",
    "while",
    "for",
    "parfor",
    "function",
    "return",
    "source",
    "TRUE",
    "FALSE",
    "pi",
    "Inf",
    "NaN",
}

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


class Binding(IntEnum):
    """How tightly an expression of DML holds together, from the loosest."""

    ANY = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    MATRIX_PRODUCT = auto()
    SIGN = auto()
    POWER = auto()
    ATOM = auto()
    VARIABLE = auto()


_OPERATORS = {
    "|": Binding.OR,
    "&": Binding.AND,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], Binding.COMPARISON),
    **dict.fromkeys(["+", "-"], Binding.SUM),
    **dict.fromkeys(["*", "/"], Binding.PRODUCT),
    "%*%": Binding.MATRIX_PRODUCT,
    "^": Binding.POWER,
}


class Form(Enum):
    EXPRESSION = auto()
    """It is written where it is used, unless it is long or used twice."""
    STATEMENT = auto()
    """It always gets a variable, as a table or a model does."""
    UPDATE = auto()
    """An assignment to a part of its first operand."""
    RESULT = auto()
    """One of the several results of its operand."""


@dataclass(frozen=True)
class Operand:
    node: Node
    needs: Binding = Binding.ANY


@dataclass(frozen=True)
class InputFile:
    """A file that goes to the coordinator with the script, and so to the stewards."""

    stem: str
    contents: bytes = field(repr=False)


Part = str | Operand | InputFile


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    parts: tuple[Part, ...]
    binding: Binding = Binding.ATOM
    form: Form = Form.EXPRESSION
    name: str = "value"
    """What its variable is to be called. A RESULT is the result of this name."""
    results: tuple[str, ...] = ()
    """The names of a call's results, if more than the first is used."""
    column: str | None = None
    """The name of the column, if it only picks one from its operand."""
    federation: Federation | None = None
    origin: Origin = field(default_factory=Origin.of_caller)

    def __post_init__(self) -> None:
        federations = {node.federation for node in self.operands} | {self.federation}
        federations.discard(None)
        if len(federations) > 1:
            raise ValueError("these values belong to different federations; make each from the one that is to run it")
        object.__setattr__(self, "federation", next(iter(federations), None))

    @property
    def operands(self) -> list[Node]:
        return [part.node for part in self.parts if isinstance(part, Operand)]

    def with_operands(self, new: Callable[[Node], Node]) -> Node:
        parts = (Operand(new(part.node), part.needs) if isinstance(part, Operand) else part for part in self.parts)
        return replace(self, parts=tuple(parts))


# The table of `col("name")`, until the column is used in one.
ANY_TABLE = Node(("table",), form=Form.STATEMENT)


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and text not in _KEYWORDS


def as_name(text: str, default: str) -> str:
    """A variable's name that is as close to the text as DML allows."""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", text).strip("_")[:60]
    return name if is_name(name) else default


def quoted(text: str) -> str:
    """A string of DML. All of a user's text goes through here, so none of it can become code."""
    return '"' + text.translate(_ESCAPES) + '"'


def call(function: str, arguments: Sequence[Node] = (), named: Mapping[str, Node] | None = None) -> Node:
    named = named or {}
    for name in (function, *named):
        if not is_name(name):
            raise ValueError(f"{name!r} is no name that DML allows: it takes letters, digits, '_' and '.'")
    parts: list[Part] = [f"{function}("]
    for label, node in [("", node) for node in arguments] + [(f"{name}=", node) for name, node in named.items()]:
        parts += [(", " if len(parts) > 1 else "") + label, Operand(node)]
    return Node((*parts, ")"))


def binary(left: Node, operator: str, right: Node) -> Node:
    binding = _OPERATORS[operator]
    tighter = Binding(binding + 1)
    left_needs = tighter if binding in (Binding.COMPARISON, Binding.POWER) else binding
    return Node((Operand(left, left_needs), f" {operator} ", Operand(right, tighter)), binding)


def unary(operator: str, operand: Node) -> Node:
    return Node((operator, Operand(operand, Binding.ATOM)), Binding.NOT if operator == "!" else Binding.SIGN)


def span(first: Node, last: Node) -> Node:
    """`first:last`, for an index."""
    return Node((Operand(first, Binding.ATOM), ":", Operand(last, Binding.ATOM)))


def index(base: Node, rows: Node | None = None, columns: Node | None = None) -> Node:
    picks = [[Operand(node)] if node else [] for node in (rows, columns)]
    return Node((Operand(base, Binding.VARIABLE), "[", *picks[0], ", ", *picks[1], "]"), name=base.name)


def column(table: Node, name: str) -> Node:
    return Node((Operand(table, Binding.VARIABLE), f"[, {quoted(name)}]"), name=as_name(name, "column"), column=name)


def entry(entries: Node, name: str) -> Node:
    return Node((Operand(entries, Binding.VARIABLE), f"[{quoted(name)}]"))


def with_column(table: Node, name: str, value: Node) -> Node:
    parts = (Operand(table, Binding.VARIABLE), f"[, {quoted(name)}] = ", Operand(value))
    return Node(parts, form=Form.UPDATE, name=table.name)


def statement(node: Node, name: str) -> Node:
    return replace(node, form=Form.STATEMENT, name=name, column=None) if node.form is Form.EXPRESSION else node


def results(call: Node, *names: str) -> list[Node]:
    """A node for each of the first results of a call."""
    whole = replace(call, form=Form.STATEMENT, results=names)
    return [Node((Operand(whole),), form=Form.RESULT, name=name) for name in names]


def untransposed(node: Node) -> Node | None:
    """The operand of a node that is a call of `t`."""
    return node.operands[0] if node.parts[0] == "t(" else None


def transposed(node: Node) -> Node:
    return untransposed(node) or call("t", [node])


def in_order(roots: Iterable[Node], enters: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """Each node once, after its operands. It does not recurse, since a loop can make a chain of any length."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if enters(node):
                stack.extend((operand, False) for operand in reversed(node.operands))


def on_table(expression: Node, table: Node, takes: Callable[[Node, str], bool] = lambda *_: False) -> Node:
    """The expression, with the columns of `col` and those that `takes` accepts read from `table`."""
    new: dict[Node, Node] = {}
    for node in in_order([expression], lambda node: node.form is Form.EXPRESSION):
        if node.column is not None and (node.operands[0] is ANY_TABLE or takes(node.operands[0], node.column)):
            new[node] = node.with_operands(lambda _: table)
        elif node.form is Form.EXPRESSION and any(operand in new for operand in node.operands):
            new[node] = node.with_operands(lambda operand: new.get(operand, operand))
    return new.get(expression, expression)
