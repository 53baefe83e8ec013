"""Translates Numba's names for types into words for error messages, such as "a tuple" for `UniTuple(int64 x 2)`."""

import re

from numba import types

_PHRASE_BY_NAME = {
    "float64": "a float",
    "int64": "an int",
    "bool": "a bool",
    "none": "None",
    "unicode_type": "a string",
    "rng": "rng",
}
_PHRASE_BY_PREFIX = {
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


def describe_type(numba_type: types.Type | str) -> str:
    """Return a phrase for a type, which may also be given as the name that appears in one of Numba's messages."""
    name = str(numba_type).strip()
    if array := re.match(r"(readonly )?array\((\w+).*?, (\d+)d", name):
        return f"a {'read-only ' * bool(array[1])}{array[3]}-D array of {array[2]}"
    if record := re.match(r"record<(.*)>", name):
        return f"the record {record[1]}"
    if constant := re.match(r"constant<(.*)>", name):
        return f"a global {constant[1]}"
    if re.fullmatch(r"(u?int|float|complex)\d+", name) and name not in _PHRASE_BY_NAME:
        return f"{'an' if name[0] == 'i' else 'a'} {name}"
    matches = (phrase for prefix, phrase in _PHRASE_BY_PREFIX.items() if re.match(prefix, name))
    return _PHRASE_BY_NAME.get(name) or next(matches, "an object")


def split_type_names(text: str) -> list[str]:
    """Split a list of type names at its commas, except at those within brackets."""
    parts, depth = [""], 0
    for character in text.replace("->", " "):
        depth += (character in "([<") - (character in ")]>")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
