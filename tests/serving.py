"""A project under `tablemill serve`, and a client for `tablemill mcp`."""

import contextlib
import http.client
import json
import re
import sqlite3
import subprocess
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator
from support import BIN, CHECKOUT, environment, wait_until


def check_answer(answer, is_operation):
    """Holds an answer to what docs/openapi.json says of the operation."""
    document = json.loads((CHECKOUT / "docs/openapi.json").read_text())
    routes = [(path, *route) for path, methods in document["paths"].items() for route in methods.items()]
    [route] = [route for path, method, route in routes if is_operation(path, method, route["operationId"])]
    schema = route["responses"]["200"]["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": document["components"]}).validate(answer)


class Server:
    def __init__(self, project, *arguments):
        self.project, self._log = project, project.root.parent / "serve.log"
        with self._log.open("a") as log:
            self.process = project.start("serve", "--port", "0", "--json", *arguments, stderr=log)
        line = self.process.stdout.readline()
        assert line, self.log()
        address = json.loads(line)
        self.host, self.token = urlsplit(address["url"]).netloc, address["token"]
        self.url, self.link = address["url"], address["link"]

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        was_running = self.process.poll() is None
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.kill()
        print(self.log())
        assert not was_running or self.process.returncode in (0, 130)
        assert "internal error" not in self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def log(self):
        return self._log.read_text()

    def open(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.host, timeout=120)
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        connection.request(method, f"/api{path}", None if body is None else json.dumps(body), headers)
        return connection.getresponse()

    def call(self, method, path, body=None, status=200, headers=None):
        with self.open(method, path, body, headers) as response:
            answer = json.load(response)
            assert response.status == status, answer
        if status == 200:
            asked = f"{method.lower()} /api{urlsplit(path).path}"
            check_answer(
                answer,
                lambda path, method, _: re.fullmatch(re.sub("{.*?}", "[^/]+", f"{method} {path}"), asked),
            )
        return answer

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def post(self, path, status=200, **body):
        return self.call("POST", path, body, status)

    def rows(self, sql):
        """`None` while the query fails."""
        with self.open("POST", "/query", {"sql": sql}) as response:
            return json.load(response).get("rows")

    def expect(self, sql, *values):
        """Waits until the query's first column has these values."""
        wait_until(lambda: [row[0] for row in self.rows(sql) or [[...]]] == [str(value) for value in values])

    def settle(self):
        """Waits until all that has happened so far has been looked at, and all that it started is over."""
        seen = None
        while seen != (seen := self.get("/runs?limit=1")["runs"]):
            later = self.get("/health")["rounds"] + 2

            def has_looked(later=later):
                self.project.write("nudge", "")
                return self.get("/health")["rounds"] >= later

            wait_until(has_looked)

    def versions(self, table):
        return len(self.get(f"/tables/{table}/versions?limit=100000")["versions"])


def change_catalog(project, statement):
    with contextlib.closing(sqlite3.connect(project.root / ".tablemill/catalog.db")) as catalog, catalog:
        assert catalog.execute(statement).rowcount


class Assistant:
    """The official client, called as if it were synchronous. It keeps all that it is told."""

    def __init__(self, portal, client):
        self._portal, self._client, self.heard = portal, client, ""

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def __call__(self, tool, fails=False, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        self.heard += result.model_dump_json()
        assert result.is_error == fails, result.structured_content
        if not fails:
            check_answer(result.structured_content, lambda _path, _method, name: name == tool)
        return result.structured_content

    def refusal(self, tool, **arguments):
        return self(tool, fails=True, **arguments)["errors"][0]["message"]


@contextlib.contextmanager
def assistant(project):
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters

    arguments = ["-C", str(project.root), "mcp"]
    server = StdioServerParameters(
        command=str(BIN / "tablemill"), args=arguments, env=environment(**project.env)
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Assistant(portal, client)
