// Conversions between the coordinates of one galaxy's image; see describe_view in card.py.
//
// A "point" is [u, v], from -1 to 1 across the panel, rightwards and downwards. An "offset" is
// [east, north] of the panel's center, and a "position" is [ra, dec] in degrees. Without a WCS,
// offsets are in pixels and a position is the zero-based [x, y].
const DEGREE = Math.PI / 180, ARCSEC = DEGREE / 3600;
// Each iteration reduces the error of the inverse by the relative distortion, a few percent at most.
const INVERSE_ITERATIONS = 6;

class Projection {
  constructor(index) {
    this.view = Object.fromEntries(views.names.map((name) => [name, views.getValue(name, index)]));
    const getCoefficients = (axis) => [0, 1, 2, 3, 4].map((term) => this.view[`${axis}_${term}`]);
    this.coefficients = ["east", "north"].map(getCoefficients);
    const [[a, b], [c, d]] = this.coefficients;
    this.determinant = a * d - b * c;
    this.isValid = Number.isFinite(this.determinant);
    this.hasWcs = Number.isFinite(this.view.ra);
    /** The panel's half-width, in `unit`. */
    this.halfWidth = Math.sqrt(Math.abs(this.determinant));
    /** False if the batch has a pixel scale that this page lacks, so R90 cannot be corrected. */
    this.hasScale = !this.view.lacks_scale;
    this.unit = this.hasWcs ? "arcsec" : "pixels";
    this.positionColumns = this.hasWcs ? ["ra", "dec"] : ["x", "y"];
  }

  pointToOffset([u, v]) {
    return this.coefficients.map(([a, b, c, d, e]) => a * u + b * v + c * u * u + d * u * v + e * v * v);
  }

  offsetToPoint(offset) {
    const [[a, b], [c, d]] = this.coefficients;
    let [u, v] = [0, 0];
    for (let iteration = 0; iteration < INVERSE_ITERATIONS; iteration++) {
      const [east, north] = this.pointToOffset([u, v]).map((value, axis) => offset[axis] - value);
      u += (d * east - b * north) / this.determinant;
      v += (a * north - c * east) / this.determinant;
    }
    return [u, v];
  }

  pixelToOffset([x, y]) {
    const { view } = this;
    return this.pointToOffset([(x - view.x) / view.x_step, (y - view.y) / view.y_step]);
  }

  offsetToPosition([east, north]) {
    if (!this.hasWcs) return [this.view.x - east, this.view.y + north];
    const [xi, eta] = [east * ARCSEC, north * ARCSEC], dec = this.view.dec * DEGREE;
    const depth = Math.cos(dec) - eta * Math.sin(dec), height = Math.sin(dec) + eta * Math.cos(dec);
    const ra = (this.view.ra + Math.atan2(xi, depth) / DEGREE + 360) % 360;
    return [ra, Math.atan2(height, Math.hypot(xi, depth)) / DEGREE];
  }

  /** Return the offset of [ra, dec], which is NaN without a WCS or in the opposite hemisphere. */
  skyToOffset([ra, dec]) {
    const hourAngle = (ra - this.view.ra) * DEGREE, centerDec = this.view.dec * DEGREE;
    const x = Math.cos(dec * DEGREE) * Math.cos(hourAngle), y = Math.cos(dec * DEGREE) * Math.sin(hourAngle);
    const z = Math.sin(dec * DEGREE), depth = x * Math.cos(centerDec) + z * Math.sin(centerDec);
    return [y, z * Math.cos(centerDec) - x * Math.sin(centerDec)].map((value) => (depth > 0 ? value / depth / ARCSEC : NaN));
  }

  /** Return a position as text, to a precision far below a pixel of any telescope. */
  formatPosition(offset) {
    return this.offsetToPosition(offset).map((value) => String(Number(value.toFixed(this.hasWcs ? 7 : 2))));
  }
}
