"""Figures 9 and 10 for one galaxy, implemented with Astropy, photutils and reproject.

It measures the background, contaminants, each band's PSF, and the disk's shape and Petrosian size.
It is a baseline for speed, not for accuracy, and requires scikit-image.
"""

import numpy as np
from astropy.io import fits
from astropy.stats import sigma_clipped_stats
from astropy.wcs import WCS
from photutils.segmentation import SourceCatalog, deblend_sources, detect_sources
from reproject import reproject_interp
from scipy import ndimage
from scipy.stats import binned_statistic


def preprocess_bands(flux):
    """Return background-subtracted, PSF-matched bands, the contaminant mask and the target."""
    shape = flux.shape[1:]
    _, background, noise = sigma_clipped_stats(flux[1])
    smoothed = ndimage.gaussian_filter(flux[1] - background, 1.5)
    segments = deblend_sources(
        smoothed, detect_sources(smoothed, noise, 8), 8, contrast=0.005, progress_bar=False
    )
    source_mask = ndimage.binary_dilation(segments.data > 0, iterations=4)
    for band in flux:
        band -= sigma_clipped_stats(band, mask=source_mask)[1]
    target_label = segments.data[shape[0] // 2, shape[1] // 2]
    contaminants = ndimage.binary_dilation(
        (segments.data > 0) & (segments.data != target_label), iterations=2
    )
    catalogs = [SourceCatalog(band, segments) for band in flux]
    sigmas = np.array([np.nanpercentile(catalog.fwhm.value, 25) / 2.355 for catalog in catalogs])
    flux = [
        ndimage.gaussian_filter(band, np.sqrt(sigmas.max() ** 2 - sigma**2))
        for band, sigma in zip(flux, sigmas, strict=True)
    ]
    return flux, contaminants, catalogs[1].select_label(target_label)


def compute_radii(image, contaminants, galaxy):
    """Return the elliptical radius of each pixel, in units of the Petrosian R90."""
    y, x = np.indices(image.shape)
    offset = x - galaxy.centroid[0] + 1j * (y - galaxy.centroid[1])
    offset *= np.exp(-1j * galaxy.orientation.to_value("rad"))
    radius = np.hypot(offset.real, offset.imag * galaxy.elongation.value)
    annulus = radius[~contaminants].astype(int)
    profile = np.bincount(annulus, image[~contaminants]) / np.maximum(np.bincount(annulus), 1)
    edges = np.arange(1, len(profile) + 1)
    growth = np.cumsum(profile * (2 * edges - 1))
    petrosian = edges[np.argmax(profile < 0.2 * growth / edges**2)]
    return radius / edges[np.argmax(growth > 0.9 * np.interp(2 * petrosian, edges, growth))]


def measure_colors(map_path, cutout_path):
    """Return g-r profiles of all and of arm pixels, and bar, non-bar and disk medians."""
    with fits.open(map_path) as hdus:
        maps, map_wcs = np.stack([hdus[1].data, hdus[2].data]), WCS(hdus[1].header)
    flux, header = fits.getdata(cutout_path, header=True)
    wcs, shape = WCS(header, naxis=2), flux.shape[1:]
    flux, contaminants, galaxy = preprocess_bands(flux[:2].astype(float))
    radius = compute_radii(flux[1], contaminants, galaxy)
    reprojected, _ = reproject_interp((maps, map_wcs), wcs, shape, roundtrip_coords=False)
    arms, bar = (
        resampled >= np.percentile(native[native > 0], 80)
        for resampled, native in zip(reprojected, maps, strict=True)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        color = -2.5 * np.log10(flux[0] / flux[1])
    disk = np.isfinite(color) & (radius < 1) & ~contaminants
    profiles = [
        binned_statistic(radius[selection], color[selection], bins=25, range=(0.2, 1)).statistic
        for selection in (disk, disk & arms)
    ]
    medians = [np.median(color[selection]) for selection in (disk & bar, disk & ~bar, disk)]
    return *profiles, np.array(medians)
