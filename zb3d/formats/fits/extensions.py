"""Classification of a FITS file's images: the science HDUs, and the auxiliary HDUs of each."""

import re
from dataclasses import dataclass
from enum import StrEnum

from zb3d.formats.fits.file import HDU, FitsFile


class Role(StrEnum):
    """The content of an auxiliary HDU, and its extension names. Errors are in order of priority."""

    ERROR = "ERR ERROR ERRORS UNC UNCERT UNCERTAINTY SIGMA STDDEV RMS NOISE"
    VARIANCE = "VAR VARIANCE STAT"
    IVAR = "IVAR INVVAR INVERSEVARIANCE"
    WEIGHT = "WGT WHT WEIGHT WEIGHTS"
    MASK = "MASK MSK DQ BPM BADPIX FLAG FLAGS QUAL QUALITY MASKBITS"
    BINS = "BINS BINID BINNUM BINMAP"
    PSF = "PSF KERNEL"
    UNUSED = "CON CTX EXP EXPMAP COV COVERAGE BKG BACKGROUND SEG SEGMAP BINMASK WCSDVARR D2IMARR"


ERROR_ROLES = (Role.ERROR, Role.VARIANCE, Role.IVAR, Role.WEIGHT)
_ROLE_BY_NAME = frozendict({name: role for role in Role for name in role.split()})
_ROLE_BY_UTYPE = frozendict(VarianceUncertainty=Role.VARIANCE, InverseVariance=Role.IVAR)
_SCIENCE_NAMES = frozenset(("SCI", "SCIENCE", "FLUX", "DATA", "IMAGE"))
#: The separators of tokens in an extension name, and the names that are one token despite them.
_SEPARATOR = re.compile(r"[-_. ]+")
_COMPOUND_TOKEN = re.compile(r"FORM_(?=ERR)|(?<=BIN)_(?=(?:ID|NUM|MAP|MASK)$)|(?<=INVERSE)_")
#: The cards that have equal values in a science HDU and its auxiliary HDUs.
_PAIRING_KEYS = ("EXTVER", "FILTER", "BAND")

type _Tokens = tuple[str, ...]


@dataclass(frozen=True)
class _Auxiliary:
    hdu: HDU
    role: Role
    #: The tokens of EXTNAME other than the role's, which identify the science HDU.
    stem: _Tokens


def list_names(hdu: HDU) -> list[str]:
    """Return an HDU's EXTNAME and the content types that its header declares, in upper case."""
    values = (hdu.name, *map(hdu.header.get, ("EXTTYPE", "IMAGETYP", "EXTVER")))
    return [value.strip().upper() for value in values if isinstance(value, str) and value.strip()]


def is_marked_as_science(hdu: HDU) -> bool:
    """Return whether an HDU has a science name, such as SCI, or is an unnamed primary HDU."""
    return is_unnamed_primary(hdu) or not _SCIENCE_NAMES.isdisjoint(list_names(hdu))


def is_unnamed_primary(hdu: HDU) -> bool:
    """Return whether ``hdu`` is the primary HDU, and has no descriptive name."""
    return hdu.index == 0 and hdu.name in ("", "PRIMARY")


def get_science_label(hdu: HDU) -> str:
    """Return what an HDU is declared to be the science image of: VIS for VIS_FLUX, or else ""."""
    tokens = _split_name(hdu.name)
    is_typed = not _SCIENCE_NAMES.isdisjoint((*tokens, *list_names(hdu)))
    stem = _remove_science_tokens(tokens)
    if not is_typed or is_unnamed_primary(hdu):
        return ""
    return hdu.name if stem == tokens else "_".join(stem)


def _split_name(name: str) -> _Tokens:
    return tuple(filter(None, _SEPARATOR.split(_COMPOUND_TOKEN.sub("", name))))


def _remove_science_tokens(tokens: _Tokens) -> _Tokens:
    return tuple(token for token in tokens if token not in _SCIENCE_NAMES)


def _is_dispersion(tokens: _Tokens, names: set[_Tokens]) -> bool:
    """Return whether a name that ends in SIGMA is a velocity dispersion, and not an error."""
    siblings = {(*tokens, "ERR"), (*tokens, "IVAR"), ("ERR", *tokens), (*tokens[:-1], "VEL")}
    return tokens[-1] == "SIGMA" and not siblings.isdisjoint(names)


