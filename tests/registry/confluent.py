"""A model of Confluent's registry and its contexts, made from reading its server's source.

It was never compared with a running one. It checks no compatibility, and deletes nothing.
"""

import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit


class Entry(NamedTuple):
    context: str
    name: str
    version: int
    id: int
    content: dict

    @property
    def subject(self):
        return self.name if self.context == "." else f":{self.context}:{self.name}"

    @property
    def guid(self):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(self.content)))

    def whole(self):
        return {"subject": self.subject, "version": self.version, "id": self.id, **self.content}


def split(subject, context="."):
    return tuple(subject.split(":", 2)[1:]) if subject.startswith(":.") else (context, subject)


class Confluent:
    def __init__(self, release=(8, 0)):
        self.release, self.entries, self.forbidden = release, [], set()

    def add(self, subject, text, *references):
        """Each reference is a name, a subject and a version. Returns the entry."""
        members = [dict(zip(("name", "subject", "version"), r, strict=True)) for r in references]
        return self._register(*split(subject), {"schema": text, "references": members})

    def __call__(self, request):
        url = urlsplit(request.path)
        path, context = [unquote(piece) for piece in url.path.strip("/").split("/")], "."
        if path[0] == "contexts" and len(path) > 2:
            context, path = "." + path[1].removeprefix("."), path[2:]
        query = dict(parse_qsl(url.query))
        if split(query.get("subject", ""), context)[0] in self.forbidden:
            return 403, {"error_code": 40301, "message": "User is denied operation Read"}
        body = json.loads(request.body or "{}")
        if (answer := self._answer(request.command, path, query, body, context)) is None:
            return 404, {"error_code": 40403, "message": "Not found"}
        return 200, answer

    def _answer(self, method, path, query, body, context):
        content = {"schema": body.get("schema"), "references": body.get("references", [])}
        match method, *path:
            case "GET", "contexts":
                return self._contexts()
            case "GET", "schemas", "types":
                return ["AVRO"]
            case "GET", "schemas", "ids", number, *rest:
                entry = self._by_id(int(number), *split(query.get("subject", ""), context))
                if entry and rest == ["versions"]:
                    alike = self._where(context=entry.context, id=entry.id)
                    return [{"subject": e.subject, "version": e.version} for e in alike]
                says_where = entry and self.release >= (8, 0) and "subject" in query
                return entry and entry.content | ({"subject": entry.subject} if says_where else {})
            case "GET", "schemas", "guids", guid:
                return next((entry.content for entry in self._where(guid=guid)), None)
            case "GET", "schemas", "guids", guid, "ids":
                return [{"context": e.context, "id": e.id} for e in self._where(guid=guid)]
            case "GET", "subjects":
                context, prefix = split(query.get("subjectPrefix", ""), context)
                return sorted(
                    {e.subject for e in self._where(context=context) if e.name.startswith(prefix)}
                )
            case "GET", "subjects", subject, "versions":
                context, name = split(subject, context)
                return [e.version for e in self._where(context=context, name=name)] or None
            case "GET", "subjects", subject, "versions", version:
                wanted = {} if version == "latest" else {"version": int(version)}
                entry = self._anywhere(*split(subject, context), **wanted)
                return entry and entry.whole()
            case "POST", "subjects", subject:
                entry = self._anywhere(*split(subject, context), content=content)
                return entry and entry.whole()
            case "POST", "subjects", subject, "versions":
                return {"id": self._register(*split(subject, context), content).id}
            case "POST", "compatibility", *_:
                return {"is_compatible": True, "messages": []}
            case "PUT", "config", _:
                return body

    def _contexts(self):
        return sorted({".", *(entry.context for entry in self.entries)})

    def _where(self, **wanted):
        return [e for e in self.entries if all(getattr(e, k) == v for k, v in wanted.items())]

    def _anywhere(self, context, name, **wanted):
        """A subject with no context is sought in the default one, and then in each other."""
        for each in self._contexts() if context == "." else [context]:
            if found := self._where(context=each, name=name, **wanted):
                return found[-1]
        return None

    def _by_id(self, number, context, name):
        if name and (entry := self._anywhere(context, name, id=number)):
            return entry
        falls_back = context == "." and self.release >= (7, 4)
        holders = self._where(context=context, id=number) if falls_back or not name else []
        return next(iter(holders), None)

    def _register(self, context, name, content):
        if found := self._where(context=context, name=name, content=content):
            return found[0]
        ids = [entry.id for entry in self._where(context=context, content=content)]
        fresh = max((entry.id for entry in self._where(context=context)), default=0) + 1
        version = len(self._where(context=context, name=name)) + 1
        self.entries.append(entry := Entry(context, name, version, min([*ids, fresh]), content))
        return entry


@contextmanager
def serving(answer, tls=None):
    """Yields the URL of a server on loopback. `answer` gives a request's status and JSON."""

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def reply(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, document = answer(self)
            content = json.dumps(document).encode()
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
