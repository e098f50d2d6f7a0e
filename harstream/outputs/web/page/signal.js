// The live signal: a heat map for CSI, traces for the rest.

import { $, colour, dot, fill, make, say } from "./dom.js";

const SPAN_S = 10;
const FEWEST_ROWS = 60; // A slow sensor gets a longer span.
const GAP = 0.1; // Of the span. Rows further apart are not joined.
const FRAME_MS = 50;
const CATCH_UP_MS = 350; // Rows come in bursts. The right edge glides after them.
const GUTTER_PX = 40; // For the scale.
const HEAT_COLUMNS = 250;
const LEAST_HEAT_DB = 3;

let panels = [];
let rows = []; // {time, values}
let span = SPAN_S;
let edge, frame, lastFrame;

export function clear() {
  panels = [];
  rows = [];
  fill($("#panels"), panels, () => []);
}

export function disconnect() {
  $("#signal").classList.add("stale");
}

export function show({ stream }) {
  span = Math.max(SPAN_S, stream.rate_hz ? Math.round(FEWEST_ROWS / stream.rate_hz) : span);
  say($("#span"), panels.length ? `last ${span} s` : "");
  $("#signal").classList.toggle("stale", stream.state === "down");
  frame ??= setTimeout(draw); // The window's size or colours may have changed.
}

export function hear(signal) {
  if (!signal.time.length) return;
  const restarted = signal.time[0] < rows.at(-1)?.time;
  if (restarted || JSON.stringify(signal.panels) !== JSON.stringify(panels)) rows = [];
  panels = signal.panels;
  fill($("#panels"), panels, () => panels.map(figure));
  const latest = signal.time.at(-1);
  edge = rows.length ? Math.max(edge, latest - span / 2) : latest;
  rows.push(...signal.rows.map((values, place) => ({ time: signal.time[place], values })));
  rows = rows.filter(({ time }) => time > edge - 1.1 * span);
  frame ??= setTimeout(draw);
}

function figure({ kind, title, names }) {
  const legend = (kind === "heat" ? ["weaker", "stronger"] : names).map((name, index) =>
    make("span", {}, dot(index), make("bdi", {}, name)),
  );
  const caption = make("figcaption", {}, make("bdi", {}, title), ...(names.length > 1 ? legend : []));
  return make("figure", {}, caption, make(`canvas.${kind}`, { role: "img", ariaLabel: title }));
}

function draw() {
  frame = null;
  if (!rows.length) return;
  const behind = rows.at(-1).time - edge;
  edge += behind * Math.min(1, Math.min(performance.now() - (lastFrame ?? 0), 2 * FRAME_MS) / CATCH_UP_MS);
  lastFrame = performance.now();
  const style = getComputedStyle(document.body);
  const paint = (name) => style.getPropertyValue(name);
  let first = 0;
  $("#panels").querySelectorAll("canvas").forEach((canvas, place) => {
    const panel = panels[place];
    const series = panel.names.map((_, column) => rows.map(({ values }) => values[first + column]));
    first += series.length;
    (panel.kind === "heat" ? drawHeat : drawTraces)(canvas, series, paint, panel);
  });
  if (behind > span / 500) frame = setTimeout(draw, FRAME_MS);
}

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function drawTraces(canvas, series, paint, { typical }) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const all = series.flat();
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const range = 1.2 * Math.max(high - low, typical ?? 0) || 1;
  Object.assign(pen, { lineWidth: 1.4, lineJoin: "round" });
  series.forEach((values, index) => {
    pen.strokeStyle = paint(colour(index));
    pen.beginPath();
    rows.forEach(({ time }, row) => {
      const x = width + ((width - GUTTER_PX) * (time - edge)) / span;
      const y = height * (0.5 - (values[row] - (low + high) / 2) / range);
      if (time - rows[row - 1]?.time < GAP * span) pen.lineTo(x, y);
      else pen.moveTo(x, y);
    });
    pen.stroke();
  });
  pen.clearRect(0, 0, GUTTER_PX, height);
  Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
  pen.fillStyle = paint("--soft");
  for (const side of [-0.4, 0, 0.4]) {
    const value = ((low + high) / 2 + side * range).toFixed(range > 20 ? 0 : range > 1 ? 1 : 3);
    pen.fillText(+value, GUTTER_PX - 6, height * (0.5 - side), GUTTER_PX - 8);
  }
}

/** Each tone's distance from its own mean, since the room's static pattern would hide the movement. */
function drawHeat(canvas, series, paint) {
  Object.assign(canvas, { width: HEAT_COLUMNS, height: series.length });
  const pen = canvas.getContext("2d");
  const image = pen.createImageData(HEAT_COLUMNS, series.length);
  const inks = [0, 1].map((index) => paint(colour(index)).match(/\w\w/g).map((hex) => parseInt(hex, 16)));
  const means = series.map(mean);
  const spread = mean(series.map((values, tone) => mean(values.map((value) => Math.abs(value - means[tone])))));
  const full = Math.max(LEAST_HEAT_DB, 3 * spread);
  for (let x = 0, row = 0; x < HEAT_COLUMNS; x++) {
    const time = edge - span * (1 - (x + 1) / HEAT_COLUMNS);
    while (rows[row + 1]?.time <= time) row++;
    if (time < rows[row].time || time - rows[row].time > GAP * span) continue;
    series.forEach((values, tone) => {
      const change = (values[row] - means[tone]) / full;
      image.data.set([...inks[+(change > 0)], 255 * Math.abs(change)], 4 * (tone * HEAT_COLUMNS + x));
    });
  }
  pen.putImageData(image, 0, 0);
}
