// The list of streams, and one stream by itself. A stream is its live history and its backfills.

import { chart, hasTop1 } from "./chart.js";
import { averagesOf, classesCard, labelCards, mixLine, weakestLine } from "./classes.js";
import { confusionCard } from "./confusion.js";
import { ago, api, card, estimateOf, faint, html, interval, lateBadge, moment, percent, rangeOf, redraw, searchBox, table, toneOf } from "./dom.js";

const RANGES = { "1 h": 3600, "24 h": 86400, "7 d": 604800, "30 d": 2592000, all: null };
const PAGE_SIZE = 12;
const view = { range: "all", zoom: null, filter: "", shown: PAGE_SIZE };

function change(changes) {
  Object.assign(view, changes);
  redraw();
}

export function streamsOf(histories) {
  const groups = Map.groupBy(histories, ({ model, stream }) => JSON.stringify([model, stream]));
  return [...groups.values()].map((all) => ({ name: `${all[0].model} / ${all[0].stream}`, main: all[0], all }));
}

function spanOf(stream, now) {
  if (view.zoom) return view.zoom;
  if (RANGES[view.range]) return [now - RANGES[view.range], now];
  const first = Math.min(now, ...stream.all.map((each) => each.first_window_at ?? now));
  const last = stream.main.origin === "live" ? now : Math.max(first, ...stream.all.map((each) => each.latest?.last_image_at ?? 0));
  const margin = Math.max((last - first) / 100, 1);
  return [first - margin, last + margin];
}

// From messages, the newest first, to the stretches in which a rule fired.
function episodes(messages, now) {
  const ends = {}, seconds = (text) => Date.parse(text) / 1000;
  return messages.flatMap((message) => {
    const end = ends[message.rule];
    ends[message.rule] = seconds(message.at);
    return message.status === "firing" ? [{ ...message, from: seconds(message.since), to: end ?? now, over: Boolean(end) }] : [];
  });
}

export function badges(history) {
  const badge = (kind, text) => html("span", { class: `badge ${kind}` }, text);
  const found = history.firing.map((alert) => badge(toneOf(alert), alert.rule));
  if (history.problem) found.push(badge("bad", "source down"));
  if (!history.running) found.push(badge("", history.origin === "live" ? "not run by this daemon" : "backfill"));
  if (found.length) return found;
  if (!history.latest) return [badge("", "no estimate yet")];
  return [badge(history.latest.unknown ? "" : "good", "no alert")];
}

const isCritical = ({ firing }) => firing.some(({ severity }) => severity === "critical");

function cardClass(history) {
  if (isCritical(history)) return "card firing";
  return history.firing.length ? "card warned" : "card";
}

function sampledEstimate({ estimated_accuracy, unknown_images }) {
  if (estimated_accuracy === null) return "unknown";
  return percent(estimated_accuracy) + (unknown_images ? `, without ${unknown_images} images that are out of range or frozen` : "");
}

function labelLine({ labels }) {
  if (!labels) return null;
  const parts = [];
  if (labels.sampled) {
    parts.push(
      `A random sample of ${labels.sampled} labels measures ${percent(labels.measured_accuracy)} where the estimate is ` +
      `${sampledEstimate(labels)}; combined, ${percent(labels.combined_accuracy)} (${interval(labels)}).`);
    if (labels.measured_figures) parts.push(`Measured ${averagesOf(labels.measured_figures)}.`);
    if (labels.combined_figures) parts.push(`Combined ${averagesOf(labels.combined_figures)}.`);
  }
  if (labels.labelled > labels.sampled) {
    const averages = labels.labelled_figures ? `, ${averagesOf(labels.labelled_figures)}` : "";
    parts.push(`All ${labels.labelled} labels, however they were chosen: ${percent(labels.labelled_accuracy)}${averages}.`);
  }
  if (labels.awaited) parts.push(`The newest sample awaits ${labels.awaited} labels.`);
  return html("p", {}, parts.join(" "));
}

async function streamCard(stream, now) {
  const { main, all } = stream, span = spanOf(stream, now), latest = main.latest;
  const width = document.querySelector("main").clientWidth - 34;
  const range = { since: span[0], until: span[1] };
  const lines = await Promise.all(all.map(async (history) => ({
    history,
    points: await api(`histories/${history.id}/series`, { ...range, points: Math.ceil(width / 3) }),
    alerts: history.origin === "live" ? episodes(await api(`histories/${history.id}/alerts`), now) : [],
  })));
  const onPick = async ({ history, point, unknown }) => {
    const order = unknown ? "unknown" : "lowest";
    const [picked] = await api(`histories/${history.id}/windows`, { since: point.first, until: point.last, order, limit: 1 });
    location.hash = `#/windows/${picked.id}`;
  };
  const element = html(
    "section",
    { class: cardClass(main) },
    html("div", { class: "row" },
      html("h2", {}, html("a", { href: `#/histories/${main.id}` }, stream.name)),
      badges(main),
      latest && html("span", { class: "figure push" }, estimateOf(latest)),
      latest && faint(`${rangeOf(latest)} · reference ${percent(latest.reference_accuracy)} · ${ago(now - latest.last_image_at)}`)),
    main.problem && html("p", { class: "bad" }, main.problem),
    main.firing.map((alert) => html("p", { class: toneOf(alert) }, `Since ${moment(alert.since)}: ${alert.summary}`)),
    weakestLine(latest),
    mixLine(latest),
    all.map(labelLine),
    html("div", { class: "chart" }, chart(lines, span, width, { onZoom: (zoom) => change({ zoom }), onPick })),
  );
  return { element, lines, range };
}

