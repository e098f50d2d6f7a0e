// Keeps one connection to the daemon while the page is visible, and hands its news to the cards.

import { Locked, follow, keepToken } from "./daemon.js";
import { $, fill, make } from "./dom.js";
import * as jobs from "./jobs.js";
import * as model from "./model.js";
import * as now from "./now.js";
import * as signal from "./signal.js";
import * as teach from "./teach.js";
import * as timeline from "./timeline.js";

const RETRY_MS = 1000;

let chosen = sessionStorage.getItem("stream") ?? "";
let connection, retry;

async function connect() {
  clearTimeout(retry);
  connection?.abort();
  const mine = (connection = document.hidden ? null : new AbortController());
  if (!mine) return;
  const error = await follow(chosen, mine, hear).catch((error) => error);
  if (mine !== connection) return;
  showConnection(error instanceof Locked ? "locked" : "offline");
  if (!(error instanceof Locked)) retry = setTimeout(connect, RETRY_MS);
}

function showConnection(state) {
  document.body.className = state;
  $("#offline").hidden = state !== "offline";
  $("#locked").hidden = state !== "locked";
  if (state !== "offline") $("main").hidden = $("#streams").hidden = state === "locked";
}

function choose(stream) {
  sessionStorage.setItem("stream", (chosen = stream));
  for (const card of [now, signal, timeline, jobs]) card.clear();
  connect();
}

function hear(news) {
  if (news.status) {
    const names = Object.keys(news.status.streams);
    if (!names.includes(chosen)) return names.length && choose(names[0]);
    showStatus(news.status);
  }
  for (const activity of news.activities ?? []) {
    now.hear(activity);
    timeline.hear(activity);
  }
  if (news.signal) signal.hear(news.signal);
}

function showStatus(status) {
  showConnection("online");
  const streams = Object.values(status.streams).map(({ stream, state }) => [stream, state, stream === chosen]);
  fill($("#streams"), streams, () =>
    streams.map(([name, state, current]) =>
      make(
        "button",
        { title: `${name} is ${state}`, ariaCurrent: current, onclick: () => current || choose(name) },
        make(`i.dot.${state}`),
        make("bdi.clipped", {}, name),
      ),
    ),
  );
  document.title = `${chosen} · harstream`;
  const stream = status.streams[chosen];
  const view = { stream, model: status.models[stream.model], jobs: status.jobs };
  for (const card of [now, signal, timeline, teach, jobs, model]) card.show(view);
}

function open() {
  keepToken(location.hash);
  history.replaceState(null, "", location.pathname); // So that the token is in no screenshot or shared link.
  connect();
}

$("#unlock").onsubmit = (event) => {
  event.preventDefault();
  keepToken(new FormData(event.target).get("token"));
  event.target.reset();
  connect();
};
document.addEventListener("visibilitychange", connect);
addEventListener("hashchange", open);
open();
