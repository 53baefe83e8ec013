"""Explains why a function does not compile: the cause, what to write instead, and the user's line.

Numba's own messages are long, and speak of its internals. It offers no structured form of them, so we match their text.

When a failure is inside a call, Numba nests the callee's report within the caller's. So the first of the user's lines
in the message is the innermost one. We look for the cause in the text before that line, or in the whole message if
nothing of substance comes before it.
"""

import re
import traceback
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numba.core import ir as numba_ir

from widestep._base.errors import suggestion
from widestep._user.api.engine_fields import fields_of
from widestep._user.api.plain_task import out_dtype
from widestep._user.api.references import source_line
from widestep._user.api.rng import METHODS
from widestep._user.api.robot import READ_ONLY_FIELDS, WRITABLE_FIELDS
from widestep._user.api.task import Task, robot_of
from widestep._user.dialect.type_names import describe_type, split_type_names

_USE_LOOPS = "write it with loops, or with simpler NumPy calls"
_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "neg": "-",
    "and_": "&", "or_": "|", "xor": "^", "invert": "~", "lshift": "<<", "rshift": ">>", "contains": "in",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_READ_ONLY = (
    "this array is read-only: tables, global arrays and the action always are, and so is s outside reset, control and "
    "step; keep what changes in the state, or change a copy"
)
COMPUTED_FIELD = (
    "the physics computes it, so to move a body, write qpos or mocap_pos; "
    f"a task may write only its own fields and {', '.join(WRITABLE_FIELDS)}"
)
MJDATA_CLASS = r"mujoco\._structs\._?MjData"  # This also matches the class of a view such as `data.body("trunk")`.
_OTHER_DRAWS = {
    "multivariate_normal": "write mean + L @ rng.normal(size=n), where the global L is np.linalg.cholesky(cov)",
    "dirichlet": "draw rng.gamma(alpha), and divide it by its sum",
    "multinomial": "count the results of rng.choice(len(p), n, p=p)",
}
_DICT_RULE = (
    "the key must be of the same kind as its keys, and its values must be of one type unless the key is a string that "
    "is written out"
)
_CONSTANT = "a global dict, set or object is read-only; keep what changes in the state"
# Each pattern in Numba's message maps to the whole explanation. The first that matches is used.
_EXPLANATIONS = {
    r"Can't unify return type": (
        "it returns different things on different paths; every return must give the same number and kinds of values"
    ),
    r">>> slice\(.*array\(": (
        "a slice needs ints, but got an array; take its entry, as in model.sensor('gyro').adr[0]"
    ),
    r"Cannot infer the type of variable|imprecise type": (
        "the type of an empty list or dict cannot be told; use an array of a fixed size, such as np.zeros(n)"
    ),
    r"NumPyRandomGeneratorType": "it has a generator of its own; draw from the argument rng",
    r"lowering Params\(|setattr: \(Params\(": "p is read-only; keep what changes in the state",
    r"(setattr: \(|lowering )constant<|setitem\(constant<": _CONSTANT,
    r">>> _(item|find)\(": f"this dict or set cannot be searched; {_DICT_RULE}",
    r"Invalid use of Function\(\d+ or ": (
        "functions that share a variable must take their arguments by position, without *args, and return the same "
        "kind of value; otherwise call each function by its name"
    ),
    r"IMPORT_NAME": "it has an import; move that to the top of the file",
    r"STORE_GLOBAL|STORE_DEREF|nonlocal": "it assigns to an outer variable; keep what changes in the state",
    r"yield in a closure": "it has a local function that yields; build a list, or write a loop",
    r"format spec in f-strings": "an f-string has a format; pass the values themselves, as in print('x', x)",
    r"[Uu]nsupported opcode|context manager|DICT_MERGE|CALL_FUNCTION_EX": (
        "this Python construct is not supported; write it with plain assignments, calls and loops"
    ),
    r"\*args in function call should be a tuple": (
        "a call can unpack only a tuple or a field of the state with *, and no other array; write the items out, as in "
        "f(v[0], v[1]), or name them first, as in low, high = bounds.T"
    ),
    r"failed to unpack|wrong tuple length": "the number of names on the left is not the number of values on the right",
}
_BAD_IN_PLACE = "'NoneType' object has no attribute 'args'"  # This is all that Numba says of a `+=` that it lacks.
_USE_SAMPLERS = "to vary the physics, give make_vec a parameter, as in mass_scale=widestep.Uniform(0.8, 1.2)"
_MODEL_TARGET = r"^ +(?!s\.|out\.)[\w.]+\.(opt\.|(body|geom|site|jnt|dof|pair|actuator)_)[^=]*="
# Each key is a pattern in a robot's line and a pattern in Numba's message. Both must match.
_ROBOT_HABITS = {
    (_MODEL_TARGET, rf"setitem\(readonly|(lowering |setattr: \()constant<Mj|{_BAD_IN_PLACE}"): (
        f"a function cannot change the model; {_USE_SAMPLERS}"
    ),
    ("", r"(lowering |setattr: \()Params\("): f"p is read-only, so keep what changes in the state; {_USE_SAMPLERS}",
    (r"\.(body|site|geom|joint|actuator|sensor|key)\(", r"Unknown attribute .* (constant<MjModel|record<s)>"): (
        "names cannot be looked up in compiled code; find the index outside the function, as in "
        "TIP = model.site('tip').id, and use it as in s.site_xpos[TIP]"
    ),
    ("", r"(attribute|name) 'mj_(forward|step|kinematics)'"): (
        "widestep runs the physics itself, after reset and after control; delete this call"
    ),
    ("", r"(attribute|name) 'mj_resetData(Keyframe)?'"): (
        "reset is given the model's own pose; for a keyframe, put KEY = model.key('home') outside the function, and "
        "write s.qpos[:] = KEY.qpos"
    ),
    (
        r"xmat\[",
        r">>> getitem\(.*1d, C\), (Uni)?Tuple",
    ): "as in MuJoCo, a matrix is a row of 9 numbers; use .reshape(3, 3)",
}