function controls(lines, ...more) {
  const button = (range) => html("button", { "aria-pressed": !view.zoom && view.range === range, onclick: () => change({ range, zoom: null }) }, range);
  const key = (name, text) => html("span", { class: name }, text);
  return html("div", { class: "row controls" },
    Object.keys(RANGES).map(button),
    more,
    html("span", { class: "row legend push" },
      key("live", "━ estimate, 90% band"), key("backfill", "━ backfill"), hasTop1(lines) && key("top1", "─ SimCLR top-1"),
      key("faint", "╌ reference"), key("labelled", "┼ with labels"), key("faint", "× unknown"),
      key("bad", "▮ alert"), key("warning", "▮ warning")));
}

function urgency({ main }) {
  if (isCritical(main)) return main.problem ? 4 : 3;
  if (main.problem) return 2;
  return main.firing.length ? 1 : 0;
}

export async function overview({ histories, now }) {
  const streams = streamsOf(histories);
  const matching = streams.filter(({ name }) => name.toLowerCase().includes(view.filter.toLowerCase())).sort((a, b) => urgency(b) - urgency(a));
  const cards = await Promise.all(matching.slice(0, view.shown).map((stream) => streamCard(stream, now)));
  const rest = matching.length - cards.length;
  return [
    controls(cards.flatMap(({ lines }) => lines), streams.length > 3 && searchBox("Find a stream", view.filter, (filter) => change({ filter }))),
    ...cards.map(({ element }) => element),
    rest > 0 && html("button", { onclick: () => change({ shown: view.shown + PAGE_SIZE }) }, `Show more (${rest} left)`),
    html("p", { class: "faint" }, streams.length ? "Click a chart to open a window. Drag to zoom." : "There are no streams yet."),
  ];
}

export async function streamPage({ histories, now }, id) {
  const stream = streamsOf(histories).find(({ all }) => all.some((each) => each.id === id));
  if (!stream) throw new Error(`there is no history ${id}`);
  const { element, lines, range } = await streamCard(stream, now);
  const alerts = lines.flatMap((line) => line.alerts).slice(0, 20);
  const latest = await api(`histories/${stream.main.id}/latest`);
  const labelsOf = async (history) => labelCards(history, history.labels && (await api(`histories/${history.id}/labels`)));
  const windowsOf = async (history) => {
    const windows = await api(`histories/${history.id}/windows`, { ...range, limit: 20 });
    const ifTop1 = (cell) => (windows.some((each) => each.top1_tracks_accuracy) ? [cell] : []);
    const rows = windows.map((each) => [
      html("span", {}, html("a", { href: `#/windows/${each.id}` }, moment(each.last_image_at)), " ", lateBadge(each)),
      estimateOf(each), each.lower == null ? "too few images" : rangeOf(each),
      ...ifTop1(percent(each.top1_tracks_accuracy ? each.contrastive_accuracy : null)), each.images, each.unreadable,
    ]);
    const counts = ["scored", "unreadable", "skipped", "lost", "backlog"].filter((name) => history[name]);
    return card(
      history.origin === "live" ? "Newest windows" : `Backfilled by bundle ${history.backfill_bundle}`,
      html("p", { class: "faint" }, counts.map((name) => `${history[name].toLocaleString()} ${name}`).join(" · ")),
      table(["Time", "Estimate", "90% interval", ...ifTop1("SimCLR top-1"), "Images", "Unreadable"], rows));
  };
  return [
    controls(lines),
    element,
    alerts.length > 0 && card("Alerts", table(["Rule", "Since", "Until", "The images"], alerts.map((each) => [
      html("a", { href: /#.*/.exec(each.link)?.[0] ?? "#/" }, each.rule), moment(each.from),
      each.over ? moment(each.to) : html("span", { class: toneOf(each) }, "still firing"), each.changes?.join("; "),
    ]))),
    latest && classesCard(latest, html("span", {}, "By class, in the ", html("a", { href: `#/windows/${latest.id}` }, "latest window"))),
    latest && confusionCard(latest),
    ...(await Promise.all(stream.all.map(labelsOf))).flat(),
    ...(await Promise.all(stream.all.map(windowsOf))),
  ];
}
