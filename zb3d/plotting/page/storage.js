// The browser's edits in local storage. An edit is one cell, and has these fields:
//
// - `id`, `column` and `value`; and `isSaved`: whether a downloaded file contains it.
// - `ancestors`: the cell's values in the embedded and in downloaded files, before the edit.
// - `buildTime` and `revision`: of the page, and of its file, on which the edit was made.
// - `batchDigest` and `digest`: of the input files of the batch, and of the galaxy (or null).
// - `supersededAt`: the build time of the first page whose file replaced it, or null.
const STORAGE_PREFIX = `zb3d:${data.key}:`;
const STORAGE_WARNING = "Local storage is unavailable or full: save your verdicts before closing the page.";
// Edits are hashed by id into this many keys. One key would make each key press slow in a large
// report, and a key for each edit would make the page slow to open.
const SHARD_COUNT = 256;

const packEdit = (edit) => [edit.id, edit.column, edit.value, +edit.isSaved, edit.ancestors,
  edit.buildTime, edit.revision, edit.batchDigest, edit.digest, edit.supersededAt];
const unpackEdit = (fields) => ({ id: fields[0], column: fields[1], value: fields[2], isSaved: fields[3], ancestors: fields[4],
  buildTime: fields[5], revision: fields[6], batchDigest: fields[7], digest: fields[8], supersededAt: fields[9] });

function getShardKey(id) {
  let hash = 0;
  for (const character of id) hash = (31 * hash + character.codePointAt(0)) % SHARD_COUNT;
  return STORAGE_PREFIX + hash;
}

class EditStorage {
  /** False after any access has failed. */
  isAvailable = true;

  #catchFailure(action) {
    try {
      return action();
    } catch {
      this.isAvailable = false;
      showNotice(STORAGE_WARNING);
    }
  }

  readShard(key) {
    if (!key?.startsWith(STORAGE_PREFIX)) return [];
    return this.#catchFailure(() => JSON.parse(localStorage.getItem(key) ?? "[]").map(unpackEdit)) ?? [];
  }

  readAllShards() {
    return Array.from({ length: SHARD_COUNT }, (_, shard) => this.readShard(STORAGE_PREFIX + shard)).flat();
  }

  /** Add or replace edits. Each shard is read again, because another tab may have changed it. */
  writeEdits(edits) {
    for (const [key, changed] of Map.groupBy(edits, ({ id }) => getShardKey(id))) {
      const shard = new Map([...this.readShard(key), ...changed].map((edit) => [`${edit.id}\0${edit.column}`, edit]));
      this.#catchFailure(() => localStorage.setItem(key, JSON.stringify([...shard.values()].map(packEdit))));
    }
  }
}
