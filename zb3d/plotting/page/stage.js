// The images of the large view, as SVG in the coordinates of a `Projection`'s points.
const ELLIPSE_VERTEX_COUNT = 72;
// Sizes of the annotations, as fractions of the displayed half-width.
const MARKER_SIZE = 0.035, FONT_SIZE = 0.065, COMPASS_MARGIN = 0.12, MAX_COMPASS_LENGTH = 0.3;

/** Return the offset of the point at `phase` on an ellipse. Phase 0 is on the major axis. */
function getEllipseOffset({ center, radius, axisRatio = 1, positionAngle = 0 }, phase) {
  const major = radius * Math.cos(phase), minor = radius * axisRatio * Math.sin(phase);
  const sin = Math.sin(positionAngle * DEGREE), cos = Math.cos(positionAngle * DEGREE);
  return [center[0] + major * sin + minor * cos, center[1] + major * cos - minor * sin];
}

/** One square image of a galaxy, with its corrections drawn on it. */
class Stage {
  #projection;
  #annotations = createSvgElement("g", { class: "annotations" });
  #bounds = { u: 0, v: 0, size: 1 };

  /** `panel` is 0 for the image with its traces, and 1 for the image with its masks. */
  constructor(index, projection, panel, showsField) {
    const { field_u: u, field_v: v, field_size: size } = projection.view, field = getText("field", index);
    if (showsField && field) this.#bounds = { u, v, size };
    const getSquare = ({ u, v, size }) => ({ x: u - size, y: v - size, width: 2 * size, height: 2 * size });
    const panelSquare = getSquare({ u: 0, v: 0, size: 1 }), traces = getText("traces", index);
    const renderPanel = (number, className) => createSvgElement("svg", { ...panelSquare, viewBox: `${number} 0 1 1`, class: className },
      createSvgElement("image", { href: getText("picture", index), width: 2, height: 1 }));
    this.#projection = projection;
    this.element = createSvgElement("svg", { class: "stage", viewBox: Object.values(getSquare(this.#bounds)).join(" ") },
      ...(showsField && field ? [createSvgElement("image", { href: field, ...getSquare(this.#bounds) })] : []),
      renderPanel(0, "plain"),
      ...(panel ? [renderPanel(1, "masks")] : []),
      ...(!panel && traces ? [createSvgElement("image", { href: traces, ...panelSquare, class: "traces" })] : []),
      ...(!panel && projection.isValid ? [this.#renderCompass()] : []),
      this.#annotations);
  }

  /** The displayed half-width, in the projection's unit. */
  get halfWidth() {
    return this.#bounds.size * this.#projection.halfWidth;
  }

  getPointerOffset({ clientX, clientY }) {
    const { left, top, width, height } = this.element.getBoundingClientRect(), { u, v, size } = this.#bounds;
    const point = [u + size * ((2 * (clientX - left)) / width - 1), v + size * ((2 * (clientY - top)) / height - 1)];
    return this.#projection.pointToOffset(point);
  }

  /** Draw the directions of north and east, with a round length that serves as a scale bar. */
  #renderCompass() {
    const { u, v, size } = this.#bounds, maxLength = MAX_COMPASS_LENGTH * this.halfWidth;
    const power = 10 ** Math.floor(Math.log10(maxLength));
    const length = Number((power * [5, 2, 1].find((digit) => digit * power <= maxLength || digit === 1)).toPrecision(1));
    const steps = [[0, length], [length, 0]].map((offset) => this.#projection.offsetToPoint(offset));
    const getOrigin = (center, axis) => center + size * (1 - COMPASS_MARGIN) - Math.max(0, ...steps.map((step) => step[axis]));
    const origin = [getOrigin(u, 0), getOrigin(v, 1)];
    const locate = (step, factor) => origin.map((value, axis) => value + factor * step[axis]);
    // Browsers round tiny font sizes, so the text is scaled instead.
    const renderLabel = (text, point) =>
      createSvgElement("text", { transform: `translate(${point}) scale(${(FONT_SIZE * size) / 16})` }, text);
    const labelFactor = 1 + (FONT_SIZE * size) / Math.hypot(...steps[0]), { hasWcs } = this.#projection;
    return createSvgElement("g", { class: "compass" },
      createSvgElement("polyline", { points: [locate(steps[0], 1), origin, locate(steps[1], 1)].join(" ") }),
      ...(hasWcs ? ["N", "E"].map((name, axis) => renderLabel(name, locate(steps[axis], labelFactor))) : []),
      renderLabel(hasWcs ? `${length}″` : `${length} px`, [origin[0] - 1.5 * FONT_SIZE * size, v + size * (1 - FONT_SIZE)]));
  }

  #renderEllipse(ellipse, className) {
    const points = Array.from({ length: ELLIPSE_VERTEX_COUNT }, (_, vertex) =>
      this.#projection.offsetToPoint(getEllipseOffset(ellipse, (2 * Math.PI * vertex) / ELLIPSE_VERTEX_COUNT)));
    return points.flat().every(Number.isFinite) ? [createSvgElement("polygon", { class: className, points: points.join(" ") })] : [];
  }

  /** Draw a result of `Corrections.getShapes`. */
  drawShapes({ disk, isCenterCorrected, isDiskCorrected, exclude, restore }, tool) {
    const markerSize = MARKER_SIZE * this.#bounds.size, shapes = [];
    const [u, v] = this.#projection.offsetToPoint(disk.center);
    if (isDiskCorrected || isCenterCorrected || tool === "ellipse") shapes.push(...this.#renderEllipse(disk, "disk"));
    if ((isCenterCorrected || tool === "center") && Number.isFinite(u + v)) {
      const d = `M${u - markerSize} ${v}h${2 * markerSize}M${u} ${v - markerSize}v${2 * markerSize}`;
      shapes.push(createSvgElement("path", { class: "center", d }));
    }
    for (const quadrant of tool === "ellipse" ? [0, 1, 2, 3] : []) {
      const [cx, cy] = this.#projection.offsetToPoint(getEllipseOffset(disk, (quadrant * Math.PI) / 2));
      if (Number.isFinite(cx + cy)) shapes.push(createSvgElement("circle", { class: "handle", cx, cy, r: markerSize / 1.5 }));
    }
    shapes.push(...exclude.flatMap((circle) => this.#renderEllipse(circle, "exclude")));
    shapes.push(...restore.flatMap((circle) => this.#renderEllipse(circle, "restore")));
    this.#annotations.replaceChildren(...shapes);
  }
}
