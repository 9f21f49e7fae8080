"""A Hugging Face Hub on loopback, which serves local folders as repositories.

    with HubServer() as hub:
        commit = hub.publish("owner/model", folder)  # or "datasets/owner/name"; again to move main
        host.run(..., settings={"model.from": "hf://owner/model"}, env=hub.env)

As on the real one, a large file is a redirect to a signed URL on another origin, and a small one a
redirect within the Hub. test_store_hf.py has huggingface_hub read it.
"""

import hashlib
import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from support.loopback import Reply, Service, json_reply, ranged_reply

LARGE_BYTES = 10_000  # from here on a file is in LFS
REPOSITORY = r"(?P<name>(?:datasets/)?[^/]+/[^/]+)"
ROUTES = {
    "describe": rf"/api/(?:models/)?{REPOSITORY}(?:/revision/(?P<revision>[^/]+))?",
    "tree": rf"/api/(?:models/)?{REPOSITORY}/tree/(?P<revision>[^/]+)/?(?P<path>[^/]*)",
    "content": rf"/api/resolve-cache/{REPOSITORY}/(?P<revision>[0-9a-f]{{40}})/(?P<path>.+)",
    "resolve": rf"/{REPOSITORY}/resolve/(?P<revision>[^/]+)/(?P<path>.+)",
}


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class File:
    def __init__(self, data):
        self.data = data
        self.is_large = len(data) >= LARGE_BYTES
        self.hash = hashlib.sha256(data).hexdigest() if self.is_large else git_hash(data)

    def entry(self, path):
        entry = {"type": "file", "path": path, "size": len(self.data), "oid": self.hash}
        if self.is_large:
            entry["lfs"] = {"oid": self.hash, "size": len(self.data), "pointerSize": 130}
            entry["oid"] = git_hash(self.hash.encode())
        return entry


@dataclass
class Repository:
    commits: dict = field(default_factory=dict)  # to {path: File}
    branches: dict = field(default_factory=dict)  # to commits
    access: str = "public"  # or "private" or "gated": then only for HubServer.token


def error(status, code, message):
    reply = json_reply({"error": message}, status)
    reply.headers |= {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
    return reply


class Cdn(Service):
    """Serves large files to URLs whose signature is in `signed`."""

    def __init__(self):
        super().__init__()
        self.signed = {}
        self.numbers = itertools.count()
        self.requests = []

    def sign(self, file):
        signature = f"signature-{next(self.numbers)}"
        self.signed[signature] = file
        return f"{self.endpoint}/{file.hash}?Signature={signature}"

    def answer(self, request):
        self.requests.append(request)
        file = self.signed.get(request.query["Signature"])
        if not file or request.method != "GET":
            return Reply(403, f"{request.query['Signature']} has expired".encode())
        return ranged_reply(request, file.data, {"ETag": '"of the CDN"'})


class HubServer(Service):
    token = "hf_dummyTokenOfTheTests"

    def __init__(self, page_size=1000):
        super().__init__()
        self.cdn = Cdn()
        self.page_size = page_size
        self.repositories = {}
        self.renamed = {}  # old names to new ones
        self.requests = []
        self.env = {"HF_ENDPOINT": self.endpoint}

    def __enter__(self):
        self.cdn.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self.cdn.__exit__()

    def publish(self, name, content, branch="main", access="public"):
        """Commits a folder as it is now, or a dict of bytes by path. Returns the commit."""
        if not isinstance(content, dict):
            paths = (path for path in Path(content).rglob("*") if path.is_file())
            content = {str(path.relative_to(content)): path.read_bytes() for path in paths}
        files = {path: File(data) for path, data in sorted(content.items())}
        commit = git_hash(repr([(path, file.hash) for path, file in files.items()]).encode())
        repository = self.repositories.setdefault(name, Repository())
        repository.commits[commit] = files
        repository.branches[branch] = commit
        repository.access = access
        return commit

    def answer(self, request):
        self.requests.append(request)
        for action, route in ROUTES.items():
            if match := re.fullmatch(route, request.target.partition("?")[0]):
                parts = {key: unquote(text) for key, text in match.groupdict("main").items()}
                return self.route(request, action, **parts)
        return error(404, None, "Sorry, we can't find the page you are looking for.")

    def route(self, request, action, name, revision, path=""):
        if name in self.renamed:
            return Reply(
                307, b"moved", {"Location": request.target.replace(name, self.renamed[name])}
            )
        login = request.headers["Authorization"]
        if login not in (None, f"Bearer {self.token}"):
            return error(401, None, "Invalid credentials in Authorization header")
        repository = self.repositories.get(name)
        if not login and (not repository or repository.access == "private"):
            return error(401, None, "Invalid username or password.")
        if not repository:
            return error(404, "RepoNotFound", "Repository not found")
        if not login and repository.access == "gated" and action in ("resolve", "content"):
            return error(401, "GatedRepo", f"Access to {name} is restricted.")
        commit = repository.branches.get(revision, revision)
        if commit not in repository.commits:
            return error(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        reply = getattr(self, action)(request, name, commit, repository.commits[commit], path)
        reply = reply or error(404, "EntryNotFound", "Entry not found")
        reply.headers["X-Repo-Commit"] = commit
        return reply

    def describe(self, request, name, commit, files, path):
        siblings = [{"rfilename": path} for path in files]
        return json_reply(
            {"id": name.removeprefix("datasets/"), "sha": commit, "siblings": siblings}
        )

    def tree(self, request, name, commit, files, path):
        prefix = f"{path}/" if path else ""
        entries = {}
        for each in (each for each in files if each.startswith(prefix)):
            for folder in map(str, reversed(Path(each).parents[:-1])):
                entries[folder] = {"type": "directory", "path": folder, "size": 0, "oid": commit}
            entries[each] = files[each].entry(each)
        if path and not entries:
            return None
        deep = request.query.get("recursive", "").lower() == "true"
        names = [each for each in entries if each.startswith(prefix)]
        names = [each for each in names if deep or "/" not in each.removeprefix(prefix)]
        start = int(request.query.get("cursor", 0))
        end = start + self.page_size
        reply = json_reply([entries[each] for each in names[start:end]])
        if end < len(names):
            url = self.endpoint + request.target.partition("?")[0]
            query = urlencode(request.query | {"cursor": end})
            reply.headers["Link"] = f'<{url}?{query}>; rel="next"'
        return reply

    def resolve(self, request, name, commit, files, path):
        if not (file := files.get(path)):
            return None
        headers = {"X-Linked-Etag": f'"{file.hash}"'}
        if file.is_large:
            headers |= {"Location": self.cdn.sign(file), "X-Linked-Size": len(file.data)}
            return Reply(302, b"Found.", headers)
        headers["Location"] = f"/api/resolve-cache/{name}/{commit}/{quote(path)}"
        return Reply(307, b"Temporary Redirect.", headers)

    def content(self, request, name, commit, files, path):
        return ranged_reply(request, files[path].data, {"ETag": f'W/"{files[path].hash}"'})
