"""The tile transforms of Winograd's F(4 × 4, 3 × 3) convolution (Lavin and Gray 2016).

Images are (row, column, channel), with a multiple of 8 channels. A 6 × 6 input tile gives a 4 × 4
output tile, and transformed tiles are stored as (36, tile, channel). Each tile is copied to the
stack 8 channels at a time, where the compiler can prove that vectorizing is safe.
"""

import cython

__all__ = ["CHANNEL_MULTIPLE", "TILE_SIDE", "transform_inputs", "transform_outputs"]

CHANNEL_MULTIPLE, TILE_SIDE = 8, 4


def transform_inputs(
    image: cython.const[cython.float][:, :, ::1],
    first_tile: cython.Py_ssize_t,
    tiles: cython.float[:, :, ::1],
) -> None:
    """Fill ``tiles`` from ``first_tile`` on, in row-major order. The image is padded with zeros."""
    _validate_shapes(image, first_tile, tiles)
    tile = cython.declare(cython.float[6 * 6 * 8])
    height, width = image.shape[0], image.shape[1]
    with cython.nogil:
        for index in range(tiles.shape[1]):
            top = (first_tile + index) // ((width + 3) // 4) * 4 - 1
            left = (first_tile + index) % ((width + 3) // 4) * 4 - 1
            for channel in range(0, image.shape[2], 8):
                for row in range(6):
                    for column in range(6):
                        if 0 <= top + row < height and 0 <= left + column < width:
                            for lane in range(8):
                                tile[48 * row + 8 * column + lane] = image[
                                    top + row, left + column, channel + lane
                                ]
                        else:
                            for lane in range(8):
                                tile[48 * row + 8 * column + lane] = 0
                for line in range(6):
                    _transform_input_line(cython.address(tile[48 * line]), 8)
                for line in range(6):
                    _transform_input_line(cython.address(tile[8 * line]), 48)
                for row in range(6):
                    for column in range(6):
                        for lane in range(8):
                            tiles[6 * row + column, index, channel + lane] = tile[
                                48 * row + 8 * column + lane
                            ]


def transform_outputs(
    tiles: cython.const[cython.float][:, :, ::1],
    first_tile: cython.Py_ssize_t,
    bias: cython.const[cython.float][::1],
    image: cython.float[:, :, ::1],
) -> None:
    """Write the pixels of ``tiles``, from ``first_tile`` on, plus ``bias`` to ``image``."""
    _validate_shapes(image, first_tile, tiles)
    if bias.shape[0] != image.shape[2]:
        raise ValueError(f"bias must have {image.shape[2]} channels, got {bias.shape[0]}")
    tile = cython.declare(cython.float[6 * 6 * 8])
    height, width = image.shape[0], image.shape[1]
    with cython.nogil:
        for index in range(tiles.shape[1]):
            top = (first_tile + index) // ((width + 3) // 4) * 4
            left = (first_tile + index) % ((width + 3) // 4) * 4
            for channel in range(0, image.shape[2], 8):
                for row in range(6):
                    for column in range(6):
                        for lane in range(8):
                            tile[48 * row + 8 * column + lane] = tiles[
                                6 * row + column, index, channel + lane
                            ]
                for lane in range(8):  # This element is added to every output with a weight of 1.
                    tile[48 + 8 + lane] += bias[channel + lane]
                for line in range(6):
                    _transform_output_line(cython.address(tile[48 * line]), 8)
                for line in range(4):
                    _transform_output_line(cython.address(tile[8 * line]), 48)
                for row in range(min(4, height - top)):
                    for column in range(min(4, width - left)):
                        for lane in range(8):
                            image[top + row, left + column, channel + lane] = tile[
                                48 * row + 8 * column + lane
                            ]


@cython.cfunc
def _validate_shapes(
    image: cython.const[cython.float][:, :, ::1],
    first_tile: cython.Py_ssize_t,
    tiles: cython.const[cython.float][:, :, ::1],
) -> cython.void:
    count, channel_count = tiles.shape[0], tiles.shape[2]
    if count != 36 or channel_count != image.shape[2] or channel_count % 8:
        raise ValueError(
            f"tiles must be (36, n, {image.shape[2]}), with a multiple of 8 channels, got "
            f"({count}, n, {channel_count})"
        )
    if first_tile < 0 or not image.shape[1]:
        raise ValueError(f"first_tile must be inside the image, got {first_tile}")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _transform_input_line(line: cython.p_float, stride: cython.Py_ssize_t) -> cython.void:
    """Multiply a row or a column of a tile by Lavin and Gray's matrix Bᵀ, in place."""
    # A literal would promote the arithmetic to double precision.
    two: cython.float = 2
    four: cython.float = 4
    five: cython.float = 5
    for lane in range(8):
        d0, d1, d2 = line[lane], line[stride + lane], line[2 * stride + lane]
        d3, d4, d5 = line[3 * stride + lane], line[4 * stride + lane], line[5 * stride + lane]
        line[lane] = four * d0 - five * d2 + d4
        line[stride + lane] = (d4 - four * d2) + (d3 - four * d1)
        line[2 * stride + lane] = (d4 - four * d2) - (d3 - four * d1)
        line[3 * stride + lane] = (d4 - d2) + two * (d3 - d1)
        line[4 * stride + lane] = (d4 - d2) - two * (d3 - d1)
        line[5 * stride + lane] = four * d1 - five * d3 + d5


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _transform_output_line(line: cython.p_float, stride: cython.Py_ssize_t) -> cython.void:
    """Multiply a row or a column of a tile by Aᵀ, into its first four elements."""
    two: cython.float = 2
    four: cython.float = 4
    eight: cython.float = 8
    for lane in range(8):
        m1, m2 = line[stride + lane], line[2 * stride + lane]
        m3, m4 = line[3 * stride + lane], line[4 * stride + lane]
        line[lane] += (m1 + m2) + (m3 + m4)
        line[stride + lane] = (m1 - m2) + two * (m3 - m4)
        line[2 * stride + lane] = (m1 + m2) + four * (m3 + m4)
        line[3 * stride + lane] = (m1 - m2) + eight * (m3 - m4) + line[5 * stride + lane]
