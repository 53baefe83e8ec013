"""Reads a YAML file as scalars, lists and mappings that remember their line and keys, so that errors can name them.

No Python object is ever constructed from the file. The caller decides whether a scalar is a number, a bool or text,
and it makes no difference whether the scalar is quoted.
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
from widestep._base.paths import FilePath

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
# An entry is counted every time it is read, because aliases can expand a small file into a huge one.
MAX_ENTRIES = 50_000

_TAG_PREFIX = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG_PREFIX + kind for kind in ("map", "seq", "str", "int", "float", "bool", "null", "timestamp")}
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# The UTF-32 marks come first, because the little-endian one starts with the UTF-16 mark.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class _DepthLimitedLoader(yaml.SafeLoader):
    """A loader that refuses deep nesting before it can overflow Python's stack."""

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self.depth == MAX_DEPTH:
            raise yaml.MarkedYAMLError(None, None, f"it nests more than {MAX_DEPTH} deep", self.get_mark())
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


@dataclass
class _Source:
    """The name of the file, and a count of the entries read from it, which all of its entries share."""

    name: str
    entries_read: int = 0


@dataclass(frozen=True)
class YamlEntry:
    """A value in a YAML file. `keys` is the path that leads to it, such as "length.curriculum[0]".

    Each method that reads the value raises ValueError if the value is not of the requested kind.
    """

    node: yaml.Node = field(repr=False)  # A node's repr expands its aliases, and so can be huge.
    file: _Source
    keys: str = ""

    def error(self, problem: str) -> ValueError:
        """Return an error that gives the file, the line and the keys of this entry, followed by `problem`."""
        line = self.node.start_mark.line + 1
        return ValueError(f"{self.file.name}, line {line}: {self.keys or 'the file'} {problem}")

    def mismatch(self, expected: str) -> ValueError:
        """Return an error that says what this entry is, and that it must be `expected`."""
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
        return self.node.tag == _TAG_PREFIX + "null"

    def mapping(self) -> dict[str, "YamlEntry"]:
        """Return the entries of a mapping by key, including those that YAML's merge key `<<` brings in."""
        return self._merged(MAX_DEPTH)

    def _merged(self, depth_left: int) -> dict[str, "YamlEntry"]:
        if not isinstance(self._plain_node(), yaml.MappingNode):
            raise self.mismatch("a mapping of keys to values")
        if not depth_left:
            raise self.error(f"merges mappings more than {MAX_DEPTH} deep")
        own: dict[str, YamlEntry] = {}
        merged: dict[str, YamlEntry] = {}
        for key, value in self.node.value:
            if key.tag == _TAG_PREFIX + "merge":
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
    ) -> dict[str, "YamlEntry"]:
        """Return the entries of a mapping that must have the `required` keys, and may have only `optional` others.

        A key in `nullable` counts as absent if its value is null.
        """
        found, known = self.mapping(), [*required, *optional]
        for key, entry in found.items():
            if key not in known:
                raise entry.error(f"is an unknown key; {suggestion(key, known)}")
        found = {key: entry for key, entry in found.items() if not (key in nullable and entry.is_null)}
        for key in required:
            if key not in found:
                raise self.error(f"lacks the key {key!r}")
        return found

    def items(self) -> list["YamlEntry"]:
        """Return the entries of a list."""
        if not isinstance(self._plain_node(), yaml.SequenceNode):
            raise self.mismatch("a list")
        return [self._child(node, f"{self.keys}[{index}]") for index, node in enumerate(self.node.value)]

    def text(self, expected: str = "text") -> str:
        """Return a scalar as stripped text. `expected` is what the error asks for if this is not a scalar."""
        if not isinstance(self._plain_node(), yaml.ScalarNode):
            raise self.mismatch(expected)
        return self.node.value.strip()

    def number(self) -> float:
        """Return a scalar as a finite decimal number. YAML 1.1 itself would read 010 as 8, and 1e-3 as text."""
        text = self.text("a number")
        if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            raise self.mismatch("a finite number")
        return float(text)

    def boolean(self) -> bool:
        """Return a scalar as a bool. It may be one of YAML's words for true and false, or 0 or 1."""
        words = yaml.SafeLoader.bool_values | {"0": False, "1": True, "0.0": False, "1.0": True}
        word = self.text("true or false").lower()
        if word not in words:
            raise self.mismatch("true or false")
        return words[word]

    def one_of(self, words: Collection[str]) -> str:
        """Return a scalar in lower case, which must then be one of `words`."""
        expected = " or ".join(map(repr, words))
        word = self.text(expected).lower()
        if word not in words:
            raise self.mismatch(expected)
        return word

    def _plain_node(self) -> yaml.Node:
        """Return the node, or raise ValueError if it has a tag such as `!!python/object`."""
        if self.node.tag not in _PLAIN_TAGS:
            raise self.error(f"has the tag {self.node.tag!r}, but only plain values are read")
        return self.node

    def _child(self, node: yaml.Node, keys: str) -> "YamlEntry":
        """Return the entry for a node inside this one, and count it towards the file's limit."""
        # Long text counts as several entries, so that many aliases of one long string cannot make reading slow.
        self.file.entries_read += 1 + (len(keys) + len(node.value) * isinstance(node, yaml.ScalarNode)) // 256
        if self.file.entries_read > MAX_ENTRIES:
            raise self.error(f"takes the file past {MAX_ENTRIES} entries, with its aliases expanded")
        return YamlEntry(node, self.file, keys)


def read_yaml(path: FilePath) -> YamlEntry:
    """Return the root entry of the file, which must hold exactly one YAML document."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a Path, not {type(path).__name__}")
    name = os.fspath(path)
    with open(name, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{name} is larger than the limit of {MAX_BYTES // 1024} KiB")
    encoding = next((each for mark, each in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), "utf-8-sig")
    # A legacy code page can affect only comments and lesson names, so there is no need to guess which one it is.
    text = data.decode(encoding, errors="replace")
    try:
        # Text that is pasted from a web page is often indented with no-break spaces.
        root = yaml.compose(text.replace("\N{NO-BREAK SPACE}", " "), _DepthLimitedLoader)
    # PyYAML raises ValueError or OverflowError for an escape such as \UFFFFFFFF.
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} cannot be read as YAML: {str(error).replace('<unicode string>', name)}") from None
    if root is None:
        raise ValueError(f"{name} is empty")
    return YamlEntry(root, _Source(name))
