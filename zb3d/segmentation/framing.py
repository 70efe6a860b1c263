"""Selection of the square around a galaxy that the network receives, for any input image."""

import io
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.nddata import Cutout2D, NDDataBase
from PIL import Image
from scipy import ndimage

from zb3d.exceptions import MeasurementError, attribute_errors_to_file
from zb3d.flags import Flag
from zb3d.formats.files import Files, get_source_name, read_bytes
from zb3d.formats.picture import decode_rgb, to_rgb
from zb3d.geometry.grid import Grid, radec_to_vector
from zb3d.geometry.quantities import to_value
from zb3d.geometry.resampling import Window
from zb3d.imaging.extent import Extent, find_galaxy, measure_extent
from zb3d.imaging.nucleus import find_host
from zb3d.imaging.rgb import Pair, compute_field_of_view, normalize_flux, stretch_disk, stretch_grey
from zb3d.maps.cutout import Cutout
from zb3d.maps.disk import Disk
from zb3d.maps.inputs import compute_fingerprint
from zb3d.maps.skymap import MapLike, SkyMap
from zb3d.segmentation.network_input import MAP_SIZE, Frame, NetworkInput

__all__ = ["PAPER_ZOOM", "ImageLike", "frame_image", "prepare_network_inputs"]

#: Any image of a galaxy.
type ImageLike = Cutout | Image.Image | MapLike | Files

#: The fraction of a Galaxy Zoo image's width that the paper's network receives.
PAPER_ZOOM = 0.65
#: Empirical; the side of a fitted square, in galaxy diameters.
_FIT_MARGIN = 1.35
#: Empirical; relative to an RGB image's default square, the input's side is the fitted side below
#: the first of these and above the last. It is the default between the last two, and continuous.
_FITTED_SIDE_RATIOS = (0.4, 0.55, 1.0)
#: The radius that contains the arms, as a fraction of the measured extent (empirical) and of
#: Galaxy Zoo's field of view, whose half-width is 4.2 R90.
_ARM_RADIUS_PER_EXTENT, _ARM_RADIUS_PER_FIELD = 0.8, 1 / 6
#: Empirical; a band counts as missing if a larger fraction of the galaxy's pixels is masked.
_MAX_MASKED_FRACTION = 0.02
#: The largest residual in pixels at which a distorted WCS is replaced by an affine one.
_MAX_DISTORTION = 0.1
#: Limits that reject implausible input: ``zoom``, the side of an RGB image in pixels, and the
#: field of view in pixels (minimum) and image widths (maximum).
_MIN_ZOOM, _MAX_ZOOM = 0.05, 2
_MIN_RGB_SIZE = 16
_MIN_FIELD_PIXELS, _MAX_FIELD_WIDTHS = 8, 20


class _Options(NamedTuple):
    """The arguments of `frame_image` that select the square."""

    fit: bool
    zoom: float | None
    center: Any
    field_of_view: u.Quantity | None


class _Square(NamedTuple):
    """The square selected in a cutout. The center is in pixels, lengths in the grid's unit."""

    center: Pair
    map_side: float
    input_side: float
    arm_radius: float
    extent: Extent | None
    flags: list[Flag]


def prepare_network_inputs(
    images: list[Any], size: int, options: dict[str, Any]
) -> list[NetworkInput | Exception]:
    """Return each image framed for a network of ``size`` pixels, or the error that it caused."""
    results: list[NetworkInput | Exception] = []
    for image in images:
        try:
            results.append(frame_image(image, **options).build_network_input(size))
        except (OSError, ValueError) as error:
            results.append(error)
    return results


