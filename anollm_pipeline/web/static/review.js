// Keys, and a count of what is ticked. Every page works without this file.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const items = all("[data-item]");
const ticks = all("input[name=finding]:not([data-folded]), input[name=row]");
const folded = all("[data-folded]");
const draft = document.querySelector("form[data-draft]");
const elsewhere = () => draft?.elements.more_rows.value.split(" ").filter(Boolean) ?? [];
const tickAll = document.querySelector("[data-tick-all]");
const everything = document.querySelector("input[name=everything]");
const scope = document.querySelector("[data-scope]");
const focusedRow = () => document.activeElement.closest(".findings tbody tr");
const tickOf = (row) => row?.querySelector("input[name=finding]");

function showScope() {
  if (!scope) return;
  const ticked = ticks.filter((tick) => tick.checked).length + elsewhere().length;
  const count = everything?.checked ? everything.dataset.count : String(ticked);
  scope.textContent = count === "0" ? scope.dataset.none : `${count} ${scope.dataset.noun}${count === "1" ? "" : "s"}`;
  const more = folded.filter((tick) => tick.checked).length;
  if (more) scope.textContent += `, and ${more} more finding${more === 1 ? "" : "s"}`;
  if (tickAll) {
    tickAll.checked = ticked === ticks.length;
    tickAll.indeterminate = ticked > 0 && ticked < ticks.length;
  }
}

// What is ticked and typed on a finding's page stays while its other rows are opened, until a verdict is sent.
const TYPED = ["note", "owner", "until"];
const tickedRows = () => [...ticks.filter((tick) => tick.checked).map((tick) => tick.value), ...elsewhere()];

function tickRows(rows) {
  const left = new Set(rows);
  ticks.forEach((tick) => (tick.checked = left.delete(tick.value)));
  draft.elements.more_rows.value = [...left].join(" ");
}

function saveDraft() {
  if (!draft || document.body.classList.contains("busy")) return;
  const { elements } = draft;
  const kept = {
    rows: tickedRows(),
    folded: folded.filter((tick) => tick.checked).map((tick) => tick.value),
    standing: elements.standing.checked,
    typed: TYPED.map((name) => elements[name].value),
  };
  sessionStorage.setItem(draft.dataset.draft, JSON.stringify(kept));
}

function restoreDraft() {
  const kept = draft && JSON.parse(sessionStorage.getItem(draft.dataset.draft));
  if (!kept) return;
  tickRows(kept.rows);
  folded.forEach((tick) => (tick.checked = kept.folded.includes(tick.value)));
  draft.elements.standing.checked = kept.standing;
  TYPED.forEach((name, place) => (draft.elements[name].value = kept.typed[place]));
}

restoreDraft();
if (document.querySelector(".refused")) saveDraft(); // the server has sent back what was typed
document.addEventListener("input", saveDraft);
all(".ticking").forEach((buttons) => (buttons.hidden = false));

let lastTicked = null;
document.addEventListener("click", ({ target, shiftKey }) => {
  if (target === tickAll || target === everything) {
    ticks.forEach((tick) => (tick.checked = target.checked));
  } else if (ticks.includes(target)) {
    const ends = [ticks.indexOf(target), ticks.indexOf(shiftKey ? (lastTicked ?? target) : target)];
    ticks.slice(Math.min(...ends), Math.max(...ends) + 1).forEach((tick) => (tick.checked = target.checked));
    lastTicked = target;
    saveDraft();
  } else if (target.closest("[data-tick-rows]")) {
    const rows = target.closest("[data-tick-rows]").dataset.tickRows;
    tickRows(rows === "page" ? [...tickedRows(), ...ticks.map((tick) => tick.value)] : rows.split(" ").filter(Boolean));
    saveDraft();
  }
  if (everything && ticks.some((tick) => !tick.checked)) everything.checked = false;
  showScope();
});

// A field that is left with the keyboard gives the focus back to the finding that had it.
let lastItem = null;
document.addEventListener("focusin", () => {
  lastItem = focusedRow()?.querySelector("[data-item]") ?? items.find((item) => item === document.activeElement) ?? lastItem;
});

function move(step) {
  const from = lastItem ? items.indexOf(lastItem) : -step;
  items[Math.max(0, Math.min(from + step, items.length - 1))].focus();
}

function press(key) {
  if (items.length && (key === "j" || key === "k")) return move(key === "j" ? 1 : -1) ?? true;
  if (key === "x") return tickOf(focusedRow())?.click() ?? true;
  if (key === "f" && folded.length) {
    const wanted = folded.some((tick) => !tick.checked);
    return folded.filter((tick) => tick.checked !== wanted).forEach((tick) => tick.click()) ?? true;
  }
  const target = all("[data-key]").find((each) => each.dataset.key === key);
  if (!target) return false;
  if (target.closest(".on-tick") && !ticks.some((tick) => tick.checked)) {
    if (!focusedRow()) return false;
    tickOf(focusedRow()).click();
  }
  if (target.matches("input:not([type=checkbox])")) target.focus();
  else target.click();
  return true;
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key !== "?" && document.querySelector("#keys:popover-open")) return;
  if (target.matches("input:not([type=checkbox], [type=file]), select")) {
    if (key === "Escape" || (key === "Enter" && target.closest(".decide"))) {
      event.preventDefault();
      lastItem ? lastItem.focus() : target.blur();
    }
  } else if (!event.repeat || (items.length && "jk".includes(key))) {
    if (press(key)) event.preventDefault(); // a key that is held down gives one verdict, and not a series
  }
});

// A second press while the first is on its way would only be refused as stale.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.classList.contains("busy")) return event.preventDefault();
  document.body.classList.add("busy");
  if (event.target === draft) sessionStorage.removeItem(draft.dataset.draft);
  const first = ticks.findIndex((tick) => tick.checked);
  if (items.length && first >= 0) sessionStorage.setItem("place", first);
});
addEventListener("pageshow", () => {
  document.body.classList.remove("busy");
  showScope();
});

// A list that is worked with the arrow keys waits for Enter or the button.
let byPointer = false;
document.addEventListener("pointerdown", () => (byPointer = true));
document.addEventListener("keydown", () => (byPointer = false));
for (const form of all("[data-submit-on-change]")) {
  form.addEventListener("change", ({ target }) => {
    if (target.type === "file" || (byPointer && target.matches("select"))) form.requestSubmit();
  });
}

// After a verdict in the list, go on from the same place.
const place = sessionStorage.getItem("place");
sessionStorage.removeItem("place");
if (place !== null && !document.querySelector(".refused")) items[Math.min(Number(place), items.length - 1)]?.focus();
