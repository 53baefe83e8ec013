"""Reads a YAML file as text, lists and mappings that know their place, so that errors can name it.

No object is ever constructed from the file, and a scalar means what its reader asks for, whatever its quotes.
"""

import codecs
import math
import os
import re
import reprlib
from collections.abc import Collection
from dataclasses import dataclass, field

import yaml

from widestep._base.errors import suggestion

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_ENTRIES = 50_000  # counted each time they are read, because aliases multiply them

_STANDARD = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_STANDARD + kind for kind in ("map", "seq", "str", "int", "float", "bool", "null", "timestamp")}
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_BYTE_ORDER_MARKS = {  # UTF-32's come first, because one of them starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class _ShallowLoader(yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self.depth == MAX_DEPTH:
            raise yaml.MarkedYAMLError(None, None, f"it nests more than {MAX_DEPTH} deep", self.get_mark())
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


@dataclass
class _File:
    name: str
    entries_read: int = 0


@dataclass(frozen=True)
class Entry:
    """A value in a file, and the keys that lead to it."""

    node: yaml.Node = field(repr=False)  # the repr of a node expands its aliases
    file: _File
    keys: str = ""

    def error(self, problem: str) -> ValueError:
        line = self.node.start_mark.line + 1
        return ValueError(f"{self.file.name}, line {line}: {self.keys or 'the file'} {problem}")

    def mismatch(self, expected: str) -> ValueError:
        if isinstance(self.node, yaml.ScalarNode):
            found = reprlib.repr(self.node.value) if self.node.value else "empty"
        else:
            found = "a mapping" if self.is_mapping else "a list"
        return self.error(f"is {found}, but must be {expected}")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_null(self) -> bool:
        return self.node.tag == _STANDARD + "null"

    def mapping(self) -> dict[str, "Entry"]:
        """The values by key, with those that `<<` merges in."""
        return self._merged(MAX_DEPTH)

    def _merged(self, depth_left: int) -> dict[str, "Entry"]:
        if not isinstance(self._plain(), yaml.MappingNode):
            raise self.mismatch("a mapping of keys to values")
        if not depth_left:
            raise self.error(f"merges mappings more than {MAX_DEPTH} deep")
        own: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for key, value in self.node.value:
            if key.tag == _STANDARD + "merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    for name, entry in self._child(source, self.keys)._merged(depth_left - 1).items():
                        merged.setdefault(name, entry)
            elif not isinstance(key, yaml.ScalarNode):
                raise self._child(key, self.keys).error("has a key that is not a name")
            elif key.value in own:
                raise self._child(key, self.keys).error(f"has the key {key.value!r} twice")
            else:
                own[key.value] = self._child(value, f"{self.keys}.{key.value}" if self.keys else key.value)
        return merged | own

    def fields(
        self, required: Collection[str], optional: Collection[str] = (), nullable: Collection[str] = ()
    ) -> dict[str, "Entry"]:
        """A mapping that has these keys and no others. One of `nullable` counts as absent where it is null."""
        found, known = self.mapping(), [*required, *optional]
        for key, entry in found.items():
            if key not in known:
                raise entry.error(f"is an unknown key; {suggestion(key, known)}")
        found = {key: entry for key, entry in found.items() if not (key in nullable and entry.is_null)}
        for key in required:
            if key not in found:
                raise self.error(f"lacks the key {key!r}")
        return found

    def items(self) -> list["Entry"]:
        if not isinstance(self._plain(), yaml.SequenceNode):
            raise self.mismatch("a list")
        return [self._child(node, f"{self.keys}[{index}]") for index, node in enumerate(self.node.value)]

    def text(self, expected: str = "text") -> str:
        if not isinstance(self._plain(), yaml.ScalarNode):
            raise self.mismatch(expected)
        return self.node.value.strip()

    def number(self) -> float:
        """Always decimal: YAML 1.1 would take 010 for 8, and 1e-3 for text."""
        text = self.text("a number")
        if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            raise self.mismatch("a finite number")
        return float(text)

    def boolean(self) -> bool:
        words = yaml.SafeLoader.bool_values | {"0": False, "1": True, "0.0": False, "1.0": True}
        word = self.text("true or false").lower()
        if word not in words:
            raise self.mismatch("true or false")
        return words[word]

    def one_of(self, words: Collection[str]) -> str:
        expected = " or ".join(map(repr, words))
        word = self.text(expected).lower()
        if word not in words:
            raise self.mismatch(expected)
        return word

    def _plain(self) -> yaml.Node:
        if self.node.tag not in _PLAIN_TAGS:
            raise self.error(f"has the tag {self.node.tag!r}, but only plain values are read")
        return self.node

    def _child(self, node: yaml.Node, keys: str) -> "Entry":
        # Long text counts for more, so that aliases of it cannot make the reading slow either.
        self.file.entries_read += 1 + (len(keys) + len(node.value) * isinstance(node, yaml.ScalarNode)) // 256
        if self.file.entries_read > MAX_ENTRIES:
            raise self.error(f"takes the file past {MAX_ENTRIES} entries, with its aliases expanded")
        return Entry(node, self.file, keys)


def read_yaml(path: str | os.PathLike[str]) -> Entry:
    """The root of the file's one document."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a Path, not {type(path).__name__}")
    name = os.fspath(path)
    with open(name, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{name} is larger than the limit of {MAX_BYTES // 1024} KiB")
    encoding = next((each for mark, each in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), "utf-8-sig")
    # A legacy code page can show only in comments and lessons' names, so it need not be guessed.
    text = data.decode(encoding, errors="replace")
    try:
        root = yaml.compose(text.replace("\N{NO-BREAK SPACE}", " "), _ShallowLoader)  # as pasted from a web page
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two come from escapes such as \UFFFFFFFF
        raise ValueError(f"{name} cannot be read as YAML: {str(error).replace('<unicode string>', name)}") from None
    if root is None:
        raise ValueError(f"{name} is empty")
    return Entry(root, _File(name))
