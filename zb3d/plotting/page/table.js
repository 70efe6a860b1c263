// The verdicts file. It is parsed by the rules of formats/tables/{delimited,columns,verdicts}.py.
const NON_DATA_LINE = /^(?:#(?:[ \t#].*)?|[-=+|,; \t]*)$/;
const UNIT_CELL = /^[[("]?(|deg\w*|arc\w+|rad|mag|kpc|pix\w*|h:m:s|d:m:s|hms|km\/s|-+)[\])"]?$/i;
const UNIT_SUFFIX = new RegExp(
  String.raw`(?<=\S)(?:\s*\((.*)\)|\s*\[(.*)\]|(?:(?<=^ra)|(?<=^dec?))(deg)|[ _/-]` +
    String.raw`(j2000|icrs|arcsecs?|arcseconds|asec|arcmin|arcminutes|deg|degrees|rad|hours|kpc|pix|pixels|px))\s*$`,
  "i",
);
const ARCSEC_PER_UNIT = [
  [/^(arcsec\w*|asec|["″])$/i, 1],
  [/^(arcmin\w*|['′])$/i, 60],
  [/^(deg\w*|°|d:m:s)$/i, 3600],
  [/^(h|hr|hours|hourangle|hms|h:m:s)$/i, 54000],
  [/^rad$/i, 648000 / Math.PI],
];
// The unit of each angular column of a saved file, in arcsec.
const COLUMN_UNITS = { ra: 3600, dec: 3600, position_angle: 3600, r50: 1, r90: 1 };
const NUMERIC_COLUMNS = new Set([...Object.keys(COLUMN_UNITS), "x", "y", "axis_ratio", "ellipticity"]);
const CORRECTION_COLUMNS = Object.keys(data.columnAliases).filter((name) => !/^(id|verdict|ellipticity)$/.test(name));
const MAX_HEADER_LINES = 300;
// For each separator, a cell: its quoted text, its closing quote, other text, and its terminator.
const CELL_PATTERNS = Object.fromEntries([",", ";", "\t", "|", " "].map((separator) => {
  const [characters, count] = separator === " " ? [" \t", "+"] : [separator, ""];
  return [separator, new RegExp(` *(?:"((?:[^"]|"")*)("?))?([^${characters}]*)([${characters}]${count})?`, "y")];
}));

// An apostrophe stops a spreadsheet from evaluating a cell.
const escapeFormula = (text) => text.replace(/^(?='*[-=+@\t\r])/, "'");
const unescapeFormula = (text) => text.replace(/^'(?='*[-=+@\t\r])/, "");
const parseNumber = (text) => (/^[-+−]?[\d.]+(e[-+]?\d+)?$/i.test(text) ? Number(text.replace("−", "-")) : NaN);

function splitColumnName(name) {
  let stem = name.trim(), unit = "";
  for (let match; (match = UNIT_SUFFIX.exec(stem)); stem = stem.slice(0, match.index)) {
    unit ||= (match.slice(1).find(Boolean) ?? "").replace(/^(j2000|icrs)$/i, "");
  }
  return { key: stem.toLowerCase().replace(/[^a-z0-9]/g, ""), unit };
}

/** Return the position in `names` of each column that zb3d reads, by its canonical name. */
function findColumns(names) {
  const parsedNames = names.map(splitColumnName), positions = new Map();
  for (const [column, keys] of Object.entries(data.columnAliases)) {
    const matches = keys.map((key) => parsedNames.findIndex((name) => name.key === key && name.unit !== "kpc"));
    const position = matches.find((match) => match >= 0);
    if (position !== undefined) positions.set(column, position);
  }
  return positions;
}

/** Return the cells of one record, or null if it ends inside of a quoted cell. */
function splitRecord(record, separator) {
  const pattern = CELL_PATTERNS[separator], text = separator === " " ? record.trim() : record, cells = [];
  pattern.lastIndex = 0;
  for (;;) {
    const [, quoted, closingQuote, rest, terminator] = pattern.exec(text);
    if (quoted !== undefined && !closingQuote) return null;
    cells.push(((quoted?.replaceAll('""', '"') ?? "") + rest).trim());
    if (!terminator) return cells;
  }
}

/** Return the header's line index, separator and names. A title may also mention a column. */
function findHeader(lines) {
  let best = null;
  for (const [index, line] of lines.slice(0, MAX_HEADER_LINES).entries()) {
    const text = line.replace(/^[# ]+/, ""), countCells = (separator) => splitRecord(text, separator)?.length ?? 0;
    let separator = [",", ";", "\t", "|"].reduce((a, b) => (countCells(b) > countCells(a) ? b : a));
    if (countCells(separator) === 1) separator = " ";
    const names = splitRecord(text, separator) ?? [], columns = findColumns(names);
    if (!columns.has("id")) continue;
    const nextLine = lines.find((other, position) => position > index && !NON_DATA_LINE.test(other)) ?? text;
    const matchesNextLine = (splitRecord(nextLine, separator) ?? names).length === names.length;
    const score = 1000 * matchesNextLine + 2 * columns.size + !line.startsWith("#");
    if (score > (best?.score ?? -1)) best = { index, separator, names, columns, score };
  }
  if (!best) throw new Error("no header row has a column named id");
  return best;
}

/** Yield the line number and the cells of each row below the header. Collect the other lines. */
function* generateRecords(lines, header, comments) {
  for (let index = header.index + 1; index < lines.length; index++) {
    const lineNumber = index + 1;
    let record = lines[index], cells;
    if (NON_DATA_LINE.test(record)) {
      if (record.startsWith("#")) comments.push(record);
      continue;
    }
    while (!(cells = splitRecord(record, header.separator))) {
      if (++index === lines.length) throw new Error(`line ${lineNumber} has an unclosed quote`);
      record += `\n${lines[index]}`;
    }
    if (cells.length === header.names.length) {
      if (cells.some(Boolean)) yield [lineNumber, cells.map(unescapeFormula)];
    } else if (record.startsWith("#")) comments.push(`# ${record.slice(1)}`);
    else throw new Error(`line ${lineNumber} has ${formatCount(cells.length, "cell")}, not ${header.names.length}`);
  }
}

/** Return the names that a saved file has for a header's columns. No two are equal. */
function getCanonicalNames({ names, columns }) {
  const canonical = new Map([...columns].map(([column, position]) => [position, column]));
  const usedNames = new Set(Object.keys(data.columnAliases));
  return names.map((name, position) => {
    if (canonical.has(position)) return canonical.get(position).replace("ellipticity", "axis_ratio");
    let unique = unescapeFormula(name) || `_${position}`;
    while (usedNames.has(unique)) unique += "_2";
    usedNames.add(unique);
    return unique;
  });
}

/** Return a cell as a saved file has it: with a decimal point, and in degrees or arcsec. */
function normalizeCell(column, text, unit, separator) {
  if (column === "verdict") {
    const verdict = text.toLowerCase().replace(/ed$/, "");
    if (verdict === "accept" || verdict === "reject") return verdict;
    throw new Error(`verdict must be "accept" or "reject", got "${text}"`);
  }
  if (!NUMERIC_COLUMNS.has(column)) return text;
  const cell = separator === "," ? text : text.replace(",", "."), value = parseNumber(cell);
  if (Number.isNaN(value)) return cell;
  if (column === "ellipticity") return String(Number((1 - value).toFixed(12)));
  const unitSize = ARCSEC_PER_UNIT.find(([pattern]) => pattern.test(unit))?.[1];
  const factor = unitSize && column in COLUMN_UNITS ? unitSize / COLUMN_UNITS[column] : 1;
  return factor === 1 ? cell : String(Number((value * factor).toPrecision(14)));
}

/** Return the unit of each column. Remove a row of units from the start of `records`. */
function extractUnits(header, records, preamble) {
  const units = header.names.map((name) => {
    const ecsvLine = preamble.find((line) => line.startsWith(`# - {name: ${name},`));
    return ecsvLine?.match(/unit: ([^,}]+)/)?.[1] ?? splitColumnName(name).unit;
  });
  const firstRow = records[0]?.[1], cells = [...header.columns.values()].map((position) => firstRow?.[position] ?? "?");
  if (!cells.every((cell) => UNIT_CELL.test(cell)) || !cells.some((cell) => /[^-]/.test(cell))) return units;
  return records.shift()[1].map((cell, position) => cell.replace(/^[-[(]+|[-\])]+$/g, "") || units[position]);
}

/** Add a cell to a row. An id that is repeated may add values, but may not contradict any. */
function mergeCell(row, column, cell) {
  const previous = row.get(column);
  if (!previous || previous === cell) row.set(column, cell);
  else if (!Object.hasOwn(data.columnAliases, column)) row.set(column, `${previous}; ${cell}`);
  else throw new Error(`${column} is both "${previous}" and "${cell}"`);
}

/** Parse delimited text to its `columns`, `comments`, and `rows`: a Map of non-blank cells by id. */
function parseTable(text) {
  if (text.slice(0, 100).includes("\0")) throw new Error('the encoding must be UTF-8; save the file as "CSV UTF-8"');
  const lines = text.replace(/^\uFEFF/, "").split(/\r\n?|\n/), header = findHeader(lines);
  const preamble = lines.slice(0, header.index).filter((line) => line.trim());
  const comments = /%ECSV/.test(lines[0]) ? [] : preamble.map((line) => line.replace(/^(?!# )#?/, "# "));
  const records = [...generateRecords(lines, header, comments)], units = extractUnits(header, records, preamble);
  const columns = getCanonicalNames(header), idPosition = header.columns.get("id"), rows = new Map();
  const sources = columns.map((name, position) => (header.columns.get("ellipticity") === position ? "ellipticity" : name));
  const hasFloatIds = records.every(([, cells]) => /^\d+\.0$/.test(cells[idPosition]));
  for (const [lineNumber, cells] of records) {
    const id = hasFloatIds ? cells[idPosition].slice(0, -2) : cells[idPosition], row = rows.get(id) ?? new Map();
    try {
      if (!id || id.includes("\uFFFD")) throw new Error("the id must be UTF-8 text, and not blank");
      for (const [position, cell] of cells.entries()) {
        if (!cell || position === idPosition) continue;
        mergeCell(row, columns[position], normalizeCell(sources[position], cell, units[position], header.separator));
      }
    } catch (error) {
      throw new Error(`line ${lineNumber}: ${error.message}`, { cause: error });
    }
    rows.set(id, row);
  }
  return { columns: [...new Set(columns)], comments, rows };
}

/** Return CSV text. `rows` are arrays of cells, the first of which is the id. */
function formatTable({ columns, comments, rows }) {
  const quoteCell = (cell) => `"${escapeFormula(cell).replaceAll('"', '""')}"`;
  const formatCell = (cell) => (/^\w*$/.test(cell) || !Number.isNaN(parseNumber(cell)) ? cell : quoteCell(cell));
  const lines = rows.map(([id, ...cells]) => [quoteCell(id), ...cells.map(formatCell)].join(","));
  return [...comments, columns.map(formatCell).join(","), ...lines, ""].join("\n");
}
