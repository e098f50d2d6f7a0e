// The two ways to the daemon: control commands, and the live feed.

const SILENCE_MS = 6000; // The daemon sends something every second.

export class Locked extends Error {}
export class Refused extends Error {}

/** Takes the token from an address that `harstream status` printed, or by itself. */
export function keepToken(text) {
  const token = text.trim().match(/(?:^|token=)([\w-]+)$/);
  if (token) localStorage.setItem("token", token[1]);
}

async function call(path, options) {
  const token = localStorage.getItem("token");
  if (!token) throw new Locked();
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
  if (response.status === 401) throw new Locked("the page's token has changed");
  if (!response.ok) throw new Refused(await response.text());
  return response;
}

export async function command(name, fields = {}) {
  const body = JSON.stringify({ command: name, ...fields });
  const response = await call("control", { method: "POST", body, signal: AbortSignal.timeout(2 * SILENCE_MS) });
  const reply = await response.json();
  if (!reply.ok) throw new Refused(reply.error.message);
  return reply;
}

/** Calls `hear` with each piece of news about a stream, until the connection breaks or `stop` is aborted. */
export async function follow(stream, stop, hear) {
  let watchdog;
  const alive = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => stop.abort(), SILENCE_MS); // WiFi can drop without closing anything.
  };
  try {
    alive();
    const response = await call(`live?${new URLSearchParams({ stream })}`, { signal: stop.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", piece; !(piece = await reader.read()).done; alive()) {
      const lines = (rest + piece.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (!stop.signal.aborted) hear(JSON.parse(line));
    }
  } finally {
    clearTimeout(watchdog);
    stop.abort();
  }
}
