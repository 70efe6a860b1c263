"""Writers of a simulated galaxy in the MaNGA and SAMI file formats."""

import numpy as np
from astropy.io import fits

#: The flux of each emission line, relative to H-alpha.
LINE_RATIOS = {"Hb-4862": 0.3, "OIII-5008": 0.2, "Ha-6564": 1.0, "NII-6585": 0.4}


def _build_planes(galaxy):
    flux, continuum = (np.nan_to_num(galaxy.ifu[name].filled()) for name in ("Halpha", "continuum"))
    x, y = galaxy.disk.to_plane(galaxy.ifu.grid)
    return flux, continuum, 16 * x, 1.7 - 0.02 * np.hypot(x, y), galaxy.ifu.wcs.to_header()


def write_manga(path, galaxy, *, errors=True, lines=None, has_velocity=True, **cards):
    flux, continuum, velocity, index, wcs = _build_planes(galaxy)
    ones = np.ones_like(flux)
    hdus = [fits.PrimaryHDU()]
    hdus[0].header.update({"DAPFRMT": "MAPS", "PLATEIFU": "7000-1901", "RFWHM": 2.5} | cards)

    def add_extension(name, data, unit="", channels=(), error=None, units=()):
        header = wcs.copy()
        header["BUNIT"] = unit
        header.update({f"C{number:02}": channel for number, channel in enumerate(channels, 1)})
        header.update({f"U{number:02}": text for number, text in enumerate(units, 1)})
        hdus.append(fits.ImageHDU(np.array(data, np.float32), header, name))
        if error is not None:
            mask = np.zeros(np.shape(data), np.int32)
            mask[..., galaxy.ifu["Halpha"].mask] = 1 << 30
            hdus.append(fits.ImageHDU(mask, header, f"{name}_MASK"))
            if errors:
                hdus.append(fits.ImageHDU(np.full(mask.shape, error**-2), header, f"{name}_IVAR"))

    add_extension("SPX_MFLUX", continuum, "1E-17 erg/s/cm^2/ang/spaxel", error=0.001)
    add_extension("BINID", [np.arange(flux.size).reshape(flux.shape)] * 5)
    add_extension(
        "EMLINE_GFLUX",
        lines or [ratio * flux for ratio in LINE_RATIOS.values()],
        "1E-17 erg/s/cm^2/spaxel",
        LINE_RATIOS,
        0.01,
    )
    add_extension("EMLINE_GEW", [flux / np.maximum(continuum, 1e-3)] * 4, "ang", LINE_RATIOS, 0.1)
    if has_velocity:
        add_extension("EMLINE_GVEL", [velocity] * 4, "km/s", LINE_RATIOS, 3.0)
    add_extension("EMLINE_GSIGMA", [100 * ones] * 4, "km/s", LINE_RATIOS, 3.0)
    add_extension("EMLINE_INSTSIGMA", [60 * ones] * 4, "km/s", LINE_RATIOS)
    indices = ["Dn4000", "Mg2"]
    add_extension("SPECINDEX", [index, index - 1.6], "", indices, 0.02, ["", "mag"])
    add_extension("SPECINDEX_CORR", [ones, 0.01 * ones], "", indices)
    fits.HDUList(hdus).writeto(path)
    return path


def write_sami(directory, galaxy, name="1234_A"):
    flux, continuum, velocity, _, wcs = _build_planes(galaxy)
    directory.mkdir(exist_ok=True)

    def write_product(product, fit, data, unit, *extensions, header=wcs):
        data = np.where(galaxy.ifu["Halpha"].mask, np.nan, data)
        primary = fits.PrimaryHDU(data, header.copy())
        primary.header["BUNIT"] = unit
        error = fits.ImageHDU(np.full(data.shape, 0.01), name=f"{product}_ERR")
        path = directory / f"{name}_{product}_default_{fit}.fits"
        fits.HDUList([primary, error, *extensions]).writeto(path)

    per_angstrom = "10**(-16) erg /s /cm**2 /angstrom /pixel"
    write_product("Halpha", "recom-comp", [flux, 0.75 * flux, 0.25 * flux, 0 * flux], per_angstrom)
    write_product("Halpha", "1-comp", [2 * flux] * 2, per_angstrom)
    write_product("gas-velocity", "recom-comp", [velocity, -velocity, np.nan * flux], "km/s")
    write_product(
        "stellar-velocity", "two-moment", velocity, "km/s", fits.ImageHDU(continuum, name="FLUX")
    )
    write_product("extinct-corr", "recom-comp", 1 + 0 * flux, "", header=fits.Header())
    return directory