def _classify_auxiliary(hdu: HDU, names: set[_Tokens]) -> _Auxiliary | None:
    """Return an HDU's role, or None for a science HDU. ``names`` are those of all the images."""
    tokens = _split_name(hdu.name)
    matches = []
    for index, token in reversed(list(enumerate(tokens))):
        if role := _ROLE_BY_NAME.get(token):
            stem = tokens[:index] + tokens[index + 1 :]
            if index == len(tokens) - 1:
                is_role = not _is_dispersion(tokens, names)
            else:  # ERR_V_STARS is the error of V_STARS, but SIGMA_STARS is a dispersion
                is_role = stem in names and token != "SIGMA"
            matches += [(role, stem)] if is_role else []
    for content_type in list_names(hdu)[bool(hdu.name) :]:
        if role := _ROLE_BY_NAME.get(content_type.rpartition("_")[2]):
            matches.append((role, tokens))
    if not matches:
        return None
    role, stem = matches[0]
    return _Auxiliary(hdu, _ROLE_BY_UTYPE.get(hdu.header.get("UTYPE"), role), stem)


class Extensions:
    """The images of a file, divided into `science` HDUs and the auxiliary HDUs of each."""

    def __init__(self, file: FitsFile) -> None:
        images = file.images
        names = {_split_name(hdu.name) for hdu in images}
        names |= set(map(_remove_science_tokens, names))
        classified = {hdu: _classify_auxiliary(hdu, names) for hdu in images}
        self.science = [hdu for hdu, auxiliary in classified.items() if auxiliary is None]
        self._auxiliaries = [auxiliary for auxiliary in classified.values() if auxiliary]

    def find_auxiliaries(self, image: HDU) -> dict[Role, HDU]:
        """Return the HDU of each role that describes ``image``. A match by name has priority."""
        auxiliaries: dict[Role, HDU] = {}
        if image not in self.science:
            return auxiliaries
        unmatched = []
        for auxiliary in self._auxiliaries:
            if not (named := self._match_by_name(auxiliary)):
                unmatched.append(auxiliary)
            elif image in named and image in self._select_owners(auxiliary, named):
                auxiliaries.setdefault(auxiliary.role, auxiliary.hdu)
        for auxiliary in unmatched:
            if image in self._select_owners(auxiliary, self.science):
                auxiliaries.setdefault(auxiliary.role, auxiliary.hdu)
        return auxiliaries

    def _match_by_name(self, auxiliary: _Auxiliary) -> list[HDU]:
        """Return the science HDUs that an auxiliary HDU names, as VIS_RMS names VIS_FLUX."""
        if not auxiliary.stem:
            return []
        names = {hdu: _split_name(hdu.name) for hdu in self.science}
        return [hdu for hdu, name in names.items() if name == auxiliary.stem] or [
            hdu for hdu, name in names.items() if _remove_science_tokens(name) == auxiliary.stem
        ]

    def _select_owners(self, auxiliary: _Auxiliary, candidates: list[HDU]) -> list[HDU]:
        """Return the candidates that an auxiliary HDU describes, by shape, cards and position."""
        hdu = auxiliary.hdu
        if auxiliary.role is not Role.PSF:
            same_shape = [image for image in candidates if image.shape[-2:] == hdu.shape[-2:]]
            candidates = same_shape or candidates
        for key in _PAIRING_KEYS:
            if len(candidates) > 1 and (value := hdu.header.get(key)) is not None:
                paired = [image for image in candidates if image.header.get(key) == value]
                candidates = paired or candidates
        return self._match_by_position(auxiliary, candidates) if candidates[1:] else candidates

    def _match_by_position(self, auxiliary: _Auxiliary, candidates: list[HDU]) -> list[HDU]:
        index = auxiliary.hdu.index
        peers = [
            other.hdu
            for other in self._auxiliaries
            if (other.role, other.stem) == (auxiliary.role, auxiliary.stem)
        ]
        if len(peers) == len(candidates):
            return [candidates[peers.index(auxiliary.hdu)]]
        preceding = [image for image in candidates if image.index < index][-1:]
        if len(peers) > 1 or (auxiliary.stem and auxiliary.role in ERROR_ROLES):
            return preceding
        is_interleaved = candidates[0].index < index < candidates[-1].index
        if auxiliary.role is Role.BINS or (auxiliary.role is Role.MASK and not is_interleaved):
            return candidates
        marked = list(filter(is_marked_as_science, candidates))
        return marked if len(marked) == 1 else preceding
