// The table of verdicts and corrections: the file that the report embeds, and the browser's edits.
// No galaxy has this id. Its cells keep the columns, and in "id" the comments, of loaded files.
const METADATA_ID = "";

class ReviewStore {
  #file = { columns: ["id", "verdict"], comments: [], rows: new Map() };
  #edits = new Map();
  /** The digests of this batch, and of its earlier states that had any of these galaxies' files. */
  #batchDigests = new Set([data.batchDigest]);
  #undoStack = [];
  #redoStack = [];
  /** Why the embedded file could not be parsed, or "". Saving would then lose its contents. */
  fileError = "";
  storage = new EditStorage();
  /** The number of this report's galaxies that have each verdict. */
  verdictCounts = { accept: 0, reject: 0, "": 0 };
  /** The galaxies with a cell that differs from the last saved or embedded file. */
  unsavedIds = new Set();

  constructor() {
    try {
      if (data.fileText) this.#file = parseTable(data.fileText);
    } catch (error) {
      this.fileError = `This page cannot read _verdicts.csv: ${error.message}. Correct it, and rebuild the report.`;
    }
    for (const [id, cells] of data.defaultCells) {
      const row = this.#file.rows.get(id) ?? new Map();
      if (CORRECTION_COLUMNS.some((column) => row.has(column))) continue;
      this.#file.rows.set(id, new Map([...Object.entries(cells), ...row]));
    }
    for (const id of ids) this.verdictCounts[this.#getFileCell(id, "verdict")]++;
    this.restoreEdits(this.storage.readAllShards());
  }

  #getFileCell(id, column) {
    return this.#file.rows.get(id)?.get(column) ?? "";
  }

  /** A newer file replaces every saved edit, and an unsaved one if it changes the same cell. */
  #isSuperseded(edit) {
    if (edit.supersededAt !== null && edit.supersededAt <= data.buildTime) return true;
    if (edit.buildTime >= data.buildTime || edit.revision === data.revision) return false;
    return edit.isSaved || !edit.ancestors.includes(this.#getFileCell(edit.id, edit.column));
  }

  /** Apply those of the stored edits that belong to this batch and are current. */
  restoreEdits(edits) {
    // Undefined if the galaxy is outside of this report, or was outside of the edit's report.
    const hasSameFiles = edits.map(({ id, digest }) =>
      digest !== null && indexById.has(id) ? digest === getText("digest", indexById.get(id)) : undefined);
    edits.forEach((edit, position) => hasSameFiles[position] && this.#batchDigests.add(edit.batchDigest));
    const superseded = [];
    edits.forEach((edit, position) => {
      if (!(hasSameFiles[position] ?? this.#batchDigests.has(edit.batchDigest))) return;
      if (!this.#isSuperseded(edit)) this.#cacheEdit(edit);
      else if (edit.supersededAt === null) superseded.push({ ...edit, supersededAt: data.buildTime });
    });
    this.storage.writeEdits(superseded);
  }

  #cacheEdit(edit) {
    const { id, column } = edit, edits = this.#edits.get(id) ?? new Map();
    if (column === "verdict" && indexById.has(id)) {
      this.verdictCounts[this.getCell(id, column)]--;
      this.verdictCounts[edit.value]++;
    }
    this.#edits.set(id, edits.set(column, edit));
    const isUnsaved = ({ isSaved, value, ancestors }) => !isSaved && (ancestors.length > 1 || value !== ancestors[0]);
    if (id !== METADATA_ID && (isUnsaved(edit) || [...edits.values()].some(isUnsaved))) this.unsavedIds.add(id);
    else this.unsavedIds.delete(id);
  }

  #buildEdit(id, column, value, isSaved) {
    const previous = this.#edits.get(id)?.get(column), { buildTime, revision, batchDigest } = data;
    const ancestors = new Set([this.#getFileCell(id, column), ...(previous?.ancestors ?? []), ...(isSaved ? [value] : [])]);
    const digest = indexById.has(id) ? getText("digest", indexById.get(id)) : (previous?.digest ?? null);
    return { id, column, value, isSaved, ancestors: [...ancestors], buildTime, revision, batchDigest, digest, supersededAt: null };
  }

  /** Store [id, column, value] triples. */
  #storeCells(changes, isSaved) {
    const edits = changes.map((change) => this.#buildEdit(...change, isSaved));
    for (const edit of edits) this.#cacheEdit(edit);
    this.storage.writeEdits(edits);
  }

  getCell(id, column) {
    return this.#edits.get(id)?.get(column)?.value ?? this.#getFileCell(id, column);
  }

  /** Store [id, column, value] triples, and return those that restore the previous values. */
  #replaceCells(changes) {
    const previous = changes.map(([id, column]) => [id, column, this.getCell(id, column)]);
    this.#storeCells(changes, false);
    return previous;
  }

  /** Store [id, column, value] triples as one step of the undo history. */
  applyChanges(changes) {
    this.#undoStack.push(this.#replaceCells(changes));
    this.#redoStack = [];
  }

  /** Undo or redo one step. Return its changes, or undefined if there is no such step. */
  stepHistory(isRedo) {
    const [source, target] = isRedo ? [this.#redoStack, this.#undoStack] : [this.#undoStack, this.#redoStack];
    const changes = source.pop();
    if (changes) target.push(this.#replaceCells(changes));
    return changes;
  }

  /** Merge a result of `parseTable`. Its blank cells erase nothing. */
  mergeTable({ columns, comments, rows }) {
    const changes = columns.filter((column) => column !== "id").map((column) => [METADATA_ID, column, "loaded"]);
    changes.push([METADATA_ID, "id", [...new Set([...this.#listComments(), ...comments])].join("\n")]);
    for (const [id, row] of rows) {
      if (!indexById.has(id) && !this.#file.rows.has(id)) changes.push([id, "id", id]);
      const center = row.has("ra") ? ["x", "y"] : row.has("x") ? ["ra", "dec"] : [];
      for (const [column, value] of [...center.map((name) => [name, ""]), ...row]) {
        if (value !== this.getCell(id, column)) changes.push([id, column, value]);
      }
    }
    this.applyChanges(changes);
  }

  #listComments() {
    return [...new Set([...this.#file.comments, ...this.getCell(METADATA_ID, "id").split("\n")])].filter(Boolean);
  }

  /** Return the argument of `formatTable`, with every row and column from every source. */
  buildTable() {
    const usedColumns = new Set([...this.#file.rows.values(), ...this.#edits.values()].flatMap((row) => [...row.keys()]));
    const corrections = CORRECTION_COLUMNS.filter((column) => usedColumns.has(column));
    const columns = [...new Set(["id", "verdict", ...this.#file.columns, ...corrections, ...usedColumns])];
    const rowIds = new Set([...this.#file.rows.keys(), ...ids, ...this.#edits.keys()]);
    rowIds.delete(METADATA_ID);
    const rows = [...rowIds].map((id) => [id, ...columns.slice(1).map((column) => this.getCell(id, column))]);
    return { columns, comments: this.#listComments(), rows };
  }

  markSaved() {
    const edits = [...this.#edits.values()].flatMap((cells) => [...cells.values()]);
    const changed = edits.filter((edit) => !edit.isSaved || edit.revision !== data.revision);
    this.#storeCells(changed.map(({ id, column, value }) => [id, column, value]), true);
  }
}

const store = new ReviewStore();
const getVerdict = (index) => store.getCell(ids[index], "verdict");
const hasCorrections = (index) => CORRECTION_COLUMNS.some((column) => store.getCell(ids[index], column));
