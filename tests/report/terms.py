"""Finds the terms that a page uses and its glossary lacks."""

import html
import re

from sparkrec.findings.rows import SUMMARY
from sparkrec.report.section import visible

# What headings, columns and labels may say without an explanation. Any new word there goes here or into the glossary.
PLAIN = """
a about accuracy after against and anyone are at aware be before better both break business by can cannot cause chance
change changed choosing click columns compared count counted date day days difference each earlier early else even event
every extra fail few filter first for format from funnel gain glossary got group have higher how if in input interval
intervals into is it item its last later leaderboard list log long loses loss lower model month more most moved
narrowing night no not of on one or other over pass per preference profit projected rate read reason recommendation
recommended relied revenue row run sale score scored segments share shift shipping shown since source spread stage
stopped stopping tell test that the their these they this through to too top two under unit until user value was week
were what which who whole why with within without won worse worst would
"""
_NAMING = "h2|h3|th|b|figcaption|summary"


def unexplained(page, findings):
    """Each word of a heading, a column's name, an outcome or a chart's title, and each name_like_this in a sentence."""
    body, _, glossary = page.replace("<wbr>", "").partition("<body>")[2].partition('<h2 id="glossary">')
    # The part on the inputs holds the user's own names.
    body = body.partition("<h3>What was read")[0]
    named = [found[1] for found in re.findall(f"(?s)<({_NAMING})(?: [^>]*)?>(.*?)</\\1>", body)]
    named += re.findall('<svg class="chart[^>]* aria-label="([^"]*)"', body)
    named += re.findall('<a href="#term-([^"]*)"', body)
    named += re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", re.sub("<[^>]*>|table `\\w+`|in `\\w+`", " ", body))
    text = html.unescape(re.sub("<[^>]*>", " ", " ".join(named))).lower()
    own = [*map(visible, findings.models), *(row["segment"] for row in findings.rows(SUMMARY))]
    own += [findings.run.name] if findings.run else []
    own += [
        str(row.get(key))
        for rows in findings.tables.values()
        for row in rows
        for key in ("variant", "control", "grouped_by")
    ]
    known = {*_words(PLAIN), *_words(" ".join([*re.findall("<dt [^>]*>([^<]*)", glossary), *own]).lower())}
    return sorted({word for word in _words(text) if not {word, word.removesuffix("s"), f"{word}s"} & known})


def _words(text):
    return re.findall(r"(?<![\w'])[a-z][a-z0-9_]*", text)
