// Navigation, verdicts, files and the keyboard. A "position" is a rank in `visibleIndices`.
const PAGE_SIZE = 60, VIEW_KEY = `zb3d-view:${data.key}:${location.pathname}`;
const CONTROL_IDS = { search: "search", status: "status-filter", flag: "flag-filter", sort: "sort", reverse: "reverse" };
const LAYERS = ["masks", "traces"];
const editor = new Editor(refreshReview);
let visibleIndices = [], selectedPosition = 0, isDetailView = false;
let renderedPage = -1, renderedDetail = -1, searchError = "";

const getValueProperty = (control) => (control.type === "checkbox" ? "checked" : "value");
const readControls = () =>
  Object.fromEntries(Object.entries(CONTROL_IDS).map(([name, id]) => [name, getElement(id)[getValueProperty(getElement(id))]]));

/** Update whatever shows a verdict or a correction. */
function refreshReview() {
  const start = renderedPage * PAGE_SIZE;
  const cards = isDetailView
    ? [[getElement("detail"), selectedPosition]]
    : [...getElement("cards").children].map((card, offset) => [card, start + offset]);
  for (const [card, position] of cards) {
    const index = visibleIndices[position];
    for (const verdict of ["accept", "reject"]) card.classList.toggle(verdict, getVerdict(index) === verdict);
    card.classList.toggle("corrected", hasCorrections(index));
    card.classList.toggle("selected", position === selectedPosition && !isDetailView);
  }
  const [accepted, rejected, undecided] = Object.values(store.verdictCounts).map((count) => count.toLocaleString("en"));
  const unsavedCount = store.unsavedIds.size;
  getElement("verdict-counts").textContent = `${accepted} accepted, ${rejected} rejected, ${undecided} undecided`;
  getElement("unsaved").textContent = unsavedCount ? `(${unsavedCount.toLocaleString("en")} unsaved)` : "";
  if (isDetailView) editor.refreshForm();
}

function renderPage(page) {
  const start = page * PAGE_SIZE, sortColumn = getElement("sort").value;
  const cards = visibleIndices.slice(start, start + PAGE_SIZE).map((index, offset) =>
    renderCard(index, sortColumn, {
      onVerdict: (verdict) => toggleVerdict(start + offset, verdict),
      onOpen: () => selectCard(start + offset, true),
    }));
  getElement("cards").replaceChildren(...cards);
  renderedPage = page;
}

function renderDetail(index) {
  const closeButton = createElement("button", { onclick: () => selectCard(selectedPosition, false) }, "close");
  const header = renderCardHeader(index, (verdict) => toggleVerdict(selectedPosition, verdict), closeButton);
  getElement("detail-header").replaceChildren(header);
  getElement("detail-results").replaceChildren(renderResults(index));
  editor.showGalaxy(index);
  renderedDetail = index;
}

function selectCard(position, isDetailed = isDetailView) {
  const count = visibleIndices.length;
  selectedPosition = Math.max(0, Math.min(position, count - 1));
  isDetailView = isDetailed && count > 0;
  const page = Math.floor(selectedPosition / PAGE_SIZE), index = visibleIndices[selectedPosition];
  const isNewDetail = isDetailView && index !== renderedDetail;
  if (isNewDetail) renderDetail(index);
  if (!isDetailView) renderedDetail = -1;
  if (!isDetailView && page !== renderedPage) renderPage(page);
  document.body.classList.toggle("detail-view", isDetailView);
  getElement("detail").hidden = !isDetailView;
  getElement("cards").hidden = isDetailView;
  const range = isDetailView ? selectedPosition + 1 : `${page * PAGE_SIZE + 1}–${Math.min((page + 1) * PAGE_SIZE, count)}`;
  getElement("position").textContent = count ? `${range} of ${count.toLocaleString("en")}` : "No galaxy matches";
  refreshReview();
  if (isNewDetail) window.scrollTo(0, 0);
  if (!isDetailView) scrollToSelectedCard();
}

function scrollToSelectedCard() {
  const header = document.querySelector("header"), isSticky = getComputedStyle(header).position === "sticky";
  document.documentElement.style.scrollPaddingTop = `${(isSticky ? header.offsetHeight : 0) + 8}px`;
  if (selectedPosition % PAGE_SIZE === 0) window.scrollTo(0, 0);
  else document.querySelector("#cards .selected")?.scrollIntoView({ block: "nearest" });
}

