import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

from zb3d.exceptions import FormatError
from zb3d.formats.tables.catalog import Catalog


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffdr8_id,r90\r\n007,1.5\r\n1_2,\r\n",
        "DR8_ID;R90\n007;1,5\n;\n\n1_2;NaN\n",
        "dr8_id\tr90\n 007 \t1.5\n1_2\t#N/A",
        'My galaxies, 2026\n\n"dr8_id", "r90"\n"007",1.5e0\n1_2,\n',
        "# made by hand\n# dr8_id,r90,\n007,1.5,\n# gap\n1_2,,\n",
    ],
)
def test_catalog_reads_csv_dialects(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    catalog = Catalog(tmp_path / "a.csv")
    assert catalog.read_ids().to_pylist() == ["007", "1_2"]
    np.testing.assert_array_equal(catalog.read_geometry()["r90"], [1.5, np.nan])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,r90\n1,big\n", "'r90' must hold numbers.*big"),
        (b"id,r90\n1,2,3\n", "line 2 must have the header's 2 cells, got 3"),
        (b"a,b\n1,2\n", "no header row"),
        ("id,r90\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"id,r90,R90\n1,2,3\n", "could both be"),
        (b"PK\x03\x04", "save the table as CSV"),
    ],
)
def test_catalog_error_names_file_and_cause_for_invalid_csv(content, cause, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(FormatError, match=rf"a\.csv: .*{cause}"):
        Catalog(tmp_path / "a.csv").read_geometry()


def test_catalog_converts_column_units():
    catalog = Catalog({"id": ["7.0", "8.0"], "R90 (arcmin)": [0.5, -9999], "E(B-V) [mag]": [0, 0]})
    np.testing.assert_array_equal(catalog.read_geometry()["r90"], [30, np.nan])
    assert catalog.read_ids().to_pylist() == ["7", "8"] and catalog.find("ebv")
    assert Catalog(Table({"id": [1], "r90": [0.5] * u.arcmin})).read_geometry()["r90"] == [30]
    with pytest.raises(ValueError, match="must be an angle"):
        Catalog(Table({"id": [1], "r90": [5] * u.kpc})).read_geometry()
