"""The cutout format of the DESI Legacy Imaging Surveys."""

from collections.abc import Mapping

import numpy as np
from astropy.io import fits

from zb3d.formats.files import PathLike, atomic_path
from zb3d.formats.fits.file import Header

#: The survey's pixel scale in arcsec. Fluxes are per native pixel at any cutout scale.
NATIVE_SCALE = 0.262
#: The sizes in pixels to which the cutout services silently clip a larger request.
SIZE_CAPS = (512, 3000)


def write_cutout(
    path: PathLike, planes: Mapping[str, np.ndarray], cards: Header, *, overwrite: bool
) -> None:
    """Write a cutout. The keys of ``planes`` must be one-letter band names."""
    hdu = fits.PrimaryHDU(np.array(list(planes.values()), np.float32))
    hdu.header.update(
        {"SURVEY": "LegacySurvey", "BANDS": "".join(planes), "IMAGETYP": "IMAGE", **cards}
    )
    with atomic_path(path, overwrite=overwrite) as temporary_path:
        hdu.writeto(temporary_path)
