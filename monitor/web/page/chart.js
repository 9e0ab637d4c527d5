// Accuracy over time. Click for the lowest window there; drag to zoom.

import { html, interval, moment, percent, svg, toneOf } from "./dom.js";

const HEIGHT = 230, LEFT = 44, RIGHT = 10, TOP = 8, BOTTOM = 22;
// SimCLR top-1 has a strip of its own, or its lower level would flatten the estimate.
const STRIP = 40, STRIP_GAP = 16;
const STEPS = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200, 86400, 172800, 604800, 2592000, 7776000, 31536000];

// Runs of known points with no silence in them: a line across a gap would show health that nobody saw.
function runsOf(points, field) {
  const gaps = points.slice(1).map((point, at) => point.first - points[at].last);
  const spans = points.map((point) => point.last - point.first);
  const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? 0;
  const longest = Math.max(5 * median(gaps), median(spans), 60);
  const runs = [];
  points.forEach((point, at) => {
    if (point[field] === null) return;
    if (at && points[at - 1][field] !== null && gaps[at - 1] <= longest) runs.at(-1).push(point);
    else runs.push([point]);
  });
  return runs;
}

function describe({ point, unknown }) {
  if (unknown) return `Unknown: ${point.unknown > 1 ? `${point.unknown} windows are` : "the window is"} out of range or frozen`;
  const several = point.windows > 1 ? `\n${point.windows} windows, the lowest at ${percent(point.lowest)}` : "";
  const top1 = point.contrastive === null ? "" : `\nSimCLR top-1 ${percent(point.contrastive)}`;
  return `${percent(point.estimate)} (${interval(point)})${top1}${several}`;
}

// A point has no SimCLR top-1 where that does not track accuracy.
export const hasTop1 = (lines) => lines.some(({ points }) => points.some((point) => point.contrastive !== null));

function timeTicks([since, until], most) {
  const step = STEPS.find((each) => (until - since) / each <= most) ?? (until - since) / most;
  const offset = 60 * new Date(1000 * until).getTimezoneOffset();
  const ticks = [];
  for (let at = Math.ceil((since - offset) / step) * step + offset; at <= until; at += step) {
    const date = new Date(1000 * at);
    const isDay = step >= 86400 || (at - offset) % 86400 === 0;
    const day = { month: "short", day: "numeric", year: step > 604800 ? "numeric" : undefined };
    const time = { timeStyle: step < 60 ? "medium" : "short" };
    ticks.push([at, date.toLocaleString([], isDay ? day : time)]);
  }
  return ticks;
}

