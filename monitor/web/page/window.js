// One window: its classes and their confusions, the images that are most likely wrong, and what changed.

import { classesCard, mixLine } from "./classes.js";
import { confusionCard } from "./confusion.js";
import { api, card, estimateOf, faint, html, lateBadge, moment, percent, rangeOf, table } from "./dom.js";
import { cellCard, likelyWrongCard } from "./images.js";

function changesCard({ explanation, out_of_range, images, distinct_images, errors, unreadable }) {
  const healthy = explanation.healthy_windows;
  const notes = [...explanation.changes];
  if (out_of_range) notes.push("unlike anything that calibration saw, so accuracy is unknown");
  if (distinct_images < images / 2) notes.push(`only ${distinct_images} of ${images} are distinct`);
  return card(
    "What changed in the images",
    notes.length ? html("ul", {}, notes.map((note) => html("li", {}, note))) : html("p", {}, "Nothing in light, colour, sharpness, noise or size."),
    html("p", { class: "faint" }, healthy ? `Against the last ${healthy > 1 ? `${healthy} healthy windows` : "healthy window"}.` : "Against calibration, since no earlier window was healthy."),
    errors.length > 0 && table([`${unreadable} unreadable`, "Reason"], errors.map(({ key, error }) => [key, error])),
  );
}

export async function windowPage({ histories }, id, query) {
  const found = await api(`windows/${id}`), history = histories.find((each) => each.id === found.history);
  const estimated = found.estimated_accuracy !== null;
  const cell = "predicted" in query && !found.unknown ? query : null;
  const top1 = found.top1_tracks_accuracy ? ` · SimCLR top-1 ${percent(found.contrastive_accuracy)}` : "";
  return [
    html("section", { class: "card" },
      html("div", { class: "row" },
        html("h1", {}, html("a", { href: `#/histories/${history.id}` }, `${history.model} / ${history.stream}`)),
        history.origin !== "live" && html("span", { class: "badge" }, "backfill"),
        lateBadge(found),
        html("span", { class: "figure push" }, estimated ? estimateOf(found) : "Too few images"),
        estimated && faint(`${rangeOf(found)} · reference ${percent(found.reference_accuracy)}${top1}`)),
      html("p", { class: "faint" }, `${found.images} images, from ${moment(found.first_image_at)} to ${moment(found.last_image_at)}`, found.folder && `, in ${found.folder}`),
      found.late && html("p", {}, "These images came after newer ones. The window is kept as history, and moves no gauge or alert."),
      mixLine(found),
      estimated && !top1 && html("p", { class: "faint" }, "SimCLR top-1 is left out, because it does not track this model's accuracy."),
      found.labelled > 0 && html("p", {}, `Of the ${found.labelled} that are labelled, ${found.labelled_right} were right.`)),
    likelyWrongCard(found),
    changesCard(found),
    classesCard(found, "By class"),
    confusionCard(found, cell),
    cell && (await cellCard(id, cell)),
  ];
}
