"""Writes a graph as the short script that a steward reads.

The text depends only on what is asked for, and not on when or where. So the same code gives the same script on made-up
sites and on real ones, today and next week, and an approval goes on holding for it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from fedra.graph import ANY_TABLE, Binding, Form, InputFile, Node, Operand, as_name, in_order
from fedra.origin import Origin

# An expression with more characters than this gets a line of its own. That also keeps it within DML's limit on nesting.
_MAX_INLINE = 100

# About how long a variable's name is, for that estimate.
_NAME_LENGTH = 8


@dataclass
class Line:
    text: str = ""
    spans: list[tuple[int, int, Origin]] = field(default_factory=list)
    """The characters that each node wrote, with operands before the nodes that use them."""


@dataclass
class Script:
    lines: list[Line]
    inputs: dict[str, bytes]
    """The files that it reads, by name."""
    output_names: dict[str, str]
    """Each result's name in the script, by the name that the user gave it."""

    @property
    def text(self) -> str:
        return "".join(line.text + "\n" for line in self.lines)

    def origin(self, line: int, column: int) -> Origin | None:
        """The Python line behind a place in the text. Both numbers count from 1."""
        spans = self.lines[line - 1].spans if 1 <= line <= len(self.lines) else []
        return next((origin for start, end, origin in spans if start < column <= end), None)


def write(outputs: Mapping[str, Node]) -> Script:
    return _Writer(dict(zip(outputs, _merged(list(outputs.values()))))).script()


def _merged(roots: list[Node]) -> list[Node]:
    """The same graph with one node for all that are alike, so that no step is written or run twice."""
    kept: dict[object, Node] = {}
    new: dict[Node, Node] = {}
    for node in in_order(roots):
        if node is ANY_TABLE:
            raise ValueError("`col(...)` means a column only within a table's method; write `table[name]` here")
        own = node.with_operands(new.__getitem__)
        name = own.name if own.form is Form.RESULT else None
        new[node] = kept.setdefault((own.parts, own.form, own.results, name), own)
    return [new[root] for root in roots]


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


class _Writer:
    def __init__(self, outputs: dict[str, Node]) -> None:
        self.outputs = outputs
        self.output_names: dict[str, str] = {}
        for given in outputs:
            name = next(name for name in _numbered(as_name(given, "result")) if name not in self.output_names.values())
            self.output_names[given] = name
        self.stated_names = {node: self.output_names[given] for given, node in reversed(outputs.items())}
        self.nodes = list(in_order(outputs.values()))
        self.named = self._nodes_with_variables()
        self.variables: dict[Node, str] = {}
        # The variables that a later line still reads, and those that are kept for the results.
        self.taken = set(self.stated_names.values())
        self.file_names: dict[InputFile, str] = {}
        self.lines: list[Line] = []

    def _nodes_with_variables(self) -> set[Node]:
        operands = [part for node in self.nodes for part in node.parts if isinstance(part, Operand)]
        uses = Counter(operand.node for operand in operands)
        named = set(self.stated_names) | {operand.node for operand in operands if operand.needs is Binding.VARIABLE}
        lengths: dict[Node, int] = {}
        for node in self.nodes:
            length = sum(len(part) for part in node.parts if isinstance(part, str))
            length += sum(lengths[operand] for operand in node.operands)
            is_plain = node.column is not None or not node.operands
            is_worth_a_line = not is_plain and (uses[node] > 1 and length > 2 * _NAME_LENGTH or length > _MAX_INLINE)
            if node.form is not Form.EXPRESSION or is_worth_a_line:
                named.add(node)
            lengths[node] = _NAME_LENGTH if node in named else length
        return named

    def _variables_read(self, statement: Node) -> list[Node]:
        reached = in_order(statement.operands, lambda node: node not in self.named)
        return [node for node in reached if node in self.named]

    def script(self) -> Script:
        statements = [node for node in self.nodes if node in self.named and node.form is not Form.RESULT]
        reads = {node: self._variables_read(node) for node in statements}
        last_reader = {read: node for node in statements for read in reads[node]}
        picked = {(node.operands[0], node.name): node for node in self.nodes if node.form is Form.RESULT}
        for node in statements:
            for read in reads[node]:
                if last_reader[read] is node and read not in self.stated_names:
                    self.taken.discard(self.variables[read])
            if node.results:
                self._write_call(node, [picked.get((node, name)) for name in node.results])
            else:
                self._write_assignment(node)
        self._write_outputs()
        return Script(self.lines, {name: file.contents for file, name in self.file_names.items()}, self.output_names)

    def _new_variable(self, node: Node | None, wanted: str) -> str:
        stated = self.stated_names.get(node) if node else None
        variable = stated or next(name for name in _numbered(wanted) if name not in self.taken)
        self.taken.add(variable)
        if node:
            self.variables[node] = variable
        return variable

    def _write_assignment(self, node: Node) -> None:
        if node.form is not Form.UPDATE:
            self._write_line(f"{self._new_variable(node, node.name)} = ", node)
            return
        before = self.variables[node.operands[0]]
        variable = self._new_variable(node, node.name if before in self.taken else before)
        if variable != before:
            self.lines.append(Line(f"{variable} = {before}"))
        self._write_line(variable, node, first_part=1)

    def _write_call(self, node: Node, results: list[Node | None]) -> None:
        while results[-1] is None:
            results.pop()
        variables = [self._new_variable(result, name) for result, name in zip(results, node.results)]
        self.taken -= {variable for variable, result in zip(variables, results) if result is None}
        self._write_line(f"[{', '.join(variables)}] = " if len(variables) > 1 else f"{variables[0]} = ", node)

    def _write_outputs(self) -> None:
        line = Line("output(")
        for given, node in self.outputs.items():
            if len(line.text) > _MAX_INLINE:
                self.lines.append(Line(line.text + ",", line.spans))
                line = Line(" " * len("output("))
            elif line.spans:
                line.text += ", "
            start = len(line.text)
            line.text += f"{self.output_names[given]}={self.variables[node]}"
            line.spans.append((start, len(line.text), node.origin))
        self.lines.append(Line(line.text + ")", line.spans))

    def _write_line(self, start: str, node: Node, first_part: int = 0) -> None:
        line = Line(start)
        self._write_parts(line, node, first_part)
        line.spans.append((0, len(line.text), node.origin))
        self.lines.append(line)

    def _write_parts(self, line: Line, node: Node, first_part: int = 0) -> None:
        for part in node.parts[first_part:]:
            if isinstance(part, str):
                line.text += part
            elif isinstance(part, InputFile):
                line.text += f'"{self._file_name(part)}"'
            elif part.node in self.named:
                line.text += self.variables[part.node]
            else:
                start, is_loose = len(line.text), part.node.binding < part.needs
                line.text += "(" * is_loose
                self._write_parts(line, part.node)
                line.text += ")" * is_loose
                if part.node.operands:
                    line.spans.append((start, len(line.text), part.node.origin))

    def _file_name(self, file: InputFile) -> str:
        if file not in self.file_names:
            names = (f"{stem}.model" for stem in _numbered(file.stem))
            self.file_names[file] = next(name for name in names if name not in self.file_names.values())
        return self.file_names[file]
