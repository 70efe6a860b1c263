"""FITS images in the layouts of various telescopes and pipelines."""

import helpers
import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, StdDevUncertainty
from astropy.table import Table

import zb3d
from zb3d import Cube, Cutout, SkyMap
from zb3d.cli import main

SHAPE = 16, 16
SPECTRAL_CARDS = {
    "CTYPE3": "WAVE",
    "CRPIX3": 1,
    "CRVAL3": 4750.0,
    "CD3_3": 2.0,
    "CUNIT3": "Angstrom",
}


@pytest.fixture
def write_image(tmp_path):
    def write_file(data, name="image.fits", scale=1, **cards):
        header = helpers.make_header(SHAPE, scale, **cards)
        fits.PrimaryHDU(np.asarray(data), header).writeto(tmp_path / name)
        return tmp_path / name

    return write_file


@pytest.fixture
def survey_directory(data):
    return data / "other_surveys"


def write_masked_outlier(layout, path, shape):
    """Write ones with a standard deviation of 0.5, and one masked outlier."""
    values, mask = np.ones(shape), np.zeros(shape, np.int16)
    values[..., 3, 3], mask[..., 3, 3] = 1001, 1
    header = helpers.make_header(
        SHAPE, 1, FILTER="r", **(SPECTRAL_CARDS if len(shape) == 3 else {})
    )
    if layout == "CCDData":
        error = StdDevUncertainty(np.full(shape, 0.5))
        hdus = CCDData(values, unit="adu", mask=mask > 0, uncertainty=error).to_hdu()
        hdus[0].header.update(header)
        return hdus.writeto(path)
    key, names, noise = {
        "HST": ("EXTNAME", ["SCI", "ERR", "DQ"], 0.5),
        "HSC": ("EXTTYPE", ["IMAGE", "VARIANCE", "MASK"], 0.25),
        "lower case": ("EXTNAME", ["flux", "ivar", "mask"], 4.0),
    }[layout]
    hdus = [fits.ImageHDU(plane, header) for plane in (values, np.full(shape, noise), mask)]
    for hdu, name in zip(hdus, names, strict=True):
        hdu.header[key] = name
    return fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)


@pytest.mark.parametrize("layout", ["HST", "HSC", "CCDData", "lower case"])
def test_all_readers_find_error_and_mask_extensions(layout, tmp_path):
    image, cube = tmp_path / "image.fits", tmp_path / "cube.fits"
    write_masked_outlier(layout, image, SHAPE)
    write_masked_outlier(layout, cube, (4, *SHAPE))
    skymaps = SkyMap.read(image), Cutout.read(image)["r"], Cube.read(cube).collapse()
    assert [np.mean(skymap).value for skymap in skymaps] == [1, 1, 1]
    assert [skymap.error[0, 0] for skymap in skymaps] == pytest.approx([0.5, 0.5, 0.25])


def test_read_accepts_tile_compression_and_degenerate_axes(write_image, tmp_path):
    values = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    compressed = tmp_path / "a.fits.fz"
    fits.CompImageHDU(values, helpers.make_header(SHAPE, 1)).writeto(compressed)
    for path in (compressed, write_image(values[None, None], CTYPE3="FREQ", CTYPE4="STOKES")):
        for skymap in (SkyMap.read(path), *Cutout.read(path).values()):
            np.testing.assert_allclose(skymap.data, values, atol=0.1)
            assert skymap.grid.scale == pytest.approx(1)


def test_zeros_are_not_masked_outside_viewer_cutouts(write_image):
    counts = np.random.default_rng(0).poisson(0.2, SHAPE).astype(float)
    cutout = Cutout.read(write_image(counts, FILTER="NUV"))
    assert np.mean(cutout["nuv"]).value == pytest.approx(counts.mean())


def test_viewer_cutout_flux_uses_native_pixel_scale_of_its_survey(write_image):
    sdss = write_image(
        np.full((2, *SHAPE), 1000 / 256), name="b.fits", scale=0.396, BANDS="gr", SURVEY="SDSS"
    )
    assert np.sum(Cutout.read(sdss).flux("r")) == pytest.approx(1000)


def test_cutout_read_returns_all_bands_of_subimage_layout(tmp_path):
    hdus = [fits.PrimaryHDU()]
    for level, band in enumerate("grz", 1):
        for kind in ("image", "invvar"):
            cards = helpers.make_header(SHAPE, 0.262, BAND=band, IMAGETYP=kind)
            hdus.append(fits.ImageHDU(np.full(SHAPE, level if kind == "image" else 4.0), cards))
    fits.HDUList(hdus).writeto(tmp_path / "sub.fits")
    cutout = Cutout.read(tmp_path / "sub.fits")
    pixels = [(name, band.data[0, 0], band.error[0, 0]) for name, band in cutout.items()]
    assert pixels == [("g", 1, 0.5), ("r", 2, 0.5), ("z", 3, 0.5)]


