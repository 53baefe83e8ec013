"""Brings the README and the examples, which lie outside docs/, into the site that MkDocs builds."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    for path in [ROOT / "LICENSE", *(ROOT / "examples").glob("*.*")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](docs/", "](").replace("](../../examples/", "](../examples/")
