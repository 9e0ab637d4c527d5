// Building elements. Names come from users, so nothing here ever parses text as HTML.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const card = (title, ...children) =>
  html("section", { class: "card" }, html("h3", {}, title), ...children);

export const faint = (...children) => html("span", { class: "faint" }, ...children);

export function table(headers, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row("th", headers), rows.map((cells) => row("td", cells)));
}

// What is too wide for a phone scrolls sideways. The id keeps its place through a redraw.
export const scrolling = (id, child) => html("div", { id, class: "scrolling" }, child);

export const searchBox = (label, value, onChange) => html("input", {
  type: "search", id: label.replaceAll(" ", "-"), placeholder: label, "aria-label": label, value, oninput: ({ target }) => onChange(target.value),
});

export const redraw = () => dispatchEvent(new Event("redraw"));

export const lateBadge = ({ late }) => late && html("span", { class: "badge", title: "Its images came after newer ones" }, "late");

export const percent = (ratio) => (ratio == null ? "–" : `${(100 * ratio).toFixed(1)}%`);

export const interval = ({ lower, upper }) => `${percent(lower)} to ${percent(upper)}`;

// A window that is out of range or frozen has an estimate that may look healthy, and means nothing.
export const estimateOf = (result) => (result.unknown ? "Unknown" : percent(result.estimated_accuracy));

export const rangeOf = (result) => result.unknown ?? interval(result);

export const toneOf = ({ severity }) => (severity === "warning" ? "warning" : "bad");

export const moment = (seconds) =>
  new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function duration(seconds) {
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const [name, size] = units.find(([, size]) => seconds >= 2 * size) ?? units.at(-1);
  return `${Math.max(0, Math.round(seconds / size))} ${name}`;
}

export const ago = (seconds) => `${duration(seconds)} ago`;

export async function api(path, query = {}) {
  // A token typed into the address bar must not be repeated in the URL: fetch refuses that.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  url.search = new URLSearchParams(query);
  const reply = await fetch(url, { signal: AbortSignal.timeout(30000) });
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error);
  return body;
}