def test_color_uses_and_requires_header_zero_points(write_image):
    def read_cutout(prefix, **cards):
        paths = [
            write_image(
                np.full(SHAPE, 1.0), name=f"{prefix}{band}.fits", FILTER=band, **cards.get(band, {})
            )
            for band in "gr"
        ]
        return Cutout.read(paths, clean=False)

    calibrated = read_cutout("a", g={"MAGZERO": 30.0}, r={"MAGZERO": 29.3})
    assert np.median(calibrated.color("g", "r")).value == pytest.approx(0.7, abs=1e-5)
    with pytest.raises(ValueError, match="zero_points"):
        read_cutout("b").color("g", "r")


def test_beam_cards_set_psf_and_noise_correlation(write_image):
    skymap = SkyMap.read(write_image(np.ones(SHAPE), BMAJ=5 / 3600, BMIN=5 / 3600, BUNIT="K km/s"))
    assert skymap.psf.value == pytest.approx(5) and skymap.correlation > 2


def test_color_agrees_between_des_ps1_and_sdss(survey_directory):
    colors = []
    for stem in ("des/DES", "ps1/PS1", "sdss/SDSS"):
        cutout = Cutout.read([survey_directory / f"{stem}_{band}.fits" for band in "gr"])
        empty = np.zeros(cutout.shape)
        segmentation = zb3d.SegmentationMap(empty, empty, cutout.wcs)
        colors.append(zb3d.Galaxy(segmentation, cutout=cutout).measure("bar")["all_color"].value)
    assert np.ptp(colors) < 0.1 and 0.7 < np.mean(colors) < 0.95


def test_read_accepts_real_error_planes_cubes_and_plate_scans(survey_directory):
    for name in ("hsc/G79635_hsc_r.fits", "des/DES_r.fits"):
        assert SkyMap.read(survey_directory / name).error is not None
    plate = SkyMap.read(survey_directory / "dss/MESSIER_081_I_103aE_dss1.fits")
    assert plate.grid.scale == pytest.approx(1.70, abs=0.01)
    counts = survey_directory / "galex/2010ag_GALEX_NUV.fits"
    assert np.mean(Cutout.read(counts)["nuv"]).value == pytest.approx(
        fits.getdata(counts).mean(), 1e-4
    )
    assert Cube.read(survey_directory / "carma/NGC4047.co.smo7msk.fits.gz").collapse().shape[0] > 50
    lines = survey_directory / "califa/NGC4047.ELINES.cube.fits.gz"
    with pytest.raises(ValueError, match="plane"):
        SkyMap.read(lines)
    np.testing.assert_array_equal(SkyMap.read(lines, plane=0).data, fits.getdata(lines)[0])


@pytest.mark.parametrize(
    "name, center, r90",
    [
        ("2mass/ngc309_aJ_asky_001022s0620186.fits", (14.1777, -9.9138), (50, 90)),
        ("spitzer/n1079irac1ss.fit", (40.9347, -29.0034), (50, 130)),
    ],
)
def test_disk_measure_finds_r90_in_mosaics_with_non_tan_projections(
    survey_directory, name, center, r90
):
    disk = zb3d.Disk.measure(
        Cutout.read(survey_directory / name), near=helpers.SkyCoord(*center, unit="deg")
    )
    assert r90[0] < disk.r90.value < r90[1]


def test_analyze_detects_co_arm_contrast_in_m51(survey_directory, tmp_path):
    pytest.importorskip("torch")
    prefix = survey_directory / "iram/ngc5194_12co21_ii"
    co = f"CO={prefix}.fits,{prefix}_uc.fits"
    arguments = [
        "analyze",
        "--cutout",
        survey_directory / "dss/m51.fits",
        "--maps",
        co,
        "-o",
        tmp_path,
    ]
    assert main([*map(str, arguments)]) == 0
    (row,) = Table.read(tmp_path / "summary.ecsv")
    assert row["CO_alignment"] in ("ok", "inconclusive") and row["arms_n_arms"] == 2
    assert row["CO_arm_contrast_value"] - 1 > 2 * row["CO_arm_contrast_error"]
    assert SkyMap.read(survey_directory / "iram/ngc5194_12co21_ii.fits").correlation > 1