class UnsupportedCode(Exception):
    """An error for code that our own passes refuse. Numba lets it through unchanged, and its message is complete."""


def explain(task: Task, error: Exception, user_files: Collection[str]) -> str:
    """Return the cause of a failed compilation, followed by the line in `user_files` that is to blame, if known."""
    if isinstance(error, UnsupportedCode):
        return str(error)
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # Numba colours its messages with terminal escapes.
    file_by_name = {Path(file).name: file for file in user_files}
    for found in re.finditer(r'File "(.+?)", line (\d+)|(?:at|Raised from) (\S+?)(?: \(|:)(\d+)', text):
        if (name := Path(found[1] or found[3]).name) in file_by_name:
            location, before = source_line(file_by_name[name], int(found[2] or found[4])), text[: found.start()]
            return _cause(task, before if _has_content(before) else text, location) + location
    location = _location_in_traceback(error, user_files)
    return _cause(task, text, location) + location


def _location_in_traceback(error: Exception, user_files: Collection[str]) -> str:
    """Return the user's line that Numba was working on, from the variables of its frames, or "" if there is none."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    locs: list[numba_ir.Loc] = [getattr(error, "loc", None)]
    locs += [frame.f_locals.get("loc") or getattr(frame.f_locals.get("self"), "loc", None) for frame in frames]
    known = [loc for loc in locs if getattr(loc, "filename", None) in user_files]
    return source_line(known[-1].filename, known[-1].line) if known else ""


def _has_content(text: str) -> bool:
    """Return True if the text says more than the heading with which Numba begins its messages."""
    return bool(re.sub(r"Failed in nopython mode pipeline.*|\s", "", text))


def _cause(task: Task, text: str, location: str) -> str:
    """Return our explanation for Numba's message. If that is not recognised, guess from the line in `location`."""
    target = re.search(rf"\n +\w+\.({'|'.join(READ_ONLY_FIELDS)})\b[^=]*(?<![=!<>])=(?!=)", location)
    if target and robot_of(task) and ("readonly" in text or re.search(r"[-+*/]=", location)):
        return f"s.{target[1]} is read-only: {COMPUTED_FIELD}"
    for (in_line, in_text), explanation in _ROBOT_HABITS.items() if robot_of(task) else ():
        if re.search(in_line, location.rpartition("\n")[2]) and re.search(in_text, text):
            return explanation
    for pattern, explanation in _EXPLANATIONS.items():
        if re.search(pattern, text):
            return explanation
    if found := re.search(r"Cannot resolve setattr: \((.*)\)\.(\w+) =", text):
        return _unknown_attribute(task, found[2], found[1])
    if found := re.search(r"No implementation of function Function\((.*)\) found.*\s+>>> (\w+)\((.*)\)\s*\n", text):
        return _bad_call(task, found[2], split_type_names(found[3]))
    if found := re.search(r"Unknown attribute '(\w+)' of type (.*)", text):
        return _unknown_attribute(task, found[1], found[2])
    if found := re.search(r"Cannot unify (.*) and (.*) for '(.*?)(\.\d+)?'", text):
        name = "a value" if found[3].startswith("$") else found[3]
        first, second = describe_type(found[1]), describe_type(found[2])
        return f"{name} is {first} on one path and {second} on another; keep to one type"
    if found := re.search(r"unsupported NumPy function 'numpy\.(\S+?)'", text):
        return f"np.{found[1]} is not available in compiled code; {_USE_LOOPS}"
    if found := re.search(r"name '(\w+)' is not defined|undefined variable '?(\w+)", text):
        return f"{found[1] or found[2]} is not defined"
    if found := re.search(r"Untyped global name '(\w+)'.*?(?:<class '([\w.]+)'>)?$", text, re.MULTILINE):
        return _bad_global(found[1], found[2] or "")
    if found := re.search(r"Invalid use of BoundFunction\((?:\(.*'(\w+)'\)|\w+\.(\w+)) for (.*?)\) with", text):
        return _bad_method(found[1] or found[2], found[3])
    if found := re.search(r"callee type: BoundFunction\((?:\(.*'(\w+)'\)|\w+\.(\w+)) for (.*)\)", text):
        return _bad_method(found[1] or found[2], found[3])
    if found := re.search(r"Invalid use of getiter with parameters \((.*)\)", text):
        hint = "its items must be of one type" if "Tuple" in found[1] else "loop over a range or an array"
        return f"{describe_type(found[1])} cannot be looped over; {hint}"
    if found := re.search(
        r"(missing a required argument|too many positional arguments|unexpected keyword)[^\"\n]*", text
    ):
        return f"a call does not match its function: {found[0]}"
    if found := re.search(r"Invalid use of (.*) with parameters \((.*)\)", text):
        return f"{describe_type(found[1])} cannot be called with {_describe_all(split_type_names(found[2]))}"
    if text == "unreachable" and re.search(r"[(,] *\*\w", location):
        return "a call cannot both unpack with * and have keywords; write the items out, as in f(v[0], v[1], size=2)"
    if _BAD_IN_PLACE not in text and (found := re.search(r"\brng\.(\w+)\(", location)):
        return _bad_method(found[1], "rng")
    if re.search(r"[-+*/%&|^]=", location):
        return (
            "in place, an array cannot take a result of a wider kind, as ints cannot floats; nor may it be read-only, "
            "as a global array is; write a = a + b, or change a copy"
        )
    if location:
        return f"this is not supported in compiled code; {_USE_LOOPS}"
    return text.strip() or "it is not supported"


