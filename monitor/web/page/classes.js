// Each class's recall and precision: as estimated in a window, and as late labels measure them.

import { card, duration, faint, html, interval, moment, percent, redraw, scrolling, searchBox, table } from "./dom.js";

const PAGE_SIZE = 20, FIGURES = ["recall", "precision"];
const DEFINITIONS = "Recall is the share of a class's images that the model finds. Precision is the share of its answers of that class that are right.";
const view = { filter: "", shown: PAGE_SIZE };

function change(changes) {
  Object.assign(view, changes);
  redraw();
}

// Only a page of the classes is drawn, since there may be a thousand.
function classTable(id, headers, names, rowOf) {
  const matching = names.length > PAGE_SIZE ? names.filter((name) => name.toLowerCase().includes(view.filter.toLowerCase())) : names;
  const rest = matching.length - view.shown;
  const showMore = () => change({ shown: view.shown + 5 * PAGE_SIZE });
  return html("div", { class: "classes" },
    scrolling(id, table(["Class", ...headers], matching.slice(0, view.shown).map(rowOf))),
    !matching.length && html("p", { class: "faint" }, "No class has that in its name."),
    rest > 0 && html("p", {}, html("button", { id: `${id}-more`, onclick: showMore }, `Show more classes (${rest} left)`)));
}

const note = (text) => text && html("div", { class: "faint" }, text);

const boundsOf = (figures, name) => interval({ lower: figures[`${name}_lower`], upper: figures[`${name}_upper`] });

function withInterval(figures, name) {
  return figures?.[name] == null ? ["–"] : [html("b", {}, percent(figures[name])), " ", faint(boundsOf(figures, name))];
}

function pooling({ windows, first_image_at }, window) {
  return windows > 1 ? `over ${duration(window.last_image_at - first_image_at)} (${windows} windows)` : "";
}

export const averagesOf = ({ balanced_accuracy, macro_f1 }) => `balanced accuracy ${percent(balanced_accuracy)}, macro F1 ${percent(macro_f1)}`;

export function weakestLine(window) {
  const weakest = window?.weakest_class;
  if (!weakest) return null;
  const { name, figure, value, reference } = weakest, others = window.dropped_classes - 1;
  return html("p", { class: "weakest bad" },
    "Weakest class: ", html("bdi", {}, name), `, with a ${figure} of ${percent(value)} (${interval(weakest)}) ${pooling(weakest, window)}`.trimEnd(),
    `; the reference is ${percent(reference)}.`,
    others > 0 && ` ${others} more ${others > 1 ? "classes have" : "class has"} dropped.`);
}

export function mixLine(window) {
  if (!window?.mix_explains) return null;
  const extent = window.mix_explains === "all" ? "the" : "only part of the";
  return html("p", { class: "mix" },
    `The class mix explains ${extent} lower accuracy: at this window's mix the reference is ${percent(window.reference_at_mix)}, ` +
    `against ${percent(window.reference_accuracy)} at the usual one.`);
}

function whyNoRecall(window) {
  if (window.unknown) return `The window is ${window.unknown}, so recall and precision are unknown.`;
  return "This window has no recall or precision: its estimator gives none, or an older version stored it.";
}

export function classesCard(window, title) {
  const { class_names: all, dropped } = window, classes = new Map(Object.entries(window.classes));
  if (!all.length) return card(title, faint("There are no figures by class for this window."));
  const drops = Map.groupBy(dropped, ({ name }) => name);
  const estimated = window.balanced_accuracy !== null && !window.unknown;
  // What windows had by class before they had recall and precision.
  const older = !estimated && !window.unknown && all.some((name) => classes.get(name).estimated_accuracy !== null);
  const figureCell = (name, figure) => {
    const figures = classes.get(name), isDrop = drops.get(name)?.some((each) => each.figure === figure);
    return html("div", { class: isDrop ? "dropped bad" : "" },
      withInterval(figures, figure), note(`reference ${percent(figures[`reference_${figure}`])}`), isDrop && html("div", {}, "▼ dropped"));
  };
  const rowOf = (name) => {
    const figures = classes.get(name);
    return [
      html("div", {}, html("bdi", { class: drops.has(name) ? "dropped bad" : "" }, name), estimated && note(pooling(figures, window))),
      ...(estimated ? FIGURES.map((figure) => figureCell(name, figure)) : []),
      ...(older ? [percent(figures.estimated_accuracy)] : []),
      html("div", {}, html("b", {}, percent(figures.images / window.images)), " ", faint(`${figures.images} ${figures.images === 1 ? "image" : "images"}`),
        figures.usual_share != null && note(`usually ${percent(figures.usual_share)}`)),
    ];
  };
  const headers = [...(estimated ? ["Recall", "Precision"] : []), ...(older ? ["Estimated right"] : []), "Predicted share"];
  const pooled = all.some((name) => classes.get(name).windows > 1);
  return card(
    title,
    html("div", { class: "row" },
      html("p", {}, estimated ? `Estimated ${averagesOf(window)}${pooled ? ", with each rare class taken over the time that its row gives" : ""}.` : whyNoRecall(window)),
      all.length > PAGE_SIZE && html("span", { class: "push" }, searchBox("Find a class", view.filter, (filter) => change({ filter, shown: PAGE_SIZE })))),
    classTable("estimated", headers, [...new Set([...drops.keys(), ...all])], rowOf),
    estimated && html("p", { class: "faint" }, `${DEFINITIONS} Each has its 90% interval. Classes that are clearly under their reference come first.`));
}

// Each of `sources` is a heading and its figures. The classes that are most surely weak come first.
function labelTable(id, sources) {
  const tables = sources.map(([, figures]) => new Map(Object.entries(figures.classes))), last = tables.at(-1);
  const atBest = (name) => Math.min(...FIGURES.map((figure) => last.get(name)[`${figure}_upper`]));
  const headers = ["Recall", "Precision"].flatMap((figure) => sources.map(([source]) => `${figure}, ${source}`));
  return classTable(id, headers, [...last.keys()].sort((a, b) => atBest(a) - atBest(b)), (name) => [
    html("bdi", {}, name),
    ...FIGURES.flatMap((figure) => tables.map((classes) => html("div", {}, withInterval(classes.get(name), figure)))),
  ]);
}

export function labelCards(history, labels) {
  const ofSample = [["measured", labels?.measured_figures], ["combined", labels?.combined_figures]].filter(([, figures]) => figures);
  const origin = history.origin === "live" ? "" : ", in the backfill";
  return [
    ofSample.length > 0 && card(
      `By class, from a random sample of ${labels.sampled} labels${origin}`,
      html("p", { class: "faint" },
        `Of the images from ${moment(labels.first_image_at)} to ${moment(labels.last_image_at)}. ` +
        "Measured is from the labels alone, and combined joins them with the estimates. Each has its 90% interval."),
      labelTable(`sampled-${history.id}`, ofSample)),
    labels?.labelled_figures && labels.labelled > labels.sampled && card(
      `By class, from all ${labels.labelled} labels, however they were chosen${origin}`,
      labelTable(`labelled-${history.id}`, [["measured", labels.labelled_figures]])),
  ];
}
