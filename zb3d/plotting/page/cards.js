// The text of a galaxy's card and of its large view.
const MAX_DECIMALS = 8;

function getErrorColumn(name) {
  return name.replace(/(?:_value)?( \[.*\])?$/, "_error$1");
}

/** Return a value with its error, rounded to two significant digits of the error, and its unit. */
function formatQuantity(name, index) {
  const value = numbers.getValue(name, index), error = numbers.getValue(getErrorColumn(name), index);
  let text = String(Number(/^(image_)?(ra|dec)$/.test(name) ? value.toFixed(6) : value.toPrecision(4)));
  if (error > 0 && Number.isFinite(error)) {
    const decimals = 1 - Math.floor(Math.log10(error));
    const formatNumber = (x) => (decimals > MAX_DECIMALS ? x.toExponential(2) : x.toFixed(Math.max(decimals, 0)));
    text = `${formatNumber(value)} ± ${formatNumber(error)}`;
  }
  const winding = name === "arms_n_arms" && getText("arms_winding", index);
  return `${text} ${data.units[name] ?? ""}`.trim() + (winding ? `, ${winding}-wise` : "");
}

function renderQuantity(name, index, label, caption = "") {
  if (!Number.isFinite(numbers.getValue(name, index))) return [];
  const color = name === "arm_color_difference" && getText("color", index);
  return [createElement("div", { title: data.descriptions[name] },
    createElement("dt", {}, color ? `${label} (${color})` : label),
    createElement("dd", {}, formatQuantity(name, index)),
    ...(caption ? [createElement("dd", { className: "caption" }, caption)] : []))];
}

/** Return the main quantities, followed by the one that the cards are sorted by. */
function renderSummary(index, sortColumn) {
  const entries = Object.entries(data.labels).flatMap(([name, label]) => renderQuantity(name, index, label));
  if (sortColumn && !Object.hasOwn(data.labels, sortColumn)) {
    const cause = Object.hasOwn(SCORE_LABELS, sortColumn) ? getText(sortColumn, index) : "";
    entries.push(...renderQuantity(sortColumn, index, sortColumn, cause));
  }
  return createElement("dl", {}, ...entries);
}

function renderAllQuantities(index) {
  const errorColumns = new Set(numbers.names.map(getErrorColumn));
  const entries = numbers.names.filter((name) => !errorColumns.has(name)).flatMap((name) => {
    const cause = Object.hasOwn(SCORE_LABELS, name) && getText(name, index);
    const caption = data.descriptions[name] + (cause ? `: ${cause}` : "");
    return renderQuantity(name, index, name.replace(/_value$/, ""), caption);
  });
  return createElement("dl", { className: "all-quantities" }, ...entries);
}

function renderCardHeader(index, onVerdict, ...extraButtons) {
  const buttons = ["accept", "reject"].map((value) => createElement("button", { value, onclick: () => onVerdict(value) }, value));
  return createElement("div", { className: "card-header" }, createElement("h2", {}, ids[index]), ...buttons, ...extraButtons);
}

function renderFailure(index) {
  const status = getText("status", index), parts = [status === "ok" ? "" : status, getText("message", index)].filter(Boolean);
  return parts.length ? [createElement("p", { className: "failure" }, parts.join(": "))] : [];
}

function renderCard(index, sortColumn, { onVerdict, onOpen }) {
  const [picture, traces] = [getText("picture", index), getText("traces", index)];
  const flags = getFlags(index).flatMap((flag) => [", ", createElement("abbr", { title: data.flagDescriptions[flag] }, flag)]);
  return createElement("article", { className: "card" },
    createElement("div", { className: "preview", onclick: onOpen },
      picture ? createElement("img", { loading: "lazy", src: picture, alt: ids[index], className: "picture" }) : "No image",
      ...(traces ? [createElement("img", { loading: "lazy", src: traces, alt: "", className: "traces" })] : [])),
    renderCardHeader(index, onVerdict),
    ...renderFailure(index),
    createElement("p", { className: "flags" }, ...flags.slice(1)),
    renderSummary(index, sortColumn));
}

/** Return the column of text beside the images of the large view. */
function renderResults(index) {
  const flags = getFlags(index).map((flag) =>
    createElement("li", {}, createElement("b", {}, flag), " ", data.flagDescriptions[flag]));
  return createElement("section", { className: "results" },
    ...renderFailure(index),
    renderSummary(index),
    createElement("ul", { className: "flag-list" }, ...flags),
    renderAllQuantities(index));
}
