"""A local mock of the web services that zb3d downloads from."""

import io
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import helpers
import numpy as np
from astropy.io import fits

#: The southern limit of the mock survey's footprint, in degrees.
MIN_DEC = -80


def serialize_hdu(hdu):
    stream = io.BytesIO()
    hdu.writeto(stream)
    return stream.getvalue()


def make_legacy_cutout(query, render_bands=None):
    """Return the FITS bytes for a query. ``render_bands(size, scale)`` returns the pixel data."""
    size, scale = int(query["size"]), float(query["pixscale"])
    position = {key: float(query[key]) for key in ("ra", "dec")}
    cards = helpers.make_header((size, size), scale, BANDS=query["bands"], **position)
    planes = render_bands(size, scale) if render_bands else np.ones((3, size, size), np.float32)
    cards["SURVEY"] = "LegacySurvey"
    return serialize_hdu(fits.PrimaryHDU(planes, cards))


class MockRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.server.requests.append((url.path, query, time.monotonic()))
        status, headers, body = 200, {}, self.server.files.get(url.path)
        if self.server.faults:
            status, headers, body = self.server.faults.pop(0)
        elif url.path == "/cutout.fits" and float(query["dec"]) < MIN_DEC:
            status, body = 500, b""
        elif url.path == "/cutout.fits":
            body = make_legacy_cutout(query, self.server.render_bands)
        elif body is None:
            status, body = 404, b""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def run_server():
    """Serve ``files`` by URL path, and logs (path, query, time) in ``requests``.

    It first sends each (status, headers, body) that is queued in ``faults``.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), MockRequestHandler) as server:
        server.files, server.faults, server.requests, server.render_bands = {}, [], [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
