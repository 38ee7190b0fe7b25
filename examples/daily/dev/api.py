"""A helpdesk API for development, which serves `tickets.json` in pages: `python dev/api.py [PORT]`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

TOKEN = "dev-token"
PAGE = 2


class Helpdesk(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send_error(401)
        query = dict(parse_qsl(urlsplit(self.path).query))
        tickets = json.loads(Path(__file__).with_name("tickets.json").read_text())
        changed = [ticket for ticket in tickets if ticket["updated_at"] >= query.get("since", "")]
        page = int(query.get("page", 1))
        following = page + 1 if page * PAGE < len(changed) else None
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"tickets": changed[(page - 1) * PAGE : page * PAGE], "next_page": following}).encode()
        )


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8600), Helpdesk).serve_forever()