def frame_image(
    image: Any,
    *,
    fit: bool = False,
    zoom: float | None = None,
    center: Any = None,
    pixel_scale: u.Quantity | None = None,
    field_of_view: u.Quantity | None = None,
    origin: str = "upper",
    view_only: bool = False,
) -> Frame:
    """Select the square to segment in any image that `zb3d.predict` accepts.

    With ``fit``, the network input is fitted to the disk; otherwise it is the center of Galaxy
    Zoo's field of view. With ``view_only``, the map of an RGB image always spans just the square.
    """
    if zoom is not None and not _MIN_ZOOM <= zoom <= _MAX_ZOOM:
        raise ValueError(f"zoom must be from {_MIN_ZOOM} to {_MAX_ZOOM} image widths, got {zoom}")
    if origin not in ("upper", "lower"):
        raise ValueError(f"origin must be 'upper' or 'lower', got {origin!r}")
    options = _Options(fit, zoom, center, field_of_view)
    row_step = -1 if isinstance(image, np.ndarray | list) and origin == "upper" else 1
    name, image = _load_image(image)
    if not isinstance(image, Cutout):
        with attribute_errors_to_file(name):
            rgb = _convert_to_rgb(image)[::row_step]
        grid = _build_grid(rgb.shape[:2], center, pixel_scale)
        return _frame_rgb(rgb, grid, name, options, view_only)
    if not image.grid.has_wcs:
        return _frame_cutout(image, _build_grid(image.shape, center, pixel_scale), options)
    if pixel_scale is not None:
        raise ValueError(f"pixel_scale must be None for an image with a WCS, got {pixel_scale}")
    return _frame_cutout(image, image.grid, options)


def _load_image(image: Any) -> tuple[str, Any]:
    """Return an image's name, and its data: a `Cutout` for fluxes, otherwise an array."""
    if isinstance(image, Cutout):
        return "array", image
    if isinstance(image, Image.Image):
        return "array", to_rgb(image)
    if isinstance(image, Mapping | list | tuple):
        bands = image.values() if isinstance(image, Mapping) else image
        if all(isinstance(band, str | os.PathLike | SkyMap) for band in bands):
            return "array", Cutout.read(image)
    is_nddata = isinstance(image, NDDataBase | Cutout2D)
    if not is_nddata and (isinstance(image, str | os.PathLike) or hasattr(image, "read")):
        name, content = get_source_name(image), read_bytes(image)
        if not content.startswith(b"SIMPLE"):
            return name, decode_rgb(content, name)
        stream = io.BytesIO(content)
        stream.name = name
        return name, Cutout.read(stream)
    if is_nddata or (np.ndim(image) == 2 and np.asarray(image).dtype != np.uint8):
        skymap = SkyMap(image)
        image = Cutout({"image": SkyMap(skymap.filled(), skymap.grid)}, meta=skymap.meta)
    return "array", image


def _convert_to_rgb(image: Any) -> np.ndarray:
    array = np.asarray(image)
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = np.moveaxis(array, 0, -1)
    if array.ndim == 3 and array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or array.shape[2:] > (4,):
        raise ValueError(
            "image must be uint8, RGB from 0 to 1, or one band of fluxes, got "
            f"{array.dtype} with shape {np.shape(image)}; pass several bands as a zb3d.Cutout"
        )
    if min(array.shape[:2]) < _MIN_RGB_SIZE:
        raise ValueError(f"image must be at least {_MIN_RGB_SIZE} pixels wide, got {array.shape}")
    return array if array.shape[2:] == (3,) else to_rgb(Image.fromarray(array.squeeze()))[::-1]


def _build_grid(shape: tuple[int, ...], center: Any, pixel_scale: u.Quantity | None) -> Grid:
    if isinstance(center, SkyCoord) != (pixel_scale is not None):
        raise ValueError(f"a WCS needs a SkyCoord and a scale, got {center=} and {pixel_scale=}")
    if pixel_scale is None:
        return Grid(shape)
    scale = to_value(pixel_scale, u.arcsec, "pixel_scale")
    return Grid.north_up(center.icrs.ra.deg, center.icrs.dec.deg, scale, (shape[0], shape[1]))


def _parse_field_of_view(field_of_view: u.Quantity, grid: Grid) -> float:
    """Return the field of view in the grid's unit, which is arcsec or pixels."""
    width = to_value(field_of_view, u.arcsec if grid.has_wcs else u.pix, "field_of_view")
    low, high = _MIN_FIELD_PIXELS, _MAX_FIELD_WIDTHS * max(grid.shape)
    if not low <= width / grid.scale <= high:
        raise ValueError(f"field_of_view must span {low} to {high} pixels, got {field_of_view}")
    return width


