"""A stand-in for W&B's server, on 127.0.0.1. It answers the queries in the client's source, and keeps what it gets."""

import gzip
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = {"id": "e", "name": "lab"}


@dataclass
class Stored:
    fields: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    exit_code: int | None = None

    @property
    def config(self):
        return {key: entry["value"] for key, entry in json.loads(self.fields.get("config", "{}")).items()}

    def column(self, name):
        return [row[name] for row in self.history if name in row]


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = defaultdict(Stored)
        self.views, self.trials, self.sweep = [], [], ""

    def answer(self, query, given):
        operation = re.search(r"(?:query|mutation) +(\w+)", query)
        return getattr(self, operation[1] if operation else "Viewer", self.Viewer)(given)

    def Viewer(self, given):
        viewer = {"id": "u", "entity": "lab", "username": "user", "email": "", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "serverInfo": {"features": [], "cliVersionInfo": {"max_cli_version": "9.0.0"}}}

    def UpsertBucket(self, given):
        name = given.get("name") or given["id"]
        run = self.runs[name]
        run.fields |= {key: value for key, value in given.items() if value is not None}
        project = {"id": "p", "name": run.fields.get("project"), "entity": ENTITY}
        bucket = {"id": name, "name": name, "displayName": run.fields.get("displayName"), "project": project}
        return {"upsertBucket": {"bucket": bucket | {"historyLineCount": len(run.history)}, "inserted": True}}

    def RunResumeStatus(self, given):
        run = self.runs.get(given["name"])
        bucket = run and {
            "id": given["name"],
            "name": given["name"],
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.history),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "config": run.fields.get("config", "{}"),
            "tags": [],
            "wandbConfig": '{"t": 1}',
        }
        return {"model": {"id": "p", "name": given["project"], "entity": ENTITY, "bucket": bucket}}

    def CreateRunFiles(self, given):
        files = [{"name": name, "uploadUrl": f"{self.url}/put/{given['run']}/{name}"} for name in given["files"]]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def UpsertView2(self, given):
        self.views.append(given)
        return {"upsertView": {"view": {"id": "v", "name": given["name"], "updatedAt": None}, "inserted": True}}

    def SweepWithRuns(self, given):
        return {"project": {"sweep": {"id": "s", "name": "s", "config": self.sweep, "runs": {"edges": []}}}}

    def CreateAgent(self, given):
        return {"createAgent": {"agent": {"id": "agent"}}}

    def Heartbeat(self, given):
        is_idle = json.loads(given.get("runState") or "{}") == {}
        commands = [self.trials.pop(0)] if self.trials and is_idle else []
        return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(commands)}}

    def stream(self, run, body):
        files = body.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            run.history[history["offset"] :] = map(json.loads, history["content"])
        if summary := files.get("wandb-summary.json"):
            run.summary = json.loads(summary["content"][-1])
        if body.get("complete"):
            run.exit_code = body.get("exitcode", 0)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.content())
        if self.path.endswith("/file_stream"):
            self.server.stream(self.server.runs[self.path.split("/")[-2]], body)
            return self.reply({"exitcode": None, "limits": {}})
        return self.reply({"data": self.server.answer(body.get("query", ""), body.get("variables") or {})})

    def do_PUT(self):
        _, _, run, name = self.path.split("/", 3)
        self.server.runs[run].files[name] = self.content()
        self.reply({})

    def content(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(content) if self.headers.get("Content-Encoding") == "gzip" else content

    def reply(self, answer):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *arguments):
        pass
