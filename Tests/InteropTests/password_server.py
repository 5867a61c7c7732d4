"""A loopback server that wants ci's password, as a git host and as a registry.

Usage: password_server.py DIRECTORY CERTIFICATE-AND-KEY PORT-FILE. The password is whatever DIRECTORY/password holds.
"""
import base64
import http.server
import os
import pathlib
import ssl
import sys


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        wanted = "Basic " + base64.b64encode(b"ci:" + pathlib.Path("password").read_bytes()).decode()
        is_known = self.headers["Authorization"] == wanted
        if is_known and self.path != "/v2/":
            return super().do_GET()
        self.send_response(200 if is_known else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.send_header("Content-Length", "0")
        self.end_headers()


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[2])
server.socket = context.wrap_socket(server.socket, server_side=True)
pathlib.Path(sys.argv[3] + ".new").write_text(str(server.server_port))
os.rename(sys.argv[3] + ".new", sys.argv[3])
os.chdir(sys.argv[1])
server.serve_forever()
