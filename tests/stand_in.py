"""As much of the Hugging Face Hub's protocol as its client uses for publishing and downloading."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from support import python

TOKEN = "stand-in"
READ_TOKEN = "read-only"


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # each repository's revisions, and their files
        self.private = set()
        self.gated = set()
        self.forbidden = set()  # to every token
        self.failing_upload = None  # the name of a file whose commit fails
        self.spoilt = 0  # how many downloads of a large file are still to be altered

    def add(self, repo, files):
        commit = hashlib.sha1(repo.encode()).hexdigest()
        self.repos[repo] = {"main": (commit, files), commit: (commit, files)}


@contextmanager
def serving():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def command_against(server, folder, *arguments, without=(), start="", run=python, **settings):
    """Run a command in a new process, after the code in `start`, since the client reads its settings once."""
    env = {"HF_ENDPOINT": server.url, "HF_HOME": folder / "hf", "HF_HUB_CACHE": folder / "hf/hub", "HF_TOKEN": TOKEN}
    env |= {"HF_HUB_DISABLE_XET": 1, "HF_HUB_OFFLINE": 0, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} | settings
    done = run(
        f"{start}from zoo.cli import main; main()", *arguments, cwd=folder, env=env, without=without, check=False
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, repos = self.rfile.read(int(self.headers["Content-Length"])), self.server.repos
        if self.token != TOKEN:
            return self.refuse_writing()
        if self.path == "/api/validate-yaml":
            return self.reply({})
        if self.path == "/api/repos/create":
            repo = "{organization}/{name}".format(**json.loads(body))
            if repo in repos:  # and it stays as public or private as it was
                return self.reply({"error": "You already created this repo", "url": f"{self.server.url}/{repo}"}, 409)
            repos[repo] = {"main": ("0" * 40, {})}
            if json.loads(body).get("visibility") == "private" or json.loads(body).get("private"):
                self.server.private.add(repo)
            return self.reply({"url": f"{self.server.url}/{repo}"})
        repo, action = re.match(r"/api/models/(.+)/(preupload|commit)/main", self.path).groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.reply({"files": [each | {"uploadMode": "regular", "shouldIgnore": False} for each in files]})
        added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
        if any(each["path"] == self.server.failing_upload for each in added):
            return self.reply({"error": "Bad request"}, 400)
        commit = hashlib.sha1(body).hexdigest()
        files = repos[repo]["main"][1] | {each["path"]: base64.b64decode(each["content"]) for each in added}
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        repos[repo]["main"] = repos[repo][commit] = commit, files
        self.reply({"commitUrl": f"{self.server.url}/{repo}/commit/{commit}", "commitOid": commit})

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    def refuse_writing(self):
        self.reply({"error": "No"}, 403 if self.token == READ_TOKEN else 401)

    def do_GET(self):
        if self.path.endswith("/auth-check/write"):
            return self.reply({}) if self.token == TOKEN else self.refuse_writing()
        if (repo := urlsplit(self.path).path.removeprefix("/api/models/")) in self.server.repos:
            return self.reply({"id": repo, "private": repo in self.server.private})
        if not (match := re.fullmatch(r"/(.+?/.+?)/resolve/(.+?)/(.+)", urlsplit(self.path).path)):
            return self.reply({}, 404)
        repo, revision, name = map(unquote, match.groups())
        if repo in self.server.gated:
            return self.reply({}, 403 if self.token else 401, {"X-Error-Code": "GatedRepo"})
        if repo in self.server.forbidden:
            return self.reply({}, 403)
        if not self.token and (repo in self.server.private or repo not in self.server.repos):
            return self.reply({}, 401)  # as hf_raise_for_status describes
        if repo not in self.server.repos:
            return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        if revision not in self.server.repos[repo]:
            return self.reply({}, 404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = self.server.repos[repo][revision]
        if name not in files:
            return self.reply({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content, headers = files[name], {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(files[name]).hexdigest()}"'}
        if self.command == "GET" and self.server.spoilt and len(content) > 10**5:
            self.server.spoilt -= 1
            content = content[::-1]
        self.reply(content, 200, headers)

    do_HEAD = do_GET

    def reply(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass
