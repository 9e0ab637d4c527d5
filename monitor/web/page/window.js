// One window: what changed, which classes fell, and the images that are most likely wrong.

import { api, card, estimateOf, faint, html, moment, percent, rangeOf, table } from "./dom.js";

const MAX_CLASSES = 25;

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

function classesCard({ classes }) {
  const rows = classes.slice(0, MAX_CLASSES).map(({ name, images, estimated_accuracy, before }) => [
    name, images, percent(before),
    html("span", { class: before - estimated_accuracy >= 0.05 ? "bad" : "" }, percent(estimated_accuracy)),
  ]);
  return card(
    "By predicted class, the costliest fall first",
    rows.length ? table(["Class", "Images", "Before", "Estimate"], rows) : faint("There are no figures by class for this window."),
    classes.length > MAX_CLASSES && html("p", { class: "faint" }, `And ${classes.length - MAX_CLASSES} more.`),
  );
}

function thumbnail({ key, predicted, chance, label, thumbnail }) {
  return html("figure", {},
    html("img", { src: thumbnail, alt: `Predicted ${predicted}` }),
    html("figcaption", {},
      html("b", {}, predicted), ` · ${Math.round(100 * chance)}% likely right`,
      label !== null && html("div", {}, `Labelled ${label || "none"}`),
      html("div", { class: "faint", title: key }, key.length > 48 ? `…${key.slice(-47)}` : key)));
}

export async function windowPage({ histories }, id) {
  const found = await api(`windows/${id}`), history = histories.find((each) => each.id === found.history);
  const estimated = found.estimated_accuracy !== null;
  return [
    html("section", { class: "card" },
      html("div", { class: "row" },
        html("h1", {}, html("a", { href: `#/histories/${history.id}` }, `${history.model} / ${history.stream}`)),
        history.origin !== "live" && html("span", { class: "badge" }, "backfill"),
        html("span", { class: "figure push" }, estimated ? estimateOf(found) : "Too few images"),
        estimated && faint(`${rangeOf(found)} · reference ${percent(found.reference_accuracy)} · SimCLR top-1 ${percent(found.contrastive_accuracy)}`)),
      html("p", { class: "faint" }, `${found.images} images, from ${moment(found.first_image_at)} to ${moment(found.last_image_at)}`, found.folder && `, in ${found.folder}`),
      found.labelled > 0 && html("p", {}, `Of the ${found.labelled} that are labelled, ${found.labelled_right} were right.`)),
    card("Most likely wrong, as the model saw them",
      found.likely_wrong.length ? html("div", { class: "thumbnails" }, found.likely_wrong.map(thumbnail)) : faint("No thumbnails are kept for this window.")),
    html("div", { class: "columns" }, changesCard(found), classesCard(found.explanation)),
  ];
}