def _describe_all(type_names: list[str]) -> str:
    """Return a phrase for the arguments of a call, such as "a float and axis=an int"."""
    phrases = [
        re.sub(r"^(\w+=)?(.*)", lambda found: (found[1] or "") + describe_type(found[2]), each) for each in type_names
    ]
    return " and ".join(phrases) or "no arguments"


def _field_names(task: Task, label: str) -> tuple[str, ...]:
    """Return the names of the fields of a record such as `s` or `out.arm`."""
    root, *path = label.split(".")
    dtype = fields_of(task).state.dtype if root == "s" else out_dtype(task.observation_space)
    for name in path:
        dtype = dtype[name]
    return (dtype.names or ()) + (READ_ONLY_FIELDS if label == "s" and robot_of(task) else ())


def _unknown_attribute(task: Task, name: str, owner: str) -> str:
    """Explain why the type named `owner` has no attribute `name`."""
    robot = robot_of(task)
    physics_parameters = [entry.name for entry in robot.model.parameters()] if robot else []
    if robot and name in {"Params": physics_parameters, "record<s>": READ_ONLY_FIELDS}.get(
        owner.split("(")[0].strip(), ()
    ):
        return f"{name} is provided only if it is named in a task's function, or in a helper that one calls by name"
    if owner.startswith("Params("):
        return f"there is no parameter {name!r}; {suggestion(name, [*task.params, *task.tables, *physics_parameters])}"
    if owner.strip() == "rng" and hasattr(np.random.Generator, name):
        advice = _OTHER_DRAWS.get(name, f"build it from those that it has: {', '.join(METHODS)}")
        return f"rng has no method {name!r}, although NumPy's Generator does; {advice}"
    if owner.startswith("constant<"):
        return (
            f"{describe_type(owner)} has no attribute {name!r} that compiled code can use; "
            "globals are read-only data, so keep what changes in the state, and make a method a plain function"
        )
    if owner.strip() == "rng":
        return f"rng has no method {name!r}; {suggestion(name, METHODS)}"
    if record := re.match(r"record<(.*?)>", owner):
        return f"{record[1]} has no field {name!r}; {suggestion(name, _field_names(task, record[1]))}"
    if module := re.match(r"Module\(<module '([\w.]+)'", owner):
        return f"{re.sub('^numpy', 'np', module[1])}.{name} is not available in compiled code; {_USE_LOOPS}"
    return f"{describe_type(owner)} has no attribute {name!r} in compiled code; {_USE_LOOPS}"


