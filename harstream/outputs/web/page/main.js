// Keeps one connection to the daemon while the page is visible, and hands its news to the cards.

import { Locked, follow, offerToken } from "./daemon.js";
import { $, fill, make, say } from "./dom.js";
import * as events from "./events.js";
import * as days from "./history.js";
import * as lessons from "./lessons.js";
import * as model from "./model.js";
import * as motion from "./motion.js";
import * as now from "./now.js";
import * as signal from "./signal.js";
import * as suggestions from "./suggestions.js";
import * as teach from "./teach.js";
import * as timeline from "./timeline.js";
import * as toast from "./toast.js";
import * as verdicts from "./verdicts.js";

const RETRY_MS = 1000;

// A card may have `show(view)` for each status, `clear()` for a change of stream, and `disconnect(state)`.
const CARDS = [now, motion, events, signal, timeline, days, suggestions, teach, verdicts, lessons, model];

// Each tab keeps its own choice, and a new tab starts from the latest.
let chosen = sessionStorage.getItem("stream") ?? localStorage.getItem("stream") ?? "";
let connection, retry, status;

async function connect() {
  clearTimeout(retry);
  connection?.abort();
  const mine = (connection = document.hidden ? null : new AbortController());
  if (!mine) return showConnection("connecting"); // Whoever returns must not find an old label.
  const error = await follow(chosen, mine, hear).catch((error) => error);
  if (mine !== connection) return;
  if (error instanceof Locked) {
    say($("#locked .error"), error.message && toast.explain(error));
    return showConnection("locked");
  }
  showConnection("offline");
  retry = setTimeout(connect, RETRY_MS);
}

function showConnection(state) {
  if (state === "online" && document.body.className !== state) toast.reconnected();
  if (state !== "online") for (const card of CARDS) card.disconnect?.(state);
  document.body.className = state;
  $("#offline").hidden = state !== "offline";
  if (state === "online" || state === "locked") {
    $("#locked").hidden = state === "online";
    $("main").hidden = $("#streams").hidden = state === "locked";
  }
  if (state === "locked") $("dialog").close();
}

function choose(stream) {
  if (stream === chosen) return;
  chosen = stream;
  for (const storage of [sessionStorage, localStorage]) storage.setItem("stream", stream);
  for (const card of CARDS) card.clear?.();
  showStatus(); // At once, so that no button is left that acts on the other stream.
  showConnection(document.body.className);
  connect();
}

function hear(news) {
  if (news.status) {
    status = news.status;
    const names = Object.keys(status.streams);
    if (!names.length) return;
    showConnection("online");
    if (!names.includes(chosen)) return choose(names[0]);
    showStatus();
  }
  for (const activity of news.activities ?? []) {
    now.hear(activity);
    motion.hear(activity);
    timeline.hear(activity);
  }
  for (const event of news.events ?? []) {
    events.hear(event);
    timeline.mark(event);
  }
  if (news.signal) signal.hear(news.signal);
}

function showStatus() {
  const { streams, models, jobs, last_lessons: lastLessons, history_warning: historyWarning } = status;
  const stream = streams[chosen];
  showStreams(Object.values(streams));
  const view = { stream, model: models[stream.model], streams, models, jobs, lastLessons, historyWarning, choose };
  for (const card of CARDS) card.show(view);
}

function showStreams(streams) {
  const tabs = streams.map(({ stream, state }) => [stream, state, stream === chosen]);
  const before = $("#streams [aria-current=true]")?.textContent;
  fill($("#streams"), tabs, () =>
    tabs.map(([name, state, current]) =>
      make(
        "button",
        { title: `${name} is ${state}`, ariaCurrent: current, onclick: () => choose(name) },
        make(`i.dot.${state}`),
        make(current ? "bdi" : "bdi.clipped", {}, name),
      ),
    ),
  );
  const tab = $("#streams [aria-current=true]");
  if (before !== chosen) $("#streams").scrollLeft = tab.offsetLeft - ($("#streams").clientWidth - tab.offsetWidth) / 2;
  for (const place of document.querySelectorAll(".stream-name")) say(place, chosen);
  document.title = `${chosen} · harstream`;
}

function open() {
  if (location.hash.includes("token=")) offerToken(location.hash);
  history.replaceState(null, "", location.pathname); // So that the token is in no screenshot or shared link.
  connect();
}

$("#unlock").onsubmit = (event) => {
  event.preventDefault();
  offerToken(new FormData(event.target).get("token"));
  event.target.reset();
  say($("#locked .error"), "");
  connect();
};
// Whatever is scrolled into view must stay clear of the header, which grows with a long name or the banner.
new ResizeObserver(() => document.documentElement.style.setProperty("--header", `${$("header").offsetHeight}px`)).observe($("header"));
document.addEventListener("visibilitychange", connect);
addEventListener("hashchange", open);
open();