@pytest.mark.parametrize(
    ("cards", "native_scale", "zero_points"),
    [
        ({"BANDS": "grz"}, 0.168, {"g": 27, "r": 27, "z": 27}),
        ({"BANDS": "nf", "SURVEY": "GALEX"}, 1.5, {"nuv": 20.08, "fuv": 18.82}),
        ({"BANDS": "gr", "SURVEY": "PS1"}, 0.25, {"g": 22.5, "r": 22.5}),
        ({"BANDS": "12", "SURVEY": "unWISE"}, 2.75, {"w1": 25.199, "w2": 25.839}),
        ({"BANDS": "gr", "SURVEY": "DECaLS", "MAGZERO": 25}, 0.262, {"g": 25, "r": 25}),
    ],
)
def test_viewer_layer_gives_source_magnitude(write_image, cards, native_scale, zero_points):
    fluxes = [10 ** (0.4 * (zero_point - 18)) for zero_point in zero_points.values()]
    planes = np.multiply.outer(fluxes, np.ones(SHAPE) / (4 * np.prod(SHAPE)))
    cards = cards | {f"BAND{index}": band for index, band in enumerate(cards["BANDS"])}
    cutout = Cutout.read(write_image(planes, scale=2 * native_scale, IMAGEW=16.0, **cards))
    assert cutout.bands == tuple(zero_points)
    for band in cutout.values():
        flux = zb3d.region_statistics(band, None, statistic="sum")["value"][0]
        assert 22.5 - 2.5 * np.log10(flux.to_value("nanomaggy")) == pytest.approx(18, abs=1e-3)


@pytest.mark.parametrize(
    "cards",
    [
        {},
        {"SURVEY": "other", "IMAGEW": 16.0},
        {"TELESCOP": "SDSS 2.5m"},
        {"INSTRUME": "HSC"},
        {"IMAGETYP": "IMAGE"},
        {"PHOTFLAM": 1e-19, "PHOTPLAM": 8000.0, "EXPTIME": 500.0},
    ],
)
def test_color_raises_if_header_does_not_determine_zero_point(write_image, cards):
    cutout = Cutout.read(write_image(np.ones((2, *SHAPE)), BANDS="gr", **cards))
    with pytest.raises(ValueError, match=r"image\.fits: a colour needs the zero point of g and r"):
        cutout.color()


@pytest.mark.parametrize(
    ("ra", "dec", "version", "expected"),
    [
        (154, 46, "DR9", [1.60, 1.42]),
        (154, 30, "DR9", [1.29, 1.18]),
        (10, 33, "DR9", [1.29, 1.18]),
        (154, 33, "DR9-south", [1.29, 1.18]),
        (154, 31, "DR9-north", [1.60, 1.42]),
    ],
)
def test_legacy_median_fwhm_depends_on_hemisphere(write_image, ra, dec, version, expected):
    cards = {"SURVEY": "LegacySurvey", "VERSION": version, "BANDS": "gr"}
    cutout = Cutout.read(write_image(np.ones((2, *SHAPE)), ra=ra, dec=dec, **cards))
    assert [band.metadata.median_psf_fwhm for band in cutout.values()] == expected


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ({"FILTER": "F322W2", "PUPIL": "F323N"}, "f323n"),
        ({"FILTER": "F200W", "PUPIL": "CLEAR"}, "f200w"),
        ({"FILTER": "CLEAR", "PUPIL": "F150W"}, "f150w"),
        ({"FILTER": "F444W", "PUPIL": "GRISMR"}, "f444w"),
        ({"FILTER1": "CLEAR1L", "FILTER2": "F814W"}, "f814w"),
        ({"FILTER1": "F606W", "FILTER2": "CLEAR2L"}, "f606w"),
        ({"FILTER1": "POL0UV", "FILTER2": "F435W"}, "f435w"),
        ({"FILTER1": 28, "FILTNAM1": "F555W"}, "f555w"),
    ],
)
def test_band_name_is_filter_that_defines_bandpass(write_image, cards, expected):
    assert Cutout.read(write_image(np.ones(SHAPE), **cards)).bands == (expected,)


def test_bands_card_may_list_names_of_several_letters(write_image):
    path = write_image(np.multiply.outer([1.0, 2.0], np.ones(SHAPE)), BANDS="F200W,F444W")
    assert Cutout.read(path).bands == ("f200w", "f444w")
    assert SkyMap.read(path, plane="F444W").data[0, 0] == 2


def test_simulated_cutout_without_survey_card_is_in_nanomaggies(write_image):
    path = write_image(np.ones((2, *SHAPE)), BANDS="gr", IMAGETYP="IMAGE", SIMULATE=True)
    assert Cutout.read(path)["g"].metadata.zero_point == 22.5
