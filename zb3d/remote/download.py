"""HTTP downloads, with retries and validation."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tqdm import tqdm
lazy import pooch
lazy import requests
lazy from urllib3 import Retry

from zb3d._version import __version__
from zb3d.exceptions import DownloadError

#: Maximum number of retries of a request, and of an interrupted transfer.
RETRIES = 4
#: Seconds before the second retry. The delay increases with each further retry.
BACKOFF = 1.0
#: Maximum Retry-After delay in seconds. A longer delay raises `DownloadError`.
MAX_RETRY_AFTER = 300
#: Empirical; the connection and read timeouts, in seconds.
_TIMEOUTS = (20, 120)
#: The HTTP statuses of rate limits and transient server errors.
_RETRY_STATUSES = (429, 500, 502, 503, 504)
_CHUNK_BYTES = 2**16
_LOG_DOWNLOAD: ContextVar[Callable[[str], object] | None] = ContextVar("log_download", default=None)


@contextmanager
def announce_downloads(log: Callable[[str], object]) -> Iterator[None]:
    """Call ``log`` with a message for each download that starts within the block."""
    with _LOG_DOWNLOAD.set(log):
        yield


def open_url(url: str) -> requests.Response:
    """Start a streaming GET request, retrying transient errors and respecting Retry-After."""

    class BoundedRetry(Retry):  # defined here, so that urllib3 is imported lazily
        def get_retry_after(self, response: Any) -> float | None:
            delay = super().get_retry_after(response)
            if delay and delay > MAX_RETRY_AFTER:
                message = f"Retry-After is {delay:.0f} s; the maximum is {MAX_RETRY_AFTER} s"
                raise requests.RequestException(message)
            return delay

    retry = BoundedRetry(
        RETRIES, backoff_factor=BACKOFF / 2, status_forcelist=_RETRY_STATUSES, raise_on_status=False
    )
    with requests.Session() as session:
        session.headers["User-Agent"] = f"zb3d/{__version__}"
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            response = session.get(url, stream=True, timeout=_TIMEOUTS)
        except requests.RequestException as error:
            raise DownloadError(f"{url}: {error}") from None
    if (status := response.status_code) != HTTPStatus.OK:
        response.close()
        raise DownloadError(f"{url}: HTTP {status} {response.reason}", status)
    return response


def download_file(
    url: str,
    path: Path,
    check: Callable[[str], object],
    *,
    checksum: str | None = None,
    progress: bool = True,
) -> Path:
    """Download ``url`` unless ``path`` exists. ``check`` raises ValueError for an invalid file."""
    if path.exists():
        try:
            pooch.hashes.hash_matches(str(path), checksum, strict=True)
            check(str(path))
        except ValueError as error:
            raise FileExistsError(
                f"{path} exists but failed validation ({error}); delete it to download it again"
            ) from None
        return path

    def download_and_check(url: str, temporary_path: str, _: object) -> None:
        _stream_to_file(url, Path(temporary_path), path.name, progress)
        try:
            check(temporary_path)
        except ValueError as error:
            raise ValueError(str(error).replace(temporary_path, "the response")) from None

    if log := _LOG_DOWNLOAD.get():
        log(f"Downloading {url} to {path}")
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=download_and_check)
    except ValueError as error:
        raise DownloadError(f"{url}: {error}", HTTPStatus.OK.value) from None
    return path


def _stream_to_file(url: str, path: Path, label: str, progress: bool) -> None:
    """Write a response body to ``path``, restarting an interrupted transfer."""
    for attempt in range(RETRIES + 1):
        try:
            with open_url(url) as response, path.open("wb") as file:
                size = int(response.headers.get("Content-Length", 0)) or None
                with tqdm(
                    desc=label, total=size, unit="B", unit_scale=True, delay=1, disable=not progress
                ) as progress_bar:
                    for chunk in response.iter_content(_CHUNK_BYTES):
                        progress_bar.update(file.write(chunk))
            return
        except requests.RequestException as error:
            if attempt == RETRIES:
                raise DownloadError(f"{url}: interrupted {attempt + 1} times ({error})") from None
            time.sleep(BACKOFF * attempt)
