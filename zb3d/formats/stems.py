"""The file stems that contain a galaxy's id and something else."""

import re

__all__ = ["BAND_STEM", "GZ3D_STEM"]

#: The stem of a single-band file, such as NGC309_g. The groups are the id and the band.
BAND_STEM = re.compile(r"(.+)[_.-]([ugrizyjhk]|ks|nuv|fuv|w[12])", re.IGNORECASE)
#: The stem of a Galaxy Zoo: 3D file. The group is the MaNGA-ID.
GZ3D_STEM = re.compile(r"(?:gz3d_)?(\d{1,3}-\d+)_\d+_\d+")
