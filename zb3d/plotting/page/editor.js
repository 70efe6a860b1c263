// Corrections of one galaxy, by pointer and by typed values, as formats/tables/overrides.py reads them.
// The radius of a clicked circle, and the shortest drag, as fractions of the displayed half-width.
const DEFAULT_CIRCLE_RADIUS = 0.07, MIN_DRAG_DISTANCE = 0.02;
const MIN_AXIS_RATIO = 0.05;
const NUMBER_RANGES = { ra: [0, 360], dec: [-90, 90], axis_ratio: [0, 1], position_angle: [-360, 360] };
const POSITIVE_NAMES = new Set(["axis_ratio", "r90", "radius"]);
const TOOL_HINTS = {
  "": "Select a tool, or type values.",
  center: "Click the galaxy's centre.",
  ellipse: "Drag a handle: the major axis sets R90 and the angle, the minor axis the ratio.",
  exclude: "Click a star, or drag from its centre to its edge. Click a circle to remove it.",
  restore: "Click a wrongly masked clump, or drag from its centre to its edge. Click a circle to remove it.",
};

const formatRounded = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const splitCircles = (text) => text.split("|").map((item) => item.trim()).filter(Boolean);

/** Return a number or sexagesimal coordinate, or throw if it is not in the range of `name`. */
function parseQuantity(name, text) {
  const [, sign, ...fields] = text.match(/^([-+−]?)(\d+)[: hd°]\s*(\d+)[: m'′]\s*([\d.]+)[s"″]?$/) ?? [];
  let value = parseNumber(text);
  if (fields.length && (name === "ra" || name === "dec")) {
    const factor = (name === "ra" && !/[d°]/.test(text) ? 15 : 1) * (/[-−]/.test(sign) ? -1 : 1);
    value = factor * fields.reduce((sum, field, power) => sum + field / 60 ** power, 0);
  }
  const [low, high] = NUMBER_RANGES[name] ?? [-Infinity, Infinity];
  if (!Number.isFinite(value)) throw new Error(`${name} must be a number, got "${text}"`);
  if (POSITIVE_NAMES.has(name) && value <= 0) throw new Error(`${name} must be positive, got ${text}`);
  if (value < low || value > high) throw new Error(`${name} must be from ${low} to ${high}, got ${text}`);
  return value;
}

/** One galaxy's cells, as shapes in the offsets of a `Projection`. `draft` overrides the store. */
class Corrections {
  constructor(index, projection, draft = {}) {
    this.projection = projection;
    this.getCell = (column) => draft[column] ?? store.getCell(ids[index], column);
  }

  /** Return a cell's number, or undefined if the cell is blank or invalid. */
  getNumber(column) {
    try {
      return parseQuantity(column, this.getCell(column));
    } catch {
      return undefined;
    }
  }

  parseCircle(text) {
    const coordinates = text.replace(/^pix(els?)?\b[\s,:]*/i, ""), isPixel = coordinates !== text, { projection } = this;
    const words = /\s/.test(coordinates) ? coordinates.split(/,?\s+/).map((word) => word.replace(",", ".")) : coordinates.split(",");
    if (words.length !== 3) throw new Error(`a circle must be "RA DEC RADIUS" or "pixel X Y RADIUS", got "${text}"`);
    if (!isPixel && !projection.hasWcs) throw new Error(`without a WCS, a circle must be "pixel X Y RADIUS", got "${text}"`);
    const names = isPixel ? ["x", "y", "radius"] : ["ra", "dec", "radius"];
    const [first, second, radius] = names.map((name, position) => parseQuantity(name, words[position].replace(/["″]$/, "")));
    if (!isPixel) return { center: projection.skyToOffset([first, second]), radius };
    const pixelScale = projection.halfWidth / Math.abs(projection.view.x_step);
    return { center: projection.pixelToOffset([first, second]), radius: radius * pixelScale };
  }

  /** Return the valid circles of a column, each with its `text`. */
  getCircles(column) {
    return splitCircles(this.getCell(column)).flatMap((text) => {
      try {
        return [{ text, ...this.parseCircle(text) }];
      } catch {
        return [];
      }
    });
  }

  /** Return the corrected disk, with the measured values where there is no correction. */
  getDisk() {
    const { projection } = this, { view } = projection, [ra, dec, x, y] = ["ra", "dec", "x", "y"].map((name) => this.getNumber(name));
    const centers = [projection.skyToOffset([ra, dec]), projection.pixelToOffset([x, y]), [0, 0]];
    const getValue = (name, fallback) => this.getNumber(name) ?? (Number.isFinite(view[name]) ? view[name] : fallback);
    return {
      center: centers.find((center) => center.every(Number.isFinite)),
      radius: getValue("r90", projection.halfWidth / 2),
      axisRatio: getValue("axis_ratio", 1),
      positionAngle: getValue("position_angle", 0),
    };
  }

  getShapes() {
    return {
      disk: this.getDisk(),
      isCenterCorrected: ["ra", "x"].some(this.getCell),
      isDiskCorrected: ["axis_ratio", "position_angle", "r90"].some(this.getCell),
      exclude: this.getCircles("exclude"),
      restore: this.getCircles("restore"),
    };
  }

  buildCenterCells(cells) {
    const [first, second] = this.projection.positionColumns;
    return { ra: "", dec: "", x: "", y: "", [first]: cells[0], [second]: cells[1] };
  }

  /** Return the cells after a drag from `start` to `end`, which are offsets. */
  buildDragCells(tool, start, end, halfWidth) {
    if (tool === "center") return this.buildCenterCells(this.projection.formatPosition(end));
    if (tool === "ellipse") return this.#buildEllipseCells(start, end, MIN_DRAG_DISTANCE * halfWidth);
    const distance = computeDistance(start, end), isClick = distance < MIN_DRAG_DISTANCE * halfWidth;
    const items = splitCircles(this.getCell(tool));
    const clicked = isClick && this.getCircles(tool).findLast((circle) => computeDistance(circle.center, start) < circle.radius);
    if (clicked) return { [tool]: items.filter((item) => item !== clicked.text).join("|") };
    const radius = formatRounded(isClick ? DEFAULT_CIRCLE_RADIUS * halfWidth : distance, 3);
    const words = [...(this.projection.hasWcs ? [] : ["pixel"]), ...this.projection.formatPosition(start), radius];
    return { [tool]: [...items, words.join(" ")].join("|") };
  }

  /** Move the end of the axis whose handle is nearest to `start`. The other axis keeps its length. */
  #buildEllipseCells(start, end, minRadius) {
    const disk = this.getDisk(), distance = Math.max(computeDistance(disk.center, end), minRadius);
    const distances = [0, 1, 2, 3].map((quadrant) => computeDistance(getEllipseOffset(disk, (quadrant * Math.PI) / 2), start));
    const isMajorAxis = distances.indexOf(Math.min(...distances)) % 2 === 0;
    const direction = Math.atan2(end[0] - disk.center[0], end[1] - disk.center[1]) / DEGREE;
    let [major, minor, angle] = isMajorAxis
      ? [distance, disk.radius * disk.axisRatio, direction]
      : [disk.radius, distance, disk.positionAngle];
    if (minor > major) [major, minor, angle] = [minor, major, angle + 90];
    return {
      axis_ratio: formatRounded(Math.max(minor / major, MIN_AXIS_RATIO), 3),
      position_angle: String(Number((((angle % 180) + 180) % 180).toFixed(1))),
      ...(this.projection.hasScale && { r90: formatRounded(major) }),
    };
  }

  /** Return the cells after `text` is typed for `column`, or throw. A pair is kept complete. */
  buildTypedCells(column, text) {
    if (column === "has_bar") return { has_bar: text };
    if (column === "exclude" || column === "restore") {
      for (const item of splitCircles(text)) this.parseCircle(item);
      return { [column]: splitCircles(text).join("|") };
    }
    const cell = text && formatRounded(parseQuantity(column, text), 12), disk = this.getDisk();
    const { positionColumns } = this.projection;
    if (positionColumns.includes(column)) {
      const current = this.projection.formatPosition(disk.center);
      return this.buildCenterCells(positionColumns.map((name, axis) => cell && (name === column ? cell : current[axis])));
    }
    if (column === "r90") return { r90: cell };
    const shape = { axis_ratio: formatRounded(disk.axisRatio), position_angle: formatRounded(disk.positionAngle) };
    return cell ? { ...shape, [column]: cell } : { axis_ratio: "", position_angle: "" };
  }
}

/** The large view's images and its form. The tool and the zoom persist from galaxy to galaxy. */
class Editor {
  tool = "";
  showsField = false;
  #index = -1;
  #projection;
  #stages = [];
  #form = getElement("corrections");
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.#form.addEventListener("change", ({ target }) => this.#commitField(target));
    this.#form.addEventListener("submit", (event) => event.preventDefault());
    for (const button of this.#form.querySelectorAll("[data-tool]")) button.onclick = () => this.toggleTool(button.dataset.tool);
    getElement("zoom").onclick = () => this.toggleField();
    getElement("reset").onclick = () => this.#commitCells(Object.fromEntries(CORRECTION_COLUMNS.map((column) => [column, ""])));
  }

  showGalaxy(index) {
    // Commit a value that is being typed to the galaxy that it was typed for.
    if (this.#form.contains(document.activeElement)) document.activeElement.blur();
    this.#index = index;
    this.#projection = new Projection(index);
    const panels = getText("picture", index) ? [0, 1] : [];
    this.#stages = panels.map((panel) => new Stage(index, this.#projection, panel, this.showsField));
    for (const stage of this.#stages) stage.element.onpointerdown = (event) => this.#startDrag(stage, event);
    getElement("stages").replaceChildren(...(panels.length ? this.#stages.map((stage) => stage.element) : ["No image"]));
    getElement("zoom").disabled = !getText("field", index);
    this.#form.hidden = !this.#projection.isValid;
    this.refreshForm();
  }

  toggleTool(tool) {
    this.tool = tool === this.tool ? "" : tool;
    this.refreshForm();
  }

  toggleField() {
    this.showsField = !this.showsField;
    this.showGalaxy(this.#index);
  }

  /** Show the stored cells, or those of a drag in progress. Placeholders are the measured values. */
  refreshForm(draft = {}) {
    const projection = this.#projection;
    if (!projection?.isValid) return;
    const corrections = new Corrections(this.#index, projection, draft), shapes = corrections.getShapes();
    for (const stage of this.#stages) stage.drawShapes(shapes, this.tool);
    for (const field of this.#form.querySelectorAll("input")) {
      const measured = projection.view[field.name], digits = projection.positionColumns.includes(field.name) ? 9 : 4;
      field.value = corrections.getCell(field.name);
      field.placeholder = Number.isFinite(measured) ? formatRounded(measured, projection.hasWcs ? digits : 4) : "";
      field.ariaInvalid = "false";
    }
    const { elements } = this.#form, barCell = corrections.getCell("has_bar");
    for (const name of ["ra", "dec", "x", "y"]) elements[name].parentElement.hidden = !projection.positionColumns.includes(name);
    elements.exclude.placeholder = elements.restore.placeholder =
      projection.hasWcs ? "RA DEC RADIUS | … (deg, deg, arcsec)" : "pixel X Y RADIUS | …";
    elements.has_bar.value = barCell && String(!/^[fn0]/i.test(barCell));
    elements.r90.disabled = !projection.hasScale;
    getElement("r90-unit").textContent = projection.unit;
    for (const button of this.#form.querySelectorAll("[data-tool]")) button.ariaPressed = String(button.dataset.tool === this.tool);
    getElement("zoom").ariaPressed = String(this.showsField);
    getElement("stages").classList.toggle("editing", Boolean(this.tool));
    this.#showHint(this.tool ? TOOL_HINTS[this.tool] : this.#describeState(corrections));
  }

  #describeState(corrections) {
    const applied = JSON.parse(getText("overrides", this.#index) || "{}");
    // The batch stores cells in its own spelling, so only their numbers are compared.
    const normalize = (column, text) => column === "has_bar"
      ? text && String(!/^[fn0]/i.test(text))
      : String(text.match(/-?[\d.]+/g)?.map(Number) ?? "");
    const isApplied = (column) => normalize(column, corrections.getCell(column)) === normalize(column, applied[column] ?? "");
    if (!CORRECTION_COLUMNS.every(isApplied)) return "The results do not include these changes yet: save, then run zb3d batch --overrides.";
    return Object.keys(applied).length ? "The results include these corrections." : TOOL_HINTS[""];
  }

  #showHint(text, isError = false) {
    Object.assign(getElement("hint"), { textContent: text, className: isError ? "failure" : "" });
  }

  #startDrag(stage, startEvent) {
    if (!this.tool || startEvent.button !== 0 || !this.#projection.isValid) return;
    const corrections = new Corrections(this.#index, this.#projection), start = stage.getPointerOffset(startEvent);
    const { element } = stage, { tool } = this;
    const buildCells = (event) => corrections.buildDragCells(tool, start, stage.getPointerOffset(event), stage.halfWidth);
    document.activeElement.blur();
    element.setPointerCapture(startEvent.pointerId);
    element.onpointermove = (event) => this.refreshForm(buildCells(event));
    element.onpointerup = (event) => this.#commitCells(buildCells(event));
    element.onlostpointercapture = () => {
      element.onpointermove = element.onpointerup = null;
      this.refreshForm();
    };
  }

  #commitField(field) {
    try {
      this.#commitCells(new Corrections(this.#index, this.#projection).buildTypedCells(field.name, field.value.trim()));
    } catch (error) {
      field.ariaInvalid = "true";
      this.#showHint(`Not stored: ${error.message}`, true);
    }
  }

  #commitCells(cells) {
    const id = ids[this.#index];
    // A handwritten r50 must stay below r90, and this form has no field for it.
    if (parseNumber(cells.r90 ?? "") <= parseNumber(store.getCell(id, "r50"))) cells = { ...cells, r50: "" };
    const changes = Object.entries(cells).filter(([column, value]) => value !== store.getCell(id, column));
    if (changes.length) store.applyChanges(changes.map((change) => [id, ...change]));
    this.#onChange();
  }
}
