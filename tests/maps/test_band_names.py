"""The order of band names, and the names of colours."""

import pytest

from zb3d.maps.band_names import format_color, sort_bands, split_color


@pytest.mark.parametrize(
    "names",
    [
        "F275W F435W F814W F090W F105W F160W F200W-CLEAR F277W F444W-F405N F444W F770W F1000W",
        "GALEX/NUV sdss_g HSC-R2 VIS NIR_Y NIR-J Euclid/NISP.H 2MASS.Ks IRAC_1 W2 H-alpha",
    ],
)
def test_sort_bands_orders_by_wavelength(names):
    assert sort_bands(reversed(names.split())) == names.split()


@pytest.mark.parametrize("bands", [("g", "r"), ("a-b", "c-d"), ("vis", "nir-y"), ("a-b-c", "d")])
def test_split_color_inverts_format_color(bands):
    assert split_color(format_color(*bands)) == split_color("-".join(bands), bands) == bands


@pytest.mark.parametrize("color", ["g", "a-b-c"])
def test_split_color_rejects_missing_or_ambiguous_separator(color):
    with pytest.raises(ValueError, match="two bands"):
        split_color(color, ["a", "a-b", "b-c", "c"])
