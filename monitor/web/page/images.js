// Single images: those that are most likely wrong, and those behind a cell of the confusion matrix.

import { api, card, faint, html } from "./dom.js";

const PAGE_SIZE = 24;

export const nameOf = (name) => name || "none of the classes";

export const cellAddress = (id, cell) => `#/windows/${id}?${new URLSearchParams(cell)}`;

function chanceOf(ratio) {
  if (ratio < 0.01) return "under 1%";
  return ratio > 0.99 ? "over 99%" : `${Math.round(100 * ratio)}%`;
}

function figure({ key, predicted, chance, other_class, other_probability, label, thumbnail }) {
  const named = (name) => html("b", {}, html("bdi", {}, nameOf(name)));
  const hasOther = other_class !== null;
  return html("figure", {},
    thumbnail && html("img", { src: thumbnail, alt: `Predicted ${predicted}` }),
    html("figcaption", {},
      "Predicted ", named(predicted),
      hasOther && [other_probability > chance ? ", likely " : ", possibly ", named(other_class), ` (${chanceOf(other_probability)})`],
      html("div", {}, `${chanceOf(chance)} likely right`),
      label !== null && html("div", {}, "Labelled ", named(label)),
      html("div", { class: "faint", title: key }, key.length > 48 ? `…${key.slice(-47)}` : key)));
}

const gallery = (images) => html("div", { class: "thumbnails" }, images.map(figure));

export function likelyWrongCard({ likely_wrong }) {
  return card("Most likely wrong, as the model saw them", likely_wrong.length ? gallery(likely_wrong) : faint("No thumbnails are kept for this window."));
}

function cellNote(cell, { total, pruned }) {
  if (pruned) return `This window's list of images has been pruned. ${total ? "Only those with a picture are left." : "None of this cell's is left."}`;
  const listed = cell.true === cell.predicted ? "with this prediction" : "with this prediction that are most likely of this true class if the prediction is wrong";
  if (!total) return `There are no images ${listed}. Any count in the cell is a sum of small chances.`;
  return `Listed are all the images ${listed}, the likeliest first. The cell's count adds up chances, so not all of them belong in it. ` +
    "Pictures are kept only for a few that are likely wrong.";
}

export async function cellCard(id, { offset: start = 0, ...cell }) {
  const offset = Number(start), page = await api(`windows/${id}/images`, { ...cell, offset: start, limit: PAGE_SIZE });
  const end = offset + page.images.length;
  const turn = (text, to) => html("a", { id: `turn-${text}`, href: cellAddress(id, { ...cell, offset: to }) }, text);
  const element = card(
    html("span", {}, "True ", html("bdi", {}, nameOf(cell.true)), ", predicted ", html("bdi", {}, cell.predicted)),
    html("p", { class: "faint" }, cellNote(cell, page)),
    gallery(page.images),
    html("p", { class: "row" },
      end > offset && faint(`${offset + 1} to ${end} of ${page.total}`),
      offset > 0 && turn("Previous", Math.max(0, offset - PAGE_SIZE)),
      end < page.total && turn("Next", end)));
  element.id = "opened";
  return element;
}
