"""Retries and validation of downloads, against a local mock server."""

import helpers
import pytest
from astropy import units as u
from services import make_legacy_cutout

from zb3d.exceptions import DownloadError
from zb3d.survey import fetch

CUTOUT_BYTES = make_legacy_cutout({"size": 9, "pixscale": 1, "ra": 0, "dec": 0, "bands": "grz"})


def fetch_cutout(server, directory):
    return fetch.cutout(helpers.CENTER, 3 * u.arcsec, folder=directory, url=server.url)


def test_download_waits_for_retry_after(server, tmp_path):
    server.faults = [(429, {"Retry-After": 1}, b"")]
    assert fetch_cutout(server, tmp_path).exists()
    first_time, second_time = (request[2] for request in server.requests)
    assert second_time - first_time >= 1


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ([(429, {}, b"")] * 5, "HTTP 429"),
        ([(429, {"Retry-After": 9999}, b"")], "Retry-After is 9999 s"),
        ([(200, {}, b"<html>")], "not a FITS file"),
        ([(200, {}, CUTOUT_BYTES[:3000])], "truncated"),
        ([(200, {"Content-Length": 9999}, b"SIMPLE")] * 5, "interrupted 5 times"),
    ],
)
def test_failed_download_leaves_no_file(server, tmp_path, faults, cause):
    server.faults = list(faults)
    with pytest.raises(DownloadError, match=cause):
        fetch_cutout(server, tmp_path)
    assert len(server.requests) == len(faults) and not list(tmp_path.iterdir())
    assert fetch_cutout(server, tmp_path).exists()
