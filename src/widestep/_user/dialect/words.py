"""Numba's names for types, in a user's words."""

import re
from typing import Any

_PLAIN = {
    "float64": "a float",
    "int64": "an int",
    "bool": "a bool",
    "none": "None",
    "unicode_type": "a string",
    "rng": "rng",
}
_BY_START = {
    r"Params\(": "p",
    r"(Uni)?Tuple\(": "a tuple",
    r"(reflected )?list\(|LiteralList|ListType": "a list",
    r"DictType|LiteralStrKey": "a dict",
    r"(Literal\[)?slice": "a slice",
    r"Literal\[int\]": "an int",
    r"Literal\[bool\]": "a bool",
    r"Literal\[str\]": "a string",
    r"OptionalType": "a value that may be None",
    r"range_": "a range",
    r"(Bound)?Function|type\(CPUDispatcher|MakeFunction": "a function",
    r"Module\(": "a module",
    r"(class|dtype)\(": "a dtype",
}


def words_for(kind: Any) -> str:
    name = str(kind).strip()
    if array := re.match(r"(readonly )?array\((\w+).*?, (\d+)d", name):
        return f"a {'read-only ' * bool(array[1])}{array[3]}-D array of {array[2]}"
    if record := re.match(r"record<(.*)>", name):
        return f"the record {record[1]}"
    if re.fullmatch(r"(u?int|float|complex)\d+", name) and name not in _PLAIN:
        return f"{'an' if name[0] == 'i' else 'a'} {name}"
    return _PLAIN.get(name) or next((words for start, words in _BY_START.items() if re.match(start, name)), "an object")


def split_types(text: str) -> list[str]:
    """The types in a list of them, each of which may have commas within brackets. Keywords lose their names."""
    parts, depth = [""], 0
    for letter in text.replace("->", " "):
        depth += (letter in "([<") - (letter in ")]>")
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts if part.strip()]
