"""Locating the science image in a FITS file, and its error and mask HDUs."""

import re

import numpy as np

from zb3d.formats.fits.extensions import (
    ERROR_ROLES,
    Extensions,
    Role,
    get_science_label,
    is_marked_as_science,
    is_unnamed_primary,
    list_names,
)
from zb3d.formats.fits.file import HDU, MAX_LISTED_IMAGES, FitsFile
from zb3d.formats.fits.layer import convert_ivar_to_error, normalize_name

#: Gaussian sigma divided by the median absolute difference of two samples: 1.4826 / sqrt(2).
_SIGMA_PER_MEDIAN_DIFFERENCE = 1.048
#: Empirical; weights are rescaled only if more pixel pairs than this measure the noise.
_MIN_NOISE_SAMPLES = 200
#: Empirical; weights are inverse variances if measured / predicted noise is in this range.
_MIN_NOISE_RATIO, _MAX_NOISE_RATIO = 0.3, 3
#: Maximum number of plane names that an error message lists.
_MAX_LISTED_PLANES = 30


def squeeze_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Remove non-spatial axes of length 1 from a shape, such as a radio map's Stokes axis."""
    return (*(length for length in shape[:-2] if length != 1), *shape[-2:])


def _format_hdus(images: list[HDU]) -> str:
    labels = [f"{image.index} {image.name}".strip() for image in images[:MAX_LISTED_IMAGES]]
    return ", ".join(labels + ["..."] * (len(images) > MAX_LISTED_IMAGES))


def find_science_hdus(file: FitsFile, hdu: int | str | None = None) -> list[HDU]:
    """Return the images that ``hdu`` selects, or else all science images, the most likely first."""
    if hdu is None and len(file.images) < 2:
        images = file.images
    elif hdu is None:
        images = Extensions(file).science or file.images[:1]
        images.sort(key=lambda image: not is_marked_as_science(image))
    elif isinstance(hdu, str):
        images = [image for image in file.images if hdu.upper() in list_names(image)]
        images = [image for image in Extensions(file).science if image in images] or images
    else:
        images = [image for image in file.hdus[hdu:][:1] if image in file.images]
    if not images or 0 in images[0].shape:
        if hdu is None or not file.images:
            raise file.build_error("contains no image")
        raise file.build_error(f"hdu must be an image ({_format_hdus(file.images)}), got {hdu!r}")
    return images


def select_science_hdu(file: FitsFile, images: list[HDU], *, are_bands: bool = False) -> HDU:
    """Return the one of ``images`` that the file marks as science, or raise if that is ambiguous.

    ``images`` are sorted as by `find_science_hdus`. ``are_bands`` means that their filters differ.
    """
    first, *others = images
    if not others or (not are_bands and _is_main_image(file, first, others)):
        return first
    raise file.build_error(
        f"has {len(images)} science images ({_format_hdus(images)}); select one with `hdu`, "
        "or with FILE[HDU] on the command line"
    )


def _is_main_image(file: FitsFile, image: HDU, others: list[HDU]) -> bool:
    if is_unnamed_primary(image):
        return True
    if not is_marked_as_science(image) or any(map(is_marked_as_science, others)):
        return False
    # In a file of many quantities FLUX is only one of them, and the others have errors too.
    extensions = Extensions(file)
    return not any(
        get_science_label(other) or extensions.find_auxiliaries(other).keys() & ERROR_ROLES
        for other in others
    )


def find_auxiliary_hdus(file: FitsFile, image: HDU) -> dict[Role, HDU]:
    """Return the HDU of each role that describes ``image``, and check that their shapes match."""
    if len(file.images) < 2:
        return {}
    auxiliaries, shape = Extensions(file).find_auxiliaries(image), squeeze_shape(image.shape)
    for role in (*ERROR_ROLES, Role.MASK):
        if (hdu := auxiliaries.get(role)) and squeeze_shape(hdu.shape) not in (shape, shape[-2:]):
            if role is not Role.WEIGHT:
                raise file.build_error(
                    f"{list_names(hdu)[0]} must have shape {shape}, got {hdu.shape}"
                )
            del auxiliaries[role]
    return auxiliaries


