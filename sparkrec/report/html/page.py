"""Fills the report's template."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import resources

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, SUMMARY
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE
from sparkrec.report.glossary import WORDS, used_in
from sparkrec.report.headline import Headline, headline
from sparkrec.report.html.blocks import Block, Heading, anchor_of, breakable, filled, note, prose, term, untitled
from sparkrec.report.html.charts import stopped_nights
from sparkrec.report.overview import parts_of
from sparkrec.report.parts import Part, Place, task_reports
from sparkrec.report.render import table_html
from sparkrec.report.section import Section, visible, with_content
from sparkrec.report.tables import gate_purpose, labels_of
from sparkrec.version import __version__

# The meanings of the metrics lean on these.
_BASIC_WORDS = ("k", "relevant", "hit", "truth", "catalogue", "train", "control")


def html_report(findings: Findings, since: Sequence[Section] = ()) -> str:
    """The report as one offline page. `since` says what has changed since the job's last run, sentence first."""
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
    )
    metrics = {name: findings.metric(name).meaning for name in findings.settings.metrics}
    terms = dict(metrics)
    for report in task_reports(findings):
        terms.update(report.terms(findings) if report.terms else {})
    parts = parts_of(findings, Part(Place.SINCE_LAST_RUN, page=lambda _: _since_last_run(since)))
    blocks = [block for n, part in enumerate(parts) for block in _blocks(findings, part, f"part-{n}")]
    files = resources.files(__package__)
    first = headline(findings)
    script = files.joinpath("page.js").read_text("utf-8")
    fill = partial(
        environment.from_string(files.joinpath("page.html").read_text("utf-8")).render,
        run=findings.run,
        labels=labels_of(findings),
        prose=prose,
        breakable=breakable,
        first=first,
        **_emphasis(first),
        since=since[0] if since else None,
        stopped_nights=stopped_nights(findings),
        key=_key(findings) if findings.rows(SUMMARY) else "",
        chapters=_chapters(blocks, {name: anchor_of(name) for name in terms}),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    return fill(
        css=Markup(files.joinpath("page.css").read_text("utf-8")),  # noqa: S704 (our own file)
        script=Markup(script),  # noqa: S704 (our own file)
        glossary=_glossary(fill(css="", script="", glossary=[]), WORDS | terms, metrics),
    )


def _emphasis(first: Headline) -> dict[str, object]:
    """The opening's `answer` in bold, its `lead` in large type, and its `further` paragraphs in small type.

    Of a verdict with several sentences only the first stands out, so that it can be read at a glance.
    """
    answer, *rest = re.split(r"(?<=[.]) ", first.verdict, maxsplit=1)
    if not rest:
        return {"answer": answer, "lead": first.lead, "further": first.further}
    return {"answer": answer, "lead": "", "further": [f"{rest[0]} {first.lead}".strip(), *first.further]}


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
            chapters[-1][1].append(filled('<div class="block">{}{}</div>', title, table_html(block, links)))
    return [(heading, content) for heading, content in chapters if content]


def _since_last_run(since: Sequence[Section]) -> list[Block]:
    return [Heading("since", "Since the last run"), note("{}.", since[0].title), *since[1:]] if since else []


def _key(findings: Findings) -> Markup:
    """Explains the words of the opening lines."""
    metric, k = findings.headline
    sentences = [filled("The {} holds {}.", term("gate"), gate_purpose(findings))] if findings.verdict else []
    stopping = [row["metric"] for row in findings.rows(GATES) if row["verdict"] in (FAIL, INCONCLUSIVE)]
    named = dict.fromkeys([*(name for name in stopping if name in findings.settings.metrics), metric])
    sentences += [filled("{}: {}", term(name), findings.metric(name).meaning) for name in named]
    if k:
        sentences.append(filled("{} means the top {} of each list.", term("k", f"@{k}"), k))
    if findings.baselines:
        sentences.append(filled("A {} is an obvious way to recommend.", term("baseline")))
    return note("{}", Markup(" ").join(sentences))


def _glossary(page: str, words: Mapping[str, str], metrics: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """The run's metrics, and each word that the page has or links to, or that explains one of those."""
    linked = {word: meaning for word, meaning in words.items() if f'href="#{anchor_of(word)}"' in page}
    found = {**used_in(re.sub("<[^>]*>", " ", re.sub("</?code>", "`", page)), words), **linked, **metrics}
    found = used_in(" ".join(found.values()), {word: WORDS[word] for word in _BASIC_WORDS}) | found
    return [(anchor_of(word), word, found[word]) for word in sorted(found, key=lambda word: word.strip("`").lower())]
