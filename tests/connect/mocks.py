"""Small servers for the services that have no emulator, and a proxy that fails on request."""

import base64
import contextlib
import itertools
import json
import socket
import threading
import urllib.error
import urllib.request
import uuid
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from servers import HOST, S3_KEY, S3_SECRET


@contextlib.contextmanager
def serving(answer):
    """Gives the address of a server. `answer` takes a request, and gives a status, a body and headers."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            address = urlsplit(self.path)
            request = SimpleNamespace(
                method=self.command,
                target=self.path,
                path=unquote(address.path),
                query=dict(parse_qsl(address.query, keep_blank_values=True)),
                headers=self.headers,
                body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
            )
            status, body, headers = (*answer(request), {})[:3]
            body = json.dumps(body) if isinstance(body, dict) else body
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key, key.private_bytes(*form).decode()


def is_signed_by(key, token):
    signed, _, signature = token.rpartition(".")
    with contextlib.suppress(InvalidSignature, ValueError):
        signature = base64.urlsafe_b64decode(signature + "==")
        key.public_key().verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return True
    return False


class CloudStorage:
    """One bucket behind Google Cloud Storage's XML API, for tokens that its service account has signed."""

    BUCKET = "lake"
    PAGE = 3

    def __init__(self):
        self._key, pem = private_key()
        self.account = json.dumps(
            {"private_key": pem, "private_key_id": "1", "client_email": "tester@example.com"}
        )
        self.objects, self.downloads = {}, []
        self._uploads, self._generations, self._lock = {}, itertools.count(1), threading.Lock()

    def put(self, name, data, headers=None):
        generation = next(self._generations)
        about = {
            "ETag": f'"{generation}"',
            "x-goog-generation": generation,
            "Last-Modified": formatdate(0, usegmt=True),
        }
        metadata = {
            key: value for key, value in (headers or {}).items() if key.lower().startswith("x-goog-meta-")
        }
        self.objects[name] = data, about | metadata
        return about

    def __call__(self, request):
        if not is_signed_by(self._key, request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return 401, "<Error><Code>AuthenticationRequired</Code></Error>"
        bucket, _, name = request.path[1:].partition("/")
        if bucket != self.BUCKET:
            return 404, "<Error><Code>NoSuchBucket</Code></Error>"
        with self._lock:
            if "uploads" in request.query or "uploadId" in request.query:
                return self._multipart(request, name)
            return self._object(request, name) if name else self._bucket(request)

    def _object(self, request, name):
        if request.method == "PUT":
            present = str(self.objects[name][1]["x-goog-generation"]) if name in self.objects else "0"
            if request.headers.get("x-goog-if-generation-match", present) != present:
                return 412, "<Error><Code>PreconditionFailed</Code></Error>"
            return 200, "", self.put(name, request.body, request.headers)
        if name not in self.objects:
            return 404, "<Error><Code>NoSuchKey</Code></Error>"
        data, headers = self.objects.pop(name) if request.method == "DELETE" else self.objects[name]
        if request.method == "GET":
            self.downloads.append(name)
        if span := request.headers.get("Range"):
            first, last = span.removeprefix("bytes=").split("-")
            start = int(first) if first else max(0, len(data) - int(last))
            end = min(len(data), int(last) + 1) if first and last else len(data)
            return 206, data[start:end], headers | {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}
        return (204, "") if request.method == "DELETE" else (200, data, headers)

    def _bucket(self, request):
        if "delete" in request.query:
            names = [key.text for key in ElementTree.fromstring(request.body).findall(".//{*}Key")]
            gone = "".join(
                f"<Deleted><Key>{escape(name)}</Key></Deleted>" for name in names if self.objects.pop(name, 1)
            )
            return 200, f"<DeleteResult>{gone}</DeleteResult>"
        query = request.query
        prefix, after = (
            query.get("prefix", ""),
            query.get("continuation-token") or query.get("start-after", ""),
        )
        entries = {}
        for name, (data, headers) in sorted(self.objects.items()):
            folder, slash, _ = name.removeprefix(prefix).partition(query.get("delimiter") or "\0")
            if name.startswith(prefix) and slash:
                entries[prefix + folder + slash] = (
                    f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>"
                )
            elif name.startswith(prefix):
                about = f"<Size>{len(data)}</Size><ETag>{headers['ETag']}</ETag>"
                about += "<LastModified>1970-01-01T00:00:00Z</LastModified>"
                entries[name] = f"<Contents><Key>{escape(name)}</Key>{about}</Contents>"
        names = [name for name in entries if name > after]
        page = sorted(entries[name] for name in names[: self.PAGE])
        if len(names) > self.PAGE:
            page.append(f"<NextContinuationToken>{escape(names[self.PAGE - 1])}</NextContinuationToken>")
        return 200, f"<ListBucketResult>{''.join(page)}</ListBucketResult>"

    def _multipart(self, request, name):
        upload = request.query.get("uploadId", uuid.uuid4().hex)
        if "uploads" in request.query:
            self._uploads[upload] = request.headers, {}
            return (
                200,
                f"<InitiateMultipartUploadResult><UploadId>{upload}</UploadId></InitiateMultipartUploadResult>",
            )
        if request.method == "PUT":
            self._uploads[upload][1][request.query["partNumber"]] = request.body
            return 200, "", {"ETag": f'"{request.query["partNumber"]}"'}
        headers, parts = self._uploads.pop(upload)
        if request.method == "DELETE":
            return 204, ""
        chosen = [
            parts[number.text] for number in ElementTree.fromstring(request.body).findall(".//{*}PartNumber")
        ]
        if any(len(part) < 5 << 20 for part in chosen[:-1]):
            return 400, "<Error><Code>EntityTooSmall</Code></Error>"
        about = self.put(name, b"".join(chosen), headers)
        return (
            200,
            f"<CompleteMultipartUploadResult><ETag>{about['ETag']}</ETag></CompleteMultipartUploadResult>",
            about,
        )


class UnityCatalog:
    """The catalog `main`, whose files and Iceberg tables are in SeaweedFS."""

    TOKEN, CLIENT = "dapi-test-token", ("robot", "robot-secret")
    COLUMN = frozenset({"name", "type_name", "type_text", "type_json", "position", "nullable"})

    def __init__(self, iceberg):
        self._iceberg, self.tables, self.refuses_tables = iceberg, {}, False

    def register(self, name, location, /, **more):
        about = {"table_id": uuid.uuid4().hex, "table_type": "EXTERNAL", "data_source_format": "DELTA"}
        self.tables[name] = about | {"storage_location": location} | more
        return self.tables[name]

    def __call__(self, request):
        given = request.headers.get("Authorization")
        if (
            request.path == "/oidc/v1/token"
            and given == f"Basic {base64.b64encode(':'.join(self.CLIENT).encode()).decode()}"
        ):
            return 200, {"access_token": self.TOKEN}
        if given != f"Bearer {self.TOKEN}":
            return 401, {"error_code": "UNAUTHENTICATED", "message": "invalid access token"}
        route, _, name = request.path.partition("/unity-catalog/")[2].partition("/")
        if route == "iceberg-rest":
            return self._forward(request)
        body = json.loads(request.body or "{}")
        match request.method, route:
            case "GET", "catalogs":
                return 200, {"catalogs": [{"name": "main"}]}
            case "GET", "tables" if name in self.tables:
                return 200, self.tables[name]
            case "DELETE", "tables" if self.tables.pop(name, None):
                return 200, {}
            case "POST", "tables" if self.refuses_tables:
                return 403, {"error_code": "PERMISSION_DENIED", "message": "no CREATE TABLE on the schema"}
            case "POST", "tables" if all(column.keys() == self.COLUMN for column in body["columns"]):
                name = f"{body['catalog_name']}.{body['schema_name']}.{body['name']}"
                return 200, self.register(name, body["storage_location"], **body)
            case "POST", "temporary-path-credentials" if body["operation"] == "PATH_CREATE_TABLE":
                return self._lend()
            case "POST", "temporary-table-credentials" if body["operation"] in ("READ", "READ_WRITE"):
                if any(table["table_id"] == body["table_id"] for table in self.tables.values()):
                    return self._lend()
        return 404, {"error_code": "TABLE_DOES_NOT_EXIST", "message": f"`{name}` does not exist"}

    def _lend(self):
        return 200, {"aws_temp_credentials": {"access_key_id": S3_KEY, "secret_access_key": S3_SECRET}}

    def _forward(self, request):
        target = request.target.partition("/iceberg-rest")[2].replace(
            "warehouse=main", "warehouse=s3://warehouse/"
        )
        headers = {"Content-Type": "application/json"}
        try:
            reply = urllib.request.urlopen(
                urllib.request.Request(
                    self._iceberg + target, request.body or None, headers, method=request.method
                )
            )
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            body = json.loads(reply.read() or "{}")
        if "metadata" in body:
            body["config"] = {"s3.access-key-id": S3_KEY, "s3.secret-access-key": S3_SECRET}
        return reply.status, "" if reply.status == 204 else body


class Proxy:
    """Passes connections on to a port. `before` sees each chunk that a client sends, and may cut it off."""

    def __init__(self, port):
        self._port, self.before = port, lambda chunk: True
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.create_connection((HOST, self._port))
                threading.Thread(target=self._pass, args=(client, server, True), daemon=True).start()
                threading.Thread(target=self._pass, args=(server, client, False), daemon=True).start()

    def _pass(self, source, sink, is_request):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (chunk := source.recv(1 << 16)) and (not is_request or self.before(chunk)):
                sink.sendall(chunk)
        # The server hears of the end after all that was sent, and a client as soon as the server is done.
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR if is_request else socket.SHUT_RDWR)
