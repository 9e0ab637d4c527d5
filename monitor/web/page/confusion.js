// A window's confusion matrix, or its largest confusions. Each cell is a link to its images.

import { card, html, scrolling, table } from "./dom.js";
import { cellAddress, nameOf } from "./images.js";

const LARGEST = 20;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const countOf = (count) => (count >= 9.95 || count < 0.05 ? Math.round(count).toLocaleString() : count.toFixed(1));

// The matrix is one stop for the Tab key, and the arrow keys move within it.
function steer(grid) {
  const links = grid.flat();
  const makeStop = (stop) => links.forEach((link) => (link.tabIndex = link === stop ? 0 : -1));
  makeStop(links.find((link) => link.ariaCurrent === "true") ?? links[0]);
  grid.forEach((row, down) => row.forEach((link, across) => {
    link.onfocus = () => makeStop(link);
    link.onkeydown = (event) => {
      const step = ARROWS[event.key];
      if (!step || event.altKey || event.metaKey) return;
      event.preventDefault();
      grid[down + step[0]]?.[across + step[1]]?.focus();
    };
  }));
}

function matrix(names, rows, linkTo) {
  const truths = [...names, ...(rows.has("") ? [""] : [])];
  const grid = truths.map((truth) => {
    const row = rows.get(truth), total = [...row.values()].reduce((sum, count) => sum + count);
    return names.map((predicted) => {
      const count = row.get(predicted), link = linkTo(truth, predicted, count);
      link.className = count < 0.05 ? "faint" : truth === predicted ? "right" : "wrong";
      // Shaded by the share of its row, so that a rare class's misses show beside a common class.
      link.style.setProperty("--share", Math.sqrt(count / Math.max(total, 1)));
      return link;
    });
  });
  steer(grid);
  const heading = (scope, name) => html("th", { scope, title: nameOf(name) }, html("bdi", {}, nameOf(name)));
  return html("table", { class: "matrix" },
    html("tr", {}, html("th", {}, "True ↓", html("br"), "Predicted →"), names.map((name) => heading("col", name))),
    grid.map((links, at) => html("tr", {}, heading("row", truths[at]), links.map((link) => html("td", {}, link)))));
}

function largest(rows, linkTo) {
  const cells = [...rows].flatMap(([truth, row]) => [...row].map(([predicted, count]) => ({ truth, predicted, count })));
  const wrong = cells.filter(({ truth, predicted }) => truth !== predicted).sort((a, b) => b.count - a.count).slice(0, LARGEST);
  if (!wrong.length) return html("p", {}, "None of the cells that this window keeps is a confusion.");
  return table(["True class", "Predicted as", "Expected images"], wrong.map(({ truth, predicted, count }) => [
    html("bdi", {}, nameOf(truth)), html("bdi", {}, predicted), linkTo(truth, predicted, count),
  ]));
}

// `open` is the cell whose images are shown, if any is.
export function confusionCard(window, open) {
  const rows = new Map(Object.entries(window.confusion).map(([truth, row]) => [truth, new Map(Object.entries(row))]));
  if (!rows.size || window.unknown) return null;
  const names = window.class_names, whole = names.every((name) => rows.get(name)?.size === names.length);
  const linkTo = (truth, predicted, count) => html("a", {
    id: `cell-${names.indexOf(truth)}-${names.indexOf(predicted)}`,
    href: cellAddress(window.id, { true: truth, predicted }),
    "aria-label": `True ${nameOf(truth)}, predicted ${predicted}: about ${countOf(count)}`,
    "aria-current": open?.true === truth && open.predicted === predicted,
  }, countOf(count));
  return card(
    whole ? "Confusion matrix" : "The largest confusions",
    html("p", { class: "faint" },
      "These are expected counts for this window alone, not labelled images: two images that each have an even chance of being in a cell count as one. ",
      whole ? "Open a cell to see its images. Arrow keys move between cells." : "Open a count to see its images."),
    scrolling("confusion", whole ? matrix(names, rows, linkTo) : largest(rows, linkTo)));
}