// Each of `lines` has a history, its points and its alerts.
export function chart(lines, span, width, { onZoom, onPick }) {
  const stretches = lines.flatMap(({ history, points }) => points.map((point) => ({ history, point })));
  const known = stretches.filter(({ point }) => point.windows);
  // Windows of unknown accuracy are crosses under the plot, and can be picked by themselves.
  const all = [...known, ...stretches.filter(({ point }) => point.unknown).map((each) => ({ ...each, unknown: true }))];
  const lows = known.map(({ point }) => Math.min(point.lower, point.lowest, point.reference));
  const labelled = lines.map(({ history }) => history.labels?.lower ?? 1);
  const floor = Math.floor(Math.min(0.8, ...lows, ...labelled) * 5) / 5;
  const strip = hasTop1(lines) ? STRIP : 0;
  const scale = (width - LEFT - RIGHT) / (span[1] - span[0]);
  const x = (at) => LEFT + (Math.min(Math.max(at, span[0]), span[1]) - span[0]) * scale;
  const y = (ratio) => TOP + ((1 - Math.max(ratio, floor)) / (1 - floor)) * (HEIGHT - TOP - BOTTOM - strip - STRIP_GAP);
  const yTop1 = (ratio) => HEIGHT - BOTTOM - ratio * STRIP;
  const yUnknown = y(floor) + STRIP_GAP / 2;
  const middle = (point) => x((point.first + point.last) / 2);
  const trace = (run, field, up = y) => run.map((point) => `${middle(point)},${up(point[field])}`).join("L");
  const path = (name, parts) => svg("path", { class: name, d: parts.join("") });

  const levels = [0, 1, 2, 3, 4].map((step) => floor + (step * (1 - floor)) / 4);
  const axes = [
    path("grid", [...levels.map(y), ...(strip ? [0, 1] : []).map(yTop1)].map((height) => `M${LEFT},${height}H${width - RIGHT}`)),
    strip > 0 && svg("text", { x: LEFT - 6, y: yTop1(0.5) + 4, "text-anchor": "end" }, "top-1"),
    ...levels.map((level) =>
      svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, `${Math.round(100 * level)}%`)),
    ...timeTicks(span, width / 110).filter(([at]) => x(at) < width - 35).map(([at, name]) =>
      svg("text", { x: x(at), y: HEIGHT - 5, "text-anchor": "middle" }, name)),
  ];
  const overlaps = (from, to) => to >= span[0] && from <= span[1];
  const drawn = lines.map(({ history, points, alerts }) => {
    const runs = runsOf(points, "estimate"), labels = history.labels;
    const dotted = runs.filter((run) => points.length < width / 15 || run.length === 1).flat();
    return svg(
      "g",
      { class: history.origin },
      svg("g", { class: "alerts" }, alerts.filter(({ from, to }) => overlaps(from, to)).map(({ from, to, severity }) =>
        svg("rect", { class: `alert ${toneOf({ severity })}`, x: x(from), width: Math.max(x(to) - x(from), 2), y: TOP, height: HEIGHT - TOP - BOTTOM }))),
      path("band", runs.map((run) => `M${trace(run, "upper")}L${trace(run.toReversed(), "lower")}Z`)),
      path("reference", runs.map((run) => `M${trace(run, "reference")}`)),
      path("top1", runsOf(points, "contrastive").map((run) => `M${trace(run, "contrastive", yTop1)}h0`)),
      path("dips", points.filter((point) => point.lowest < point.lower).map((point) =>
        `M${middle(point)},${y(point.estimate)}V${y(point.lowest)}`)),
      path("estimate", runs.map((run) => `M${trace(run, "estimate")}`)),
      path("dots", dotted.map((point) => `M${trace([point], "estimate")}h0`)),
      path("unknown", points.filter((point) => point.unknown).map((point) => `M${middle(point) - 3},${yUnknown - 3}l6,6m0,-6l-6,6`)),
      labels?.sampled > 0 && overlaps(labels.first_image_at, labels.last_image_at) && path("labelled", [
        `M${x(labels.first_image_at)},${y(labels.combined_accuracy)}H${x(labels.last_image_at)}`,
        `M${(x(labels.first_image_at) + x(labels.last_image_at)) / 2},${y(labels.lower)}V${y(labels.upper)}`,
      ]),
    );
  });

  const tip = html("div", { class: "tip", hidden: "" });
  const selection = svg("rect", { class: "selection", y: TOP, height: HEIGHT - TOP - BOTTOM, width: 0 });
  const distance = ({ point, unknown }, event) =>
    8 * Math.abs(middle(point) - event.offsetX) + Math.abs((unknown ? yUnknown : y(point.estimate)) - event.offsetY) / 8;
  const nearest = (event) => all.reduce((best, each) => (distance(each, event) < distance(best, event) ? each : best));
  let pressedAt = null;
  const handlers = all.length && {
    onpointerdown: (event) => {
      pressedAt = event.offsetX;
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onpointerleave: () => (tip.hidden = true),
    onpointermove: (event) => {
      const near = nearest(event), right = event.offsetX > width / 2;
      tip.textContent = `${moment(near.point.last)}\n${describe(near)}`;
      Object.assign(tip.style, right ? { left: "", right: `${width - event.offsetX + 14}px` } : { right: "", left: `${event.offsetX + 14}px` });
      tip.hidden = false;
      if (pressedAt !== null) {
        selection.setAttribute("x", Math.min(pressedAt, event.offsetX));
        selection.setAttribute("width", Math.abs(event.offsetX - pressedAt));
      }
    },
    onpointerup: (event) => {
      if (pressedAt === null) return;
      const ends = [pressedAt, event.offsetX].sort((a, b) => a - b);
      pressedAt = null;
      if (ends[1] - ends[0] > 6) onZoom(ends.map((at) => span[0] + (at - LEFT) / scale));
      else onPick(nearest(event));
    },
  };
  const empty = !all.length && svg("text", { x: width / 2, y: HEIGHT / 2 - 15, "text-anchor": "middle" }, "No estimates in this range");
  const attributes = { width, height: HEIGHT, role: "img", "aria-label": "Estimated accuracy over time", ...handlers };
  return [svg("svg", attributes, axes, drawn, empty, selection), tip];
}