def _bad_global(name: str, class_name: str) -> str:
    """Explain why a global variable cannot be read."""
    if re.match(MJDATA_CLASS, class_name):
        return f"{name} is MuJoCo's data, which no env steps; use the fields of s, such as s.qpos and s.xpos"
    if class_name.endswith(("dict", "set")):
        advice = "use a plain dict or set, whose keys are numbers, strings, tuples or members of an enum"
        return f"{name} is a {class_name} that compiled code cannot read; {advice}"
    if class_name.endswith(("Generator", "RandomState")):
        return f"{name} is a generator of its own; draw from the argument rng"
    if class_name in ("type", "function") or "function" in class_name.lower():
        return f"{name} is not available in compiled code; use plain functions of numbers and arrays"
    return f"{name} is of a kind that compiled code cannot read; use numbers, tuples and arrays, or params and tables"


def _bad_method(name: str, owner: str) -> str:
    """Explain why a method of the type named `owner` cannot take its arguments."""
    if owner == "rng":
        return f"rng.{name} cannot take these arguments; they must be numbers or arrays, and a size must be of ints"
    return f"the method {name} of {describe_type(owner)} cannot take these arguments in compiled code; {_USE_LOOPS}"


def _bad_call(task: Task, name: str, type_names: list[str]) -> str:
    """Explain why a function or an operator cannot take arguments of these types."""
    if name.endswith(("getitem", "setitem")):
        return _bad_index(task, name.endswith("setitem"), type_names)
    if type_names[:1] == ["rng"] and name in METHODS:
        given = _describe_all(type_names[1:])
        return f"rng.{name} cannot take {given}; it has the arguments of NumPy's Generator.{name}"
    if name in ("min", "max", "sorted") and any(each.startswith("key=") for each in type_names):
        return f"{name} cannot take a key in compiled code; compute the keys first, and use np.argmin or np.argsort"
    name = name.removeprefix("array_")
    symbol = _SYMBOLS.get(name) or _SYMBOLS.get(name[1:] if name.startswith("i") else "")
    if symbol and any("Tuple(" in each for each in type_names):
        return "a tuple, such as the state or a Box action, cannot be used as a number; index it, or use np.array(...)"
    has_float = any(each.startswith("float") for each in type_names)
    if name == "range" and has_float:
        return "range needs ints, and got a float, as every parameter is; write int(...)"
    hint = f"if a float is a size, make it an int; or {_USE_LOOPS}" if has_float else _USE_LOOPS
    return f"{symbol or name} cannot take {_describe_all(type_names)}" + (
        "" if symbol else f" in compiled code; {hint}"
    )


def _bad_index(task: Task, is_store: bool, type_names: list[str]) -> str:
    """Explain why indexing fails. The types are those of the container, the index and any value that is stored."""
    container, index = type_names[:2]
    if container.startswith("record<"):
        name = re.search(r"Literal\[str\]\((.*)\)", index)
        return _unknown_attribute(task, name[1], container) if name else "a field must be named outright, as in s.cash"
    if container == "constant<dict>":
        return f"this dict cannot be indexed with {describe_type(index)}; {_DICT_RULE}"
    if re.search(r"float\d\d", index):
        return "an index must be an int, but this one is a float; write int(...) around it, or keep it in an int field"
    if is_store and "Tuple(" in container:
        return "a tuple, such as the state or a Box action, cannot be changed; make a new one"
    if is_store and container.startswith("readonly"):
        return _READ_ONLY
    if container.startswith("Tuple("):
        return "a variable can index only a tuple whose items are of one type and length; use an array"
    if not re.search(r"array\(|Tuple\(|list\(|Dict|unicode", container):
        return f"{describe_type(container)} cannot be indexed"
    value = f", and given {describe_type(type_names[2])}" if is_store else ""
    count = f"{len(split_type_names(index[6:-1]))} indices" if index.startswith("Tuple(") else describe_type(index)
    if uniform := re.fullmatch(r"UniTuple\(.* x (\d+)\)", index):
        count = f"{uniform[1]} indices"
    return f"{describe_type(container)} cannot be indexed with {count}{value}"
