"""Fills the report's template."""

from collections.abc import Sequence
from importlib import resources

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.report.headline import headline
from sparkrec.report.html.blocks import Block, Heading, anchor_of, filled, note, term, untitled
from sparkrec.report.parts import Part, Place, task_reports
from sparkrec.report.render import table_html
from sparkrec.report.section import Section, visible, with_content
from sparkrec.report.sections.overview import parts_of
from sparkrec.report.words import WORDS
from sparkrec.version import __version__


def html_report(findings: Findings, since: Sequence[Section] = ()) -> str:
    """`since` says what has changed since the job's last run: first a sentence, then tables."""
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
    )
    terms = {name: findings.metric(name).meaning for name in findings.settings.metrics}
    for report in task_reports(findings):
        terms.update(report.terms(findings) if report.terms else {})
    parts = parts_of(findings, Part(Place.SINCE_LAST_RUN, page=lambda _: _since_last_run(since)))
    blocks = [block for n, part in enumerate(parts) for block in _blocks(findings, part, f"part-{n}")]
    links = {name: anchor_of(name) for name in terms}
    files = resources.files(__package__)
    return environment.from_string(files.joinpath("page.html").read_text("utf-8")).render(
        css=Markup(files.joinpath("page.css").read_text("utf-8")),
        run=findings.run,
        verdict=findings.verdict,
        first=headline(findings),
        since=since[0] if since else None,
        key=_key(findings) if findings.rows(SUMMARY) else "",
        chapters=_chapters(blocks, links),
        glossary=[(anchor_of(name), name, meaning) for name, meaning in (*terms.items(), *WORDS.items())],
        version=__version__,
    )


def _blocks(findings: Findings, part: Part, anchor: str) -> Sequence[Block]:
    if part.page:
        return part.page(findings)
    tables = with_content(part.tables(findings))
    return [Heading(anchor, tables[0].title), *untitled(tables[:1]), *tables[1:]] if tables else []


def _chapters(blocks: Sequence[Block], links: dict[str, str]) -> list[tuple[Heading | None, list[Markup]]]:
    """Each heading, with the HTML of what follows it."""
    chapters: list[tuple[Heading | None, list[Markup]]] = [(None, [])]
    for block in blocks:
        if isinstance(block, Heading):
            chapters.append((block, []))
        elif isinstance(block, Markup):
            chapters[-1][1].append(block)
        elif with_content([block]):
            title = filled("<h3>{}</h3>", block.title) if block.title else ""
            chapters[-1][1].append(filled('<div class="block">{}{}</div>', title, Markup(table_html(block, links))))
    return [(heading, content) for heading, content in chapters if content]


def _since_last_run(since: Sequence[Section]) -> list[Block]:
    return [Heading("since", "Since the last run"), note("{}.", since[0].title), *since[1:]] if since else []


def _key(findings: Findings) -> Markup:
    """Explains the words of the opening lines."""
    metric, k = findings.headline
    sentences = [filled("The {} is the job's rules for shipping.", term("gate"))] if findings.verdict else []
    sentences.append(filled("{}: {}", term(metric), findings.metric(metric).meaning))
    if k:
        sentences.append(filled("{} means the top {} of each list.", term("k", f"@{k}"), k))
    if findings.baselines:
        sentences.append(filled("A {} is an obvious way to recommend.", term("baseline")))
    return note("{}", Markup(" ").join(sentences))
