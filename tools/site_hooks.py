"""Brings the README and the examples, which lie outside docs/, into the site that MkDocs builds."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    for path in [ROOT / "LICENSE", *(ROOT / "examples").glob("*.*")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_content(html, page, **_):
    """Link the pages that docstrings name by their paths."""
    if page.file.src_uri != "reference/api.md":
        return html
    return re.sub(r"docs/(\w+/[\w-]+)\.md", r'<a href="../\1.html">\g<0></a>', html)


def on_page_markdown(markdown, **_):
    return markdown.replace("](docs/", "](").replace("](../../examples/", "](../examples/")
