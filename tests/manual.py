"""Takes a function out of a sample in the manual, so that tests check the very code that users copy."""

import ast
import re
from pathlib import Path


def function_in(page, name, **names):
    """Return the function `name` that one of the guides defines. `names` are the globals that it needs."""
    text = (Path(__file__).parents[1] / "docs" / "guides" / page).read_text()
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    (node,) = [node for node in ast.parse(code).body if isinstance(node, ast.FunctionDef) and node.name == name]
    exec(ast.unparse(node), names)
    return names[name]
