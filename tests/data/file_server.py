"""A loopback server of files, with the faults of real ones."""

from http.server import BaseHTTPRequestHandler, HTTPServer


class FileServer(HTTPServer):
    """`statuses` answer the first requests, where None hangs up. `cut` is how many bytes of each body are sent."""

    def __init__(self, files, ranges=True, cut=None, statuses=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.ranges, self.cut, self.statuses = files, ranges, cut, list(statuses)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # the first byte that each asked for


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, body = self.server, self.server.files.get(self.path[1:])
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        server.requests.append(start)
        if server.statuses:
            if status := server.statuses.pop(0):
                self.send_error(status)
        elif body is None:
            self.send_error(404)
        elif not (start and server.ranges):
            self.send_body(200, body)
        elif start < len(body):
            self.send_body(206, body[start:], f"bytes {start}-{len(body) - 1}/{len(body)}")
        else:
            self.send_body(416, b"", f"bytes */{len(body)}")

    def send_body(self, status, body, content_range=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()
        self.wfile.write(body[: self.server.cut])

    def log_message(self, *arguments):
        pass
