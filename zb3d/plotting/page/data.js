// The embedded data, and DOM helpers. An "index" is a galaxy's row in these columns.
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const ids = data.text.id;
const indexById = new Map(ids.map((id, index) => [id, index]));
const getText = (name, index) => data.text[name]?.[index] ?? "";
const getFlags = (index) => getText("flags", index).split(" ").filter(Boolean);

/** Numeric columns in base64, each decoded on first use. A missing value is NaN. */
class NumericColumns {
  #encoded;
  #decoded = new Map();

  constructor(group) {
    const elements = document.querySelectorAll(`data.${group}`);
    this.names = data.columnNames[group];
    this.#encoded = new Map(this.names.map((name, position) => [name, elements[position].value]));
  }

  getColumn(name) {
    if (!this.#decoded.has(name) && this.#encoded.has(name)) {
      const text = atob(this.#encoded.get(name)), bytes = new Uint8Array(text.length);
      for (let offset = 0; offset < text.length; offset++) bytes[offset] = text.charCodeAt(offset);
      this.#decoded.set(name, new (this.#isDouble(name) ? Float64Array : Float32Array)(bytes.buffer));
    }
    return this.#decoded.get(name);
  }

  /** Return one cell. This decodes only its own characters: 4 of them encode 3 bytes. */
  getValue(name, index) {
    if (!this.#encoded.has(name)) return NaN;
    const size = this.#isDouble(name) ? 8 : 4, offset = index * size, start = 4 * Math.floor(offset / 3);
    const text = atob(this.#encoded.get(name).slice(start, start + 16));
    const view = new DataView(Uint8Array.from(text, (character) => character.charCodeAt(0)).buffer);
    return size === 8 ? view.getFloat64(offset % 3, true) : view.getFloat32(offset % 3, true);
  }

  #isDouble(name) {
    return this.#encoded.get(name).length === 4 * Math.ceil((8 * ids.length) / 3);
  }
}

const numbers = new NumericColumns("numbers"), views = new NumericColumns("views");

// Strings are appended as text nodes, so no id or message is parsed as markup.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function showNotice(text) {
  getElement("notice").textContent = text;
}

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