function changePage(step) {
  const position = isDetailView ? selectedPosition + step : (Math.floor(selectedPosition / PAGE_SIZE) + step) * PAGE_SIZE;
  if (position < visibleIndices.length) selectCard(position);
}

/** Remove the notice of the previous action, but keep that of a problem that persists. */
function resetNotice() {
  showNotice(searchError || store.fileError || (store.storage.isAvailable ? "" : STORAGE_WARNING));
}

/** Apply the controls. An invalid search is ignored, and its error is shown. */
function applyFilters() {
  const controls = readControls();
  try {
    visibleIndices = selectIndices(controls);
    searchError = "";
  } catch (error) {
    visibleIndices = selectIndices({ ...controls, search: "" });
    searchError = error.message;
  }
  resetNotice();
  getElement("search").ariaInvalid = String(Boolean(searchError));
  renderedPage = -1;
}

function setVerdict(position, verdict, nextPosition) {
  if (!visibleIndices.length) return;
  store.applyChanges([[ids[visibleIndices[position]], "verdict", verdict]]);
  selectCard(nextPosition);
}

function toggleVerdict(position, verdict) {
  setVerdict(position, getVerdict(visibleIndices[position]) === verdict ? "" : verdict, position);
}

/** Undo or redo the last change, and select the galaxy that it concerns. */
function stepHistory(isRedo) {
  const changes = store.stepHistory(isRedo);
  if (!changes) return showNotice(`There is nothing to ${isRedo ? "redo" : "undo"}. Delete clears the selected galaxy's verdict.`);
  const [[id]] = changes, position = visibleIndices.indexOf(indexById.get(id));
  const subject = id === METADATA_ID ? "the loaded file" : `${changes.map(([, column]) => column).join(", ")} of ${id}`;
  showNotice(`${isRedo ? "Redone" : "Undone"}: ${subject}`);
  selectCard(position < 0 ? selectedPosition : position);
}

function saveFile() {
  if (store.fileError) return showNotice(store.fileError);
  const href = URL.createObjectURL(new Blob([formatTable(store.buildTable())], { type: "text/csv" }));
  createElement("a", { href, download: "_verdicts.csv" }).click();
  showNotice("Move _verdicts.csv to the results directory. If the one there came from another page, load it here and save again.");
  store.markSaved();
  refreshReview();
}

async function loadFile({ target: input }) {
  const [file] = input.files;
  try {
    const table = parseTable(await file.text()), rows = [...table.rows];
    const verdictCount = rows.filter(([, row]) => row.has("verdict")).length;
    const correctedCount = rows.filter(([, row]) => CORRECTION_COLUMNS.some((column) => row.has(column))).length;
    const otherCount = rows.filter(([id]) => !indexById.has(id)).length;
    showNotice(`Loaded ${formatCount(verdictCount, "verdict")} and ${formatCount(correctedCount, "corrected row")}` +
      (otherCount ? `; ${formatCount(otherCount, "row")} outside of this report will be saved too.` : "."));
    store.mergeTable(table);
  } catch (error) {
    showNotice(`${file.name} was not loaded: ${error.message}`);
  }
  input.value = "";
  refreshReview();
}

function applyLayers() {
  for (const layer of LAYERS) document.body.classList.toggle(`${layer}-hidden`, !getElement(`show-${layer}`).checked);
}

function storeView() {
  const layers = LAYERS.map((layer) => getElement(`show-${layer}`).checked), id = ids[visibleIndices[selectedPosition]];
  const view = { controls: readControls(), layers, id, selectedPosition, isDetailView, scrollY, batch: data.batchDigest };
  try {
    sessionStorage.setItem(VIEW_KEY, JSON.stringify(view));
  } catch {
    // Without storage, a reload starts at the first galaxy.
  }
}

function readStoredView() {
  try {
    const view = JSON.parse(sessionStorage.getItem(VIEW_KEY));
    return view.batch === data.batchDigest ? view : {};
  } catch {
    return {};
  }
}

