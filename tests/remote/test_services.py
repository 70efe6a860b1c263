"""Survey service requests, against a local mock server."""

import gzip
import hashlib
import json

import helpers
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import Table
from services import serialize_hdu

from zb3d import Cutout
from zb3d.cli import main
from zb3d.exceptions import DownloadError
from zb3d.survey import fetch


def fetch_cutout(server, directory, r50=3, r90=None):
    radii = r50 * u.arcsec, r90 and r90 * u.arcsec
    return fetch.cutout(helpers.CENTER, *radii, folder=directory, name="a", url=server.url)


@pytest.mark.parametrize(
    ("radii", "size", "scale"),
    [((1, 2), 162, 0.262), ((5, 8), 259, 0.262), ((20, 60), 512, 0.6625)],
)
def test_cutout_uses_galaxy_zoo_field_of_view_and_validates_existing_file(
    server, tmp_path, radii, size, scale
):
    cutout = Cutout.read(fetch_cutout(server, tmp_path, *radii))
    assert cutout.shape == (size, size) and cutout.grid.scale == pytest.approx(scale)
    fetch_cutout(server, tmp_path, *radii)
    assert len(server.requests) == 1 and server.requests[0][1]["layer"] == "ls-dr8"
    with pytest.raises(FileExistsError, match="failed validation"):
        fetch_cutout(server, tmp_path, 9)


def test_fetch_cutouts_continues_after_failed_rows(server, tmp_path, capsys):
    (tmp_path / "c.csv").write_text(
        "dr8_id,ra,dec,est_petro_th50\n1_1,5,-85,3\n1_2,5,5,\n../up,5,5,3\n1_3,5,5,3\n"
    )
    arguments = [
        "fetch",
        "cutouts",
        tmp_path / "c.csv",
        "-o",
        tmp_path / "out",
        "--url",
        server.url,
    ]
    assert main([*map(str, arguments)]) == 1
    assert [path.name for path in tmp_path.rglob("*.fits")] == ["1_3.fits"]
    assert "1 of 4" in capsys.readouterr().out


def test_manga_and_gz3d_resolve_ids_to_files(server, tmp_path):
    drpall = {
        "plateifu": ["7443-1901", "8485-1901"],
        "mangaid": ["1-2  ", "1-2  "],
        "bluesn2": [1.0, 9],
        "redsn2": [1.0, 9],
    }
    index = {"MANGAID": ["1-2   "], "file_name": ["1-2_19_5.fits"]}
    image = gzip.compress(serialize_hdu(fits.PrimaryHDU()))
    daptype, gz3d_path = "HYB10-MILESHC-MASTARSSP", "/morphology/galaxyzoo3d/v4_0_0"
    server.files = {
        "/spectro/redux/v3_1_1/drpall-v3_1_1.fits": serialize_hdu(fits.table_to_hdu(Table(drpall))),
        f"/spectro/analysis/v3_1_1/3.1.0/{daptype}/8485/1901/"
        f"manga-8485-1901-MAPS-{daptype}.fits.gz": image,
        "/spectro/redux/v3_1_1/7443/stack/manga-7443-1901-LOGCUBE.fits.gz": image,
        f"{gz3d_path}/gz3d_metadata.fits": serialize_hdu(fits.table_to_hdu(Table(index))),
        f"{gz3d_path}/gz3d_1-2_19_5.fits.gz": image,
    }
    options = {"folder": tmp_path, "url": server.url}
    assert fetch.manga("1-2", **options).name == f"manga-8485-1901-MAPS-{daptype}.fits.gz"
    assert fetch.manga("7443-1901", product="cube", **options).read_bytes() == image
    assert fetch.gz3d("7443-1901", **options).name == "gz3d_1-2_19_5.fits.gz"
    with pytest.raises(DownloadError, match="404"):
        fetch.manga("9999-1901", **options)


def test_zenodo_validates_checksums_and_file_names(server, tmp_path):
    files = [
        {"key": key, "checksum": f"md5:{hashlib.md5(b'data').hexdigest()}"}
        for key in ("a b.csv", "bad.txt", "../c")
    ]
    server.files = {"/api/records/12": json.dumps({"files": files}).encode()}
    server.files |= {"/records/12/files/a%20b.csv": b"data", "/records/12/files/bad.txt": b"other"}
    options = {"folder": tmp_path, "url": server.url}
    assert fetch.zenodo("10.5281/zenodo.12", "*.csv", **options) == [tmp_path / "a b.csv"]
    with pytest.raises(DownloadError, match="MD5"):
        fetch.zenodo(12, "*.txt", **options)
    with pytest.raises(ValueError, match="must be a file name"):
        fetch.zenodo(12, "*/c", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["a b.csv"]


@pytest.mark.parametrize("status", [502, 403])
def test_cutouts_aborts_after_repeated_server_errors(server, tmp_path, status):
    server.faults = [(status, {}, b"")] * 1000
    table = Table(
        {"id": [f"g{index}" for index in range(100)], "ra": [5.0] * 100, "dec": [5.0] * 100}
    )
    table["r50"] = 3.0
    with pytest.raises(DownloadError, match=str(status)):
        fetch.cutouts(table, tmp_path, url=server.url, progress=False)
    assert len(server.requests) < 100


def test_cutouts_rejects_existing_file_from_other_data_release(server, tmp_path):
    table = Table({"id": ["a"], "ra": [5.0], "dec": [5.0], "r50": [3.0]})
    path = fetch.cutouts(table, tmp_path, url=server.url, progress=False)["a"]
    fits.setval(path, "VERSION", value="DR8")
    result = fetch.cutouts(table, tmp_path, layer="ls-dr10", url=server.url, progress=False)["a"]
    assert isinstance(result, Exception) and "ls-dr10" in str(result)
