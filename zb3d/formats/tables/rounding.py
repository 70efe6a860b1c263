"""The rounding of a measurement to the precision of its error, for display."""

import math

__all__ = ["COORDINATE_COLUMNS", "get_error_name", "round_measurement"]

#: The columns that keep `_COORDINATE_DECIMALS`, which is 0.04 arcsec.
COORDINATE_COLUMNS, _COORDINATE_DECIMALS = ("ra", "dec", "image_ra", "image_dec"), 5
#: The significant digits of an error, and of a value that has none.
_ERROR_DIGITS, _VALUE_DIGITS = 2, 4
#: A number is in scientific notation if its last digit is outside these decimal places.
_DECIMAL_RANGE = (-3, 7)


def get_error_name(name: str) -> str:
    """Return the name that the error of a row's column has, if it has one."""
    quantity, separator, unit = name.partition(" [")
    return f"{quantity.removesuffix('_value')}_error{separator}{unit}"


def round_measurement(name: str, value: float, error: float) -> tuple[str, str, int]:
    """Return the mantissas of a column's finite value and its error, and their common exponent.

    An error that is not positive and finite is returned as an empty string.
    """
    has_error = 0 < error < math.inf
    reference, digits = (error, _ERROR_DIGITS) if has_error else (value, _VALUE_DIGITS)
    # The exponent is that after rounding, so that 0.0996 has the decimal places of 0.10.
    decimals = digits - 1 - int(f"{reference:.{digits - 1}e}".partition("e")[2])
    decimals, exponent = _COORDINATE_DECIMALS if name in COORDINATE_COLUMNS else decimals, 0
    if not _DECIMAL_RANGE[0] <= decimals <= _DECIMAL_RANGE[1]:
        exponent = math.floor(math.log10(max(abs(value), abs(reference))))

    def format_mantissa(number: float) -> str:
        return f"{round(number, decimals) / 10.0**exponent:z.{max(decimals + exponent, 0)}f}"

    return format_mantissa(value), format_mantissa(error) if has_error else "", exponent
