// Chooses the view from the address, and keeps it fresh.

import { api } from "./dom.js";
import { overview, streamPage } from "./streams.js";
import { windowPage } from "./window.js";

const REFRESH_MS = 10000;
const [main, trouble, updated] = ["main", "#trouble", "#updated"].map((name) => document.querySelector(name));
let newest = 0, timer, shownAddress;

function warn(text) {
  trouble.textContent = text;
  trouble.hidden = !text;
}

// The new elements take over the focus, the caret and the sideways scroll of the old ones with their ids.
function show(parts) {
  const { id: focusedId, selectionStart, selectionEnd } = document.activeElement;
  const scrolled = [...main.querySelectorAll(".scrolling")].map(({ id, scrollLeft }) => [id, scrollLeft]);
  main.replaceChildren(...parts.filter(Boolean));
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo({ left });
  const focused = document.getElementById(focusedId);
  focused?.focus({ preventScroll: true });
  focused?.setSelectionRange?.(selectionStart, selectionEnd);
  if (shownAddress !== location.hash) document.getElementById("opened")?.scrollIntoView();
  shownAddress = location.hash;
}

async function draw({ byTimer = false } = {}) {
  const turn = ++newest, started = performance.now();
  clearTimeout(timer);
  try {
    const [, kind, id, search] = /^#\/(windows|histories)\/(\d+)(\?.*)?$/.exec(location.hash) ?? [];
    const query = Object.fromEntries(new URLSearchParams(search));
    const state = await api("histories");
    const parts = await ({ windows: windowPage, histories: streamPage }[kind] ?? overview)(state, Number(id), query);
    if (turn !== newest) return;
    warn(state.problems.length ? `The daemon is not ready:\n${state.problems.join("\n")}` : "");
    document.body.classList.remove("outdated");
    const firing = state.histories.filter((each) => each.firing.length).length;
    document.title = firing ? `(${firing} firing) monitor` : "monitor";
    // Someone who is dragging, or selecting a file name to copy, is not interrupted.
    if (!byTimer || !(main.querySelector("svg:active") || getSelection().toString())) {
      show(parts);
      updated.textContent = `Updated ${new Date().toLocaleTimeString([], { timeZoneName: "short" })}`;
    }
  } catch (error) {
    if (turn !== newest) return;
    // What is left on the page must not pass for the present.
    document.body.classList.add("outdated");
    warn(`This page is out of date: ${error instanceof TypeError ? "the daemon does not answer" : error.message}.`);
  }
  // A long history takes a while to sum up, and a page left open must not slow the scoring.
  timer = setTimeout(refresh, Math.max(REFRESH_MS, 20 * (performance.now() - started)));
}

function refresh() {
  if (!document.hidden) draw({ byTimer: true });
}

for (const name of ["hashchange", "redraw", "resize"]) addEventListener(name, () => draw());
document.addEventListener("visibilitychange", refresh);
draw();
