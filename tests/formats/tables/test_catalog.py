"""Catalogs in the formats that TOPCAT, VizieR, Astropy and Excel write."""

import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

import zb3d
from zb3d.formats.tables import catalog
from zb3d.survey import batch, read_results


@pytest.fixture
def run_batch(sample, tmp_path):
    def run_with_catalog(path):
        messages = []
        options = {"workers": 1, "progress": False, "measure": ["bar"], "announce": messages.append}
        batch(sample / "maps", tmp_path / "out", catalog=path, **options)
        return read_results(tmp_path / "out"), " ".join(messages)

    return run_with_catalog


@pytest.fixture
def expected(sample):
    table = Table.read(sample / "catalog.ecsv")["id", "ra", "dec"][:3]
    table.meta.clear()
    table["r90"] = [0.2, 0.25, 0.3] * u.arcmin
    return table


def assert_geometry_matches(table, expected):
    np.testing.assert_allclose(table["r90"].quantity.to_value(u.arcsec), [12, 15, 18], rtol=1e-5)
    np.testing.assert_allclose(table["ra"].value, expected["ra"], atol=1e-5)
    np.testing.assert_allclose(table["dec"].value, expected["dec"], atol=1e-5)


@pytest.mark.parametrize("name", ["a.parquet", "a.vot", "a.fits", "a.ecsv"])
def test_catalog_converts_units_written_by_astropy(run_batch, expected, tmp_path, name):
    expected.write(tmp_path / name, format="votable" if name.endswith("vot") else None)
    assert_geometry_matches(run_batch(tmp_path / name)[0], expected)


@pytest.mark.parametrize(
    ("header", "row_format"),
    [
        ("id,RA(deg),Dec(deg),R90(arcmin)", "{0},{1},{2},{3}"),
        ("id,RAdeg,DEdeg,R90_arcmin", "{0},{1},{2},{3}"),
        ("id;RA (J2000);Dec (J2000);R90 [arcmin]", "{0};{1};{2};{3}"),
        ("id,ra,dec,r90\n,deg,deg,arcmin", "{0},{1},{2},{3}"),
        (
            "#RESOURCE=x\n\nid\tRA_ICRS\tDE_ICRS\tr90\n\tdeg\tdeg\tarcmin\n--\t--\t--\t--",
            "{0}\t{1}\t{2}\t{3}",
        ),
        ("# id   ra  dec  r90_arcmin", "  {0}  {1}   {2} {3}"),
        ("id,ra,dec,r90_arcmin", "{0},{4},{5},{3}"),
        ("note,id,ra,dec,r90_arcmin", "#N/A,{0},{1},{2},{3}"),
        ("id,ra,dec,r90_arcmin,Best", "{0},{1},{2},{3},0"),
        ("id,ra,dec,r90_arcmin,who\r", "{0},{1},{2},{3},Pérez\r"),
    ],
)
def test_catalog_parses_delimited_text_variants(run_batch, expected, tmp_path, header, row_format):
    lines = [header]
    for name, ra, dec, r90 in expected:
        center = zb3d.Disk.from_catalog({"ra": ra, "dec": dec}).center
        sexagesimal = center.to_string("hmsdms", sep=":", precision=4).split()
        lines.append(row_format.format(name, ra, dec, r90, *sexagesimal))
    (tmp_path / "a.csv").write_bytes("\n".join(lines).encode("cp1252"))
    table, log = run_batch(tmp_path / "a.csv")
    assert_geometry_matches(table, expected)
    assert "r90" in log.lower()


def test_catalog_rejects_unclosed_quote(run_batch, tmp_path):
    (tmp_path / "a.csv").write_text('id,r90,note\na,5,"two arms\nb,6,x\nc,7,y\n')
    with pytest.raises(ValueError, match=r"a\.csv.*two arms"):
        run_batch(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "name, attribute", [("petro_th90", "r90"), ("petro_th50", "r50"), ("remge", "r50")]
)
def test_from_catalog_converts_circular_radius_to_semi_major_axis(name, attribute):
    disk = zb3d.Disk.from_catalog({"ra": 1, "dec": 2, "pa": 0, "axis_ratio": 0.64, name: 8})
    assert getattr(disk, attribute).value == pytest.approx(10)


def test_catalog_keeps_row_whose_id_starts_with_comment_character(tmp_path):
    catalog.write_catalog(
        Table({"id": ["#5", "a", "b"], "r90": [5, 6, 7]}), tmp_path / "a.csv", overwrite=False
    )
    assert list(map(str, catalog.Catalog(tmp_path / "a.csv").read_ids())) == ["#5", "a", "b"]
