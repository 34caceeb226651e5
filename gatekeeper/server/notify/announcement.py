"""Words a run of news as one Slack message."""

import html
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from gatekeeper.model.findings import Finding
from gatekeeper.model.limits import clipped
from gatekeeper.model.verdicts import ANYONE, HistoryEntry
from gatekeeper.operations.relaying import rewritings
from gatekeeper.server.notify.news import Audience, Kind, Story, everyone, stories

# With these, the longest message is inside the 40,000 characters at which Slack cuts one.
_MAX_GROUPS = 8
_MAX_ITEMS = 5
_MAX_RELAYS = 2
_MAX_WAYS = 4
_MAX_CHARS = 250

_HEADINGS = {
    Kind.PAUSED: (":red_circle:", "Paused"),
    Kind.RESUMED: (":large_green_circle:", "Resumed"),
    Kind.APPROVED: (":white_check_mark:", "Approved"),
    Kind.TRANSLATING: (":large_yellow_circle:", "Translating"),
    Kind.FORGOTTEN: (":wastebasket:", "Forgot"),
}


def announce(
    entries: Sequence[HistoryEntry], page_url: str | None = None, hears: Audience = everyone
) -> str:
    """A paragraph for each story."""
    told = stories(entries, hears)
    paragraphs = ["\n".join(_paragraph(story, page_url)) for story in told[:_MAX_GROUPS]]
    if rest := Counter(story.kind for story in told[_MAX_GROUPS:] for _ in story.entries):
        counts = " ".join(f"Also {kind}: {number}." for kind, number in rest.items())
        paragraphs.append(f"{counts} `gatekeeper status` lists what is held now.")
    return "\n\n".join(paragraphs)


def _paragraph(story: Story, page_url: str | None) -> Iterator[str]:
    (icon, verb), tables = _HEADINGS[story.kind], story.tables
    count = f" {len(tables)} tables" if len(tables) > 1 else ""
    yield f"{icon} *{verb}{count}* {_some([_link(table, page_url) for table in tables])}"
    if story.kind in (Kind.PAUSED, Kind.RESUMED):
        consumers = [_text(name) for name in sorted(story.consumers - {ANYONE})]
        yield f"Consumers: {_some(consumers + ['all unlisted'] * (ANYONE in story.consumers))}"
    if cause := _cause(story.first):
        yield _text(cause)
    if findings := story.findings:
        yield _some(list(map(_bullet, findings)), "\n")
    if relays := list(_relays(story.first)):
        yield _some(relays, "\n", _MAX_RELAYS)
    for lead, command in story.ways_out[:_MAX_WAYS]:
        # A command that is cut short, or that ends its own quoting, must not be pasted.
        if (shown := _text(command)) == command and "`" not in shown:
            yield f"{_text(lead)}: `{shown}`"


def _bullet(finding: Finding) -> str:
    owner = f" (owner: {finding.owner})" if finding.owner else ""
    return f"• {_text(finding.message + owner)}"


def _relays(entry: HistoryEntry) -> Iterator[str]:
    for name, why in entry.untranslatable.items():
        yield _text(f"Relay {name} cannot translate it: {why}")
    for name, rewriting in rewritings(entry).items():
        running = f"Relay {name} keeps running, translated: {'; '.join(rewriting.steps)}."
        yield f"{_text(running)} {rewriting.limits}"


def _cause(entry: HistoryEntry) -> str:
    if entry.actor:
        return f"{entry.cause.capitalize()} by {entry.actor}: {entry.reason or 'no reason given'}"
    if entry.cause == "config" and entry.reason:
        return f"The config changed: {entry.reason}"
    return {"config": "The config changed.", "registry": "The registry answered."}.get(
        entry.cause, ""
    )


def _some(items: list[str], separator: str = ", ", most: int = _MAX_ITEMS) -> str:
    rest = len(items) - most
    return separator.join(items[:most] + [f"and {rest} more"] * (rest > 0))


def _link(table: str, page_url: str | None) -> str:
    path = quote(table, safe="")
    if page_url is None or len(path) > _MAX_CHARS:
        return _text(table)
    return f"<{page_url.rstrip('/')}/tables/{path}|{_text(table)}>"


def _text(words: str) -> str:
    """On one line, and with no `<`, through which a name could mention a channel or hide a link."""
    return clipped(html.escape(" ".join(words.split()), quote=False), _MAX_CHARS)
