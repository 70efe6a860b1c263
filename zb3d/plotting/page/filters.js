// The selection and the order of the galaxies.
const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "=": (a, b) => a === b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a < b || a > b,
};
const STATUS_PREDICATES = {
  undecided: (index) => !getVerdict(index),
  accept: (index) => getVerdict(index) === "accept",
  reject: (index) => getVerdict(index) === "reject",
  corrected: hasCorrections,
  failed: (index) => getText("status", index) !== "ok",
};
// The scores of survey/report_scores.py. They sort in descending order by default.
const SCORE_LABELS = { uncertainty: "Most uncertain first", inconsistency: "Most inconsistent first" };

/** Return a predicate on indices for a criterion such as "r90 > 10". Names ignore case. */
function parseCriterion(criterion) {
  const [, name, operator, limitText] = criterion.match(/^(.+?)\s*([<>!=]=|[<>=])\s*(.*)$/) ?? [];
  if (!name) throw new Error(`"${criterion}" must be a column, an operator and a number, as in r90>10`);
  const column = numbers.names.find((other) => other === name) ??
    numbers.names.find((other) => other.toLowerCase() === name.toLowerCase());
  if (!column) throw new Error(`No numeric column is named "${name}"; the sort menu lists them`);
  if (Number.isNaN(parseNumber(limitText))) throw new Error(`${column} must be compared with a number, got "${limitText}"`);
  const values = numbers.getColumn(column), [limit] = values.constructor.of(parseNumber(limitText));
  return (index) => COMPARISONS[operator](values[index], limit);
}

/** Return a predicate for criteria that "and", "&" or "," joins, or else for a substring. */
function parseSearch(query) {
  const substring = query.toLowerCase();
  const hasSubstring = (index) => ["id", "status", "message"].some((name) => getText(name, index).toLowerCase().includes(substring));
  if (!/[<>=]/.test(query)) return hasSubstring;
  try {
    const predicates = query.split(/\s*(?:\band\b|&+|,)\s*/i).filter(Boolean).map(parseCriterion);
    return (index) => predicates.every((predicate) => predicate(index));
  } catch (error) {
    if (ids.keys().some(hasSubstring)) return hasSubstring;
    throw error;
  }
}

/** Return the indices that the controls select, in order. Throw if `search` is invalid. */
function selectIndices({ search, status, flag, sort, reverse }) {
  const predicates = [
    status && STATUS_PREDICATES[status],
    flag && ((index) => getFlags(index).includes(flag)),
    search.trim() && parseSearch(search.trim()),
  ].filter(Boolean);
  const indices = [...ids.keys()].filter((index) => predicates.every((predicate) => predicate(index)));
  const keys = numbers.getColumn(sort), sign = reverse === Object.hasOwn(SCORE_LABELS, sort) ? 1 : -1;
  if (!keys) return reverse ? indices.reverse() : indices;
  return indices.sort((a, b) => Number.isNaN(keys[a]) - Number.isNaN(keys[b]) || sign * (keys[a] - keys[b]));
}

function populateMenus() {
  const counts = new Map();
  for (const [text, cells] of Map.groupBy(data.text.flags ?? [], (cell) => cell)) {
    for (const flag of text.split(" ")) counts.set(flag, (counts.get(flag) ?? 0) + cells.length);
  }
  for (const [value, title] of Object.entries(data.flagDescriptions)) {
    getElement("flag-filter").add(createElement("option", { value, title }, `${value} (${counts.get(value)})`));
  }
  const isScore = (name) => Object.hasOwn(SCORE_LABELS, name);
  for (const value of numbers.names.toSorted((a, b) => isScore(b) - isScore(a))) {
    const label = isScore(value) ? SCORE_LABELS[value] : `Sort by ${value}`;
    getElement("sort").add(createElement("option", { value, title: data.descriptions[value] }, label));
  }
}