def read_error(image: HDU, auxiliaries: dict[Role, HDU]) -> tuple[np.ndarray | None, HDU | None]:
    """Return an image's standard deviations, and the auxiliary HDU that they derive from."""
    if not (role := next((role for role in ERROR_ROLES if role in auxiliaries), None)):
        return None, None
    shape = squeeze_shape(image.shape)
    error = auxiliaries[role].data.reshape(squeeze_shape(auxiliaries[role].shape))
    if role is Role.VARIANCE:
        with np.errstate(invalid="ignore"):
            error = np.sqrt(error)
    elif role is not Role.ERROR:
        error = convert_ivar_to_error(error)
    if role is Role.WEIGHT:
        error = error * _estimate_error_scale(image.data.reshape(shape), error)
    return np.broadcast_to(error, shape), auxiliaries[role]


def read_bins(hdu: HDU | None, data: np.ndarray) -> np.ndarray | None:
    """Return the bin ids in ``hdu`` if ``data`` is constant within each bin, or else None.

    One file may hold binned stellar maps and unbinned emission-line maps.
    """
    if hdu is None or squeeze_shape(hdu.shape) != data.shape:
        return None
    ids = hdu.data.reshape(data.shape)
    bins = np.where(np.isfinite(ids), ids, np.int64(-1)).astype(np.int64)
    is_binned = (bins >= 0) & np.isfinite(data)
    values = data[is_binned]
    _, first_indices, inverse = np.unique(bins[is_binned], return_index=True, return_inverse=True)
    is_constant = values.size and np.allclose(values, values[first_indices][inverse], atol=0)
    return bins if is_constant else None


def _estimate_error_scale(data: np.ndarray, error: np.ndarray) -> float:
    """Return the factor that scales ``error`` to the noise, or 1 if it is already consistent."""
    data, error = data[..., ::4, ::2], error[..., ::4, ::2][..., 1:]  # a subsample is sufficient
    with np.errstate(all="ignore"):
        differences = np.abs(np.diff(data.astype(float))) / error
    differences = differences[np.isfinite(differences) & np.isfinite(error)]
    if differences.size <= _MIN_NOISE_SAMPLES:
        return 1.0
    ratio = _SIGMA_PER_MEDIAN_DIFFERENCE * float(np.median(differences))
    return 1.0 if ratio == 0 or _MIN_NOISE_RATIO < ratio < _MAX_NOISE_RATIO else ratio


def _read_plane_cards(hdu: HDU, *prefixes: str) -> list[str]:
    """Return each plane's value of the first series of numbered cards, such as NAME0 or C01."""
    header, plane_count = hdu.header, squeeze_shape(hdu.shape)[0]
    numbered_keys = (key for key in header if key.startswith(prefixes) and key[-1].isdigit())
    keys = {re.sub(r"_?0*(?=\d+$)", "", key): key for key in numbered_keys}
    for prefix in prefixes:
        start = 0 if f"{prefix}0" in keys else 1
        if f"{prefix}{start}" in keys:
            series = (keys.get(f"{prefix}{start + index}", "") for index in range(plane_count))
            return [str(header.get(key, "")).strip() for key in series]
    return [""] * plane_count


def _match_plane_name(query: str, names: dict[int, str]) -> list[int]:
    """Return the indices of the exact matches, or else of emission lines, or else of prefixes."""
    query = normalize_name(query)
    keys = {index: normalize_name(name) for index, name in names.items()}
    return (
        [index for index, key in keys.items() if key == query]
        or [index for index, key in keys.items() if key == f"{query}emissionline"]
        or [index for index, key in keys.items() if key.startswith(query)]
    )


def find_named_plane(
    file: FitsFile, hdu: HDU, plane: int | str | None
) -> tuple[int, int | None, str, str]:
    """Return the index, the error plane's index, the name and the unit of a plane in a stack."""
    names = _read_plane_cards(hdu, "NAME", "DESC", "PLANE", "BAND", "C")
    is_error = [kind.lower().startswith("err") for kind in _read_plane_cards(hdu, "TYPE")]
    data_names = {index: name for index, name in enumerate(names) if not is_error[index]}
    if isinstance(plane, str):
        matches = _match_plane_name(plane, data_names)
    else:
        matches = [plane] if isinstance(plane, int) and 0 <= plane < len(names) else []
    if len(matches) != 1:
        labels = [f"{index} {name}" for index, name in data_names.items() if name]
        choices = ", ".join(labels[:_MAX_LISTED_PLANES]) or f"0 to {len(names) - 1}"
        raise file.build_error(
            f"plane must select one of {len(names)} planes ({choices}), got {plane!r}"
        )
    index, name = matches[0], names[matches[0]]
    errors = (i for i in range(len(names)) if is_error[i] and names[i] == name and i != index)
    unit = _read_plane_cards(hdu, "UNITS", "UNIT", "U")[index]
    return index, next(errors, None), name or f"plane {index}", unit