function restoreView() {
  const view = readStoredView();
  for (const [name, value] of Object.entries(view.controls ?? {})) {
    const control = getElement(CONTROL_IDS[name]);
    control[getValueProperty(control)] = value;
    if (control.selectedIndex === -1) control.selectedIndex = 0;
  }
  view.layers?.forEach((isShown, position) => (getElement(`show-${LAYERS[position]}`).checked = isShown));
  applyLayers();
  applyFilters();
  const position = visibleIndices.indexOf(indexById.get(view.id));
  selectCard(position < 0 ? (view.selectedPosition ?? 0) : position, view.isDetailView ?? false);
  if (position === view.selectedPosition) window.scrollTo(0, view.scrollY);
}

/** Return the action of a key that is pressed outside of any field, or a false value. */
function findKeyAction(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return key === "z" && (() => stepHistory(event.shiftKey));
  const countColumns = () => getComputedStyle(getElement("cards")).gridTemplateColumns.split(" ").length;
  const bindTool = (tool) => isDetailView && (() => editor.toggleTool(tool));
  // A key that is held down must not judge the galaxies that follow.
  const bindVerdict = (verdict, step) => () => event.repeat || setVerdict(selectedPosition, verdict, selectedPosition + step);
  return {
    a: bindVerdict("accept", 1),
    r: bindVerdict("reject", 1),
    delete: bindVerdict("", 0),
    backspace: bindVerdict("", 0),
    u: () => stepHistory(event.shiftKey),
    m: () => getElement("show-masks").click(),
    o: () => getElement("show-traces").click(),
    n: () => changePage(1),
    p: () => changePage(-1),
    c: bindTool("center"),
    e: bindTool("ellipse"),
    x: bindTool("exclude"),
    k: bindTool("restore"),
    w: isDetailView && (() => editor.toggleField()),
    arrowright: () => selectCard(selectedPosition + 1),
    arrowleft: () => selectCard(selectedPosition - 1),
    arrowdown: !isDetailView && (() => selectCard(selectedPosition + countColumns())),
    arrowup: !isDetailView && (() => selectCard(selectedPosition - countColumns())),
    enter: !event.target.matches("button") && (() => selectCard(selectedPosition, !isDetailView)),
    escape: () => (isDetailView && editor.tool ? editor.toggleTool("") : selectCard(selectedPosition, false)),
  }[key];
}

document.addEventListener("keydown", (event) => {
  if (event.altKey) return;
  if (event.target.matches("select, input:not([type=checkbox])")) {
    if (["Enter", "Escape"].includes(event.key)) event.target.blur();
    return;
  }
  const action = findKeyAction(event);
  if (action) {
    event.preventDefault();
    resetNotice();
    action();
  }
});

// A control that is operated with the pointer does not keep the focus, which would capture keys.
let isPointerInput = false;
document.addEventListener("pointerdown", () => (isPointerInput = true), true);
document.addEventListener("pointerdown", resetNotice);
document.addEventListener("keydown", () => (isPointerInput = false), true);
document.addEventListener("change", ({ target }) => isPointerInput && target.matches("select") && target.blur());
document.addEventListener("click", ({ target }) => isPointerInput && target.closest("button")?.blur());

for (const control of Object.values(CONTROL_IDS).map(getElement)) {
  control.addEventListener(control.id === "search" ? "input" : "change", () => {
    applyFilters();
    selectCard(0);
  });
}
for (const layer of LAYERS) getElement(`show-${layer}`).onchange = applyLayers;
getElement("previous").onclick = () => changePage(-1);
getElement("next").onclick = () => changePage(1);
getElement("undo").onclick = () => stepHistory(false);
getElement("save").onclick = saveFile;
getElement("load").onclick = () => getElement("verdict-file").click();
getElement("verdict-file").onchange = loadFile;

let pendingRefresh = 0;
window.addEventListener("storage", ({ key, storageArea }) => {
  if (storageArea !== localStorage) return;
  store.restoreEdits(store.storage.readShard(key));
  cancelAnimationFrame(pendingRefresh); // Another tab may change every shard at once.
  pendingRefresh = requestAnimationFrame(refreshReview);
});
window.addEventListener("pagehide", storeView);
window.addEventListener("beforeunload", (event) => !store.storage.isAvailable && store.unsavedIds.size && event.preventDefault());

history.scrollRestoration = "manual";
document.title = getElement("title").textContent = data.title;
populateMenus();
restoreView();