def _validate_center(center: Any, grid: Grid, name: str) -> None:
    x, y = center
    if not (0 <= x < grid.shape[1] and 0 <= y < grid.shape[0]):
        raise ValueError(f"{name}: center must be inside shape {grid.shape}, got x={x}, y={y}")


def _compute_fitted_side(extent: Extent, grid: Grid) -> float:
    """Return the side in pixels of a square around a galaxy, at most enough to span the grid."""
    max_side = max(grid.shape) + 2 * np.abs(np.subtract(extent.center, grid.center_pixel)).max()
    return float(min(2 * _FIT_MARGIN * extent.radius, max_side))


def _frame_rgb(rgb: np.ndarray, grid: Grid, name: str, options: _Options, view_only: bool) -> Frame:
    fit, zoom, center, field_of_view = options
    center = grid.center_pixel if center is None or isinstance(center, SkyCoord) else tuple(center)
    _validate_center(center, grid, name)
    width: float = min(grid.shape)
    if field_of_view is not None:
        width = _parse_field_of_view(field_of_view, grid) / grid.scale
    side = input_side = (zoom or PAPER_ZOOM) * width
    if fit and field_of_view is None:
        extent = measure_extent(rgb @ np.ones(3, np.float32), center, stretched=True)
        ratio = _compute_fitted_side(extent, grid) / side if extent else 1
        raised = np.interp(ratio, _FITTED_SIDE_RATIOS, (_FITTED_SIDE_RATIOS[0], 1, 1), left=0)
        input_side = side * max(ratio, float(raised))
    side = side if zoom else input_side
    # Arrays of equal shape without a WCS are assumed to be aligned, so this map must be.
    keeps_grid = grid.shape == (MAP_SIZE, MAP_SIZE) and not (grid.has_wcs or view_only)
    meta = {"input": name, "zoom": zoom or side / width, "flags": []}
    meta["input_pixels_across"] = MAP_SIZE if keeps_grid else side
    return Frame(rgb, grid, center, (side, side), input_side / side, meta, keeps_grid)


def _measure_galaxy_zoo_field(luminance: SkyMap, center: Any) -> tuple[Any, float] | None:
    """Return the center and width of Galaxy Zoo's field of view, or None without a detection."""
    try:
        disk = Disk.measure(luminance, center=center, axis_ratio=1)
    except MeasurementError:
        return None
    width = compute_field_of_view(disk.length_of("r50"), disk.length_of("r90"))
    return disk.to_pixels(luminance.grid, 0.0, 0.0), width


def _select_square(luminance: SkyMap, name: str, options: _Options) -> _Square:
    grid, zoom = luminance.grid, options.zoom
    center = grid.center_pixel if options.center is None else options.center
    if isinstance(center, SkyCoord):
        center = grid.vector_to_pixel(radec_to_vector(center.icrs.ra.deg, center.icrs.dec.deg))
    _validate_center(center, grid, name)
    width, extent, field, flags = min(grid.shape * np.hypot(*grid.jacobian)[::-1]), None, None, []
    if options.field_of_view is not None:
        width = _parse_field_of_view(options.field_of_view, grid)
    else:
        if options.fit:
            flux, is_fixed = luminance.filled(), options.center is not None
            extent = find_galaxy(flux, center, fixed=is_fixed)
            if host := find_host(flux, center, is_fixed, None, extent):
                extent = host[1]
            center = extent.center if extent else center
        if zoom or not options.fit:
            field = _measure_galaxy_zoo_field(luminance, center if extent else options.center)
            center, width = field or (center, width)
        flags = [] if extent or field else [Flag.NO_GALAXY]
    center, side = (float(center[0]), float(center[1])), (zoom or PAPER_ZOOM) * width
    if not extent:
        return _Square(center, side, side, _ARM_RADIUS_PER_FIELD * width, None, flags)
    input_side = _compute_fitted_side(extent, grid) * grid.scale
    arm_radius = min(_ARM_RADIUS_PER_EXTENT * extent.radius * grid.scale, input_side)
    return _Square(center, side if zoom else input_side, input_side, arm_radius, extent, flags)


