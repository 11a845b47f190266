"""MkDocs hooks that bring the README, and the other files that the manual links to, into its site."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).resolve().parent.parent


def on_files(files: Files, config: Any) -> Files:
    for page, name in {"README.md": "index.md", "CHANGELOG.md": None, "CONTRIBUTING.md": None}.items():
        text = (_ROOT / page).read_text("utf-8").replace("](docs/", "](").replace('src="docs/', 'src="')
        files.append(File.generated(config, name or page, content=text))
    for pattern in ("LICENSE", "databricks.yml", "conf/*", "jobs/**/*.py"):
        for path in _ROOT.glob(pattern):
            files.append(File.generated(config, path.relative_to(_ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """In the site, those files stand beside the pages, and not above them."""
    return markdown.replace("](../", "](")
