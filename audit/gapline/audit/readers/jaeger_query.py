"""Reading back what a Jaeger server has stored."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

import urllib3

from gapline.audit import DEFAULT_TRACE_LIMIT
from gapline.audit.model import Format, Shortfall, Source
from gapline.audit.readers.jaeger import Answer, as_answer, read_answer
from gapline.audit.readers.runs import Runs
from gapline.audit.times import iso_nanos
from gapline.errors import BadInputError
from gapline.otlp.json import parse_json
from gapline.otlp.records import MAX_RECORD_BYTES

_TIMEOUT = urllib3.Timeout(connect=10, read=120)
_TRACE_ID = re.compile(r"[0-9a-fA-F]{1,32}")


@dataclass(frozen=True, slots=True)
class JaegerQuery:
    """Traces by id, or those of a service between two ISO 8601 times."""

    url: str = field(repr=False)  # may hold a password
    traces: Sequence[str] = ()
    service: str | None = None
    start: str | None = None
    end: str | None = None
    limit: int = DEFAULT_TRACE_LIMIT

    def __post_init__(self) -> None:
        if bool(self.traces) == bool(self.service):
            raise BadInputError("--jaeger needs either --trace ID, or --service NAME with --start")
        if self.service and not self.start:
            raise BadInputError("--service needs --start, such as 2026-03-01T09:00:00Z")
        for trace_id in self.traces:
            if not _TRACE_ID.fullmatch(trace_id):
                raise BadInputError(f"--trace is {trace_id!r}. Give a trace id of 32 hex digits.")


def read_query(query: JaegerQuery, runs: Runs) -> list[Source]:
    base, headers = _split_credentials(query.url)
    sources = []
    with urllib3.PoolManager(headers=headers, timeout=_TIMEOUT, retries=False) as pool:
        for path, parameters in _requests(query):
            # Without `raw`, Jaeger shifts the times and rewrites the ids that are to be audited.
            url = f"{base}{path}?{urlencode({**parameters, 'raw': 'true'})}"
            source, answer = Source(url), _get(pool, url)
            read_answer(answer, source, runs)
            if answer.data:
                source.format = Format.JAEGER
            if query.service and len(answer.data or ()) >= query.limit:
                source.fall_short(
                    Shortfall.RESULT_LIMIT,
                    f"the search reached its limit of {query.limit} traces, so there may be more. "
                    "Raise --limit or narrow the time range",
                )
            sources.append(source)
    return sources


def _requests(query: JaegerQuery) -> Iterator[tuple[str, dict[str, str | int]]]:
    for trace_id in dict.fromkeys(query.traces):
        yield f"/api/traces/{trace_id}", {}
    if query.service:
        times = {"start": query.start, "end": query.end}
        micros = {name: _micros(name, time) for name, time in times.items() if time}
        yield "/api/traces", {"service": query.service, **micros, "limit": query.limit}


def _micros(name: str, time: str) -> int:
    try:
        return int(iso_nanos(time)) // 1000
    except ValueError:
        raise BadInputError(
            f"--{name} is {time!r}. Give an ISO 8601 time, such as 2026-03-01T09:00:00Z."
        ) from None


def _split_credentials(url: str) -> tuple[str, dict[str, str]]:
    """The URL as a report may show it, and the headers that carry what was taken out."""
    try:
        parts = urllib3.util.parse_url(url)
    except urllib3.exceptions.LocationParseError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host:
        raise BadInputError("--jaeger needs the URL of Jaeger's UI, such as http://localhost:16686")
    headers = urllib3.make_headers(
        accept_encoding=True, basic_auth=parts.auth and unquote(parts.auth)
    )
    return parts._replace(auth=None, query=None, fragment=None).url.rstrip("/"), headers


def _get(pool: urllib3.PoolManager, url: str) -> Answer:
    try:
        response = pool.request("GET", url, preload_content=False)
        body = response.read(MAX_RECORD_BYTES + 1)
    except urllib3.exceptions.HTTPError as error:
        raise BadInputError(f"cannot read {url}: {error.__cause__ or error}") from None
    if len(body) > MAX_RECORD_BYTES:
        raise BadInputError(
            f"{url} answered with over {MAX_RECORD_BYTES >> 20} MiB. Lower --limit."
        )
    try:
        return as_answer(parse_json(body))
    except BadInputError:
        raise BadInputError(
            f"{url} answered {response.status}, and not as Jaeger's query API does. "
            "Give the URL of Jaeger's UI, with user:password@ if it needs them."
        ) from None