def _find_missing_data(
    cutout: Cutout, luminance: SkyMap, square: _Square, window: Window
) -> tuple[np.ndarray | None, list[Flag]]:
    """Return the `Frame.missing` array, and flags for a truncated galaxy or a missing band."""
    (y, x), (x_scale, y_scale) = np.ogrid[window], np.hypot(*luminance.grid.jacobian)
    dx, dy = (x - square.center[0]) * x_scale, (y - square.center[1]) * y_scale
    in_galaxy, is_masked = dx**2 + dy**2 < square.arm_radius**2, luminance.mask[window]
    missing, flags = None, []
    if in_galaxy[[0, -1]].any() or in_galaxy[:, [0, -1]].any():
        flags.append(Flag.TRUNCATED)
    if is_masked.any() and (gaps := ndimage.binary_opening(is_masked & in_galaxy)).any():
        missing = np.zeros(luminance.shape, np.uint8)
        missing[window][gaps] = 255
    has_data = in_galaxy & ~is_masked
    if any(band.mask[window][has_data].mean() > _MAX_MASKED_FRACTION for band in cutout.values()):
        flags.append(Flag.MISSING_BAND)
    return missing, flags


def _frame_cutout(cutout: Cutout, grid: Grid, options: _Options) -> Frame:
    if Flag.SKY_OFFSET in cutout.metadata.flags:
        cutout = cutout.subtract_sky()
    luminance, name = SkyMap(cutout.luminance(), grid), cutout.metadata.source or "array"
    square = _select_square(luminance, name, options)
    center, side, input_side, arm_radius, extent, flags = square
    pixel_scales = np.hypot(*grid.jacobian)
    half_widths = max(side / 2, input_side / 2, arm_radius) / pixel_scales + 2
    (left, bottom), (right, top) = np.array([center - half_widths, center + half_widths], int)
    # Beyond the image, the square is padded with the background level of the whole image.
    if not grid.has_wcs or min(left, bottom, grid.shape[1] - right, grid.shape[0] - top) < 0:
        (bottom, left), (top, right) = (0, 0), grid.shape
    window = np.s_[bottom:top, left:right]
    missing, data_flags = _find_missing_data(cutout, luminance, square, window)

    flux, rgb, normalized = luminance.filled(), np.zeros((*grid.shape, 3), np.uint8), None
    if extent:
        normalized = np.zeros(grid.shape, np.float32)
        normalized[window] = normalize_flux(flux[window], extent.background, extent.brightness)
    if is_color := cutout.in_zoo_colors and Flag.MISSING_BAND not in data_flags:
        rgb[window] = cutout.rgb(window=window)
    elif normalized is not None:
        rgb[window] = stretch_disk(normalized[window])
    else:
        rgb = stretch_grey(flux)

    meta: dict[str, Any] = {"input": name, "flags": [str(flag) for flag in flags + data_flags]}
    meta["drawn_on"] = compute_fingerprint(flux)
    if cutout.metadata.is_simulated:
        meta["simulated"] = True
    if options.zoom or not extent:
        meta["zoom"] = options.zoom or PAPER_ZOOM
    sides = side / pixel_scales[0], side / pixel_scales[1]
    frame = Frame(rgb, grid, center, sides, input_side / side, meta, not grid.has_wcs, missing)
    frame.flux, frame.is_color = normalized, is_color
    return _preserve_distortion(frame, half_widths)


def _preserve_distortion(frame: Frame, half_widths: np.ndarray) -> Frame:
    """Keep the map on a crop of the image's grid, if no affine WCS describes the square."""
    grid, (x, y) = frame.grid, frame.center
    is_affine = not grid.has_wcs or grid.matrix is not None
    if is_affine or frame.build_grid(MAP_SIZE).fit_affine(grid, None)[1] < _MAX_DISTORTION:
        return frame
    left, bottom = max(int(x - half_widths[0]), 0), max(int(y - half_widths[1]), 0)
    window = np.s_[bottom : int(y + half_widths[1]) + 1, left : int(x + half_widths[0]) + 1]
    frame.image, frame.grid = frame.image[window], grid.crop(window)
    frame.missing = None if frame.missing is None else frame.missing[window]
    frame.flux = None if frame.flux is None else frame.flux[window]
    frame.center, frame.keeps_grid = (x - left, y - bottom), True
    return frame
