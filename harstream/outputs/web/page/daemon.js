// The two ways to the daemon: control commands, and the live feed.

const SILENCE_MS = 6000; // The daemon sends something every second.

export class Locked extends Error {}
export class Refused extends Error {}

let offered = null; // A token replaces the stored one only once the daemon has accepted it, since a link may be old.

/** Takes a token from an address that `harstream status` printed, or by itself. */
export function offerToken(text) {
  offered = text.trim().match(/(?:^|token=)([\w-]+)$/)?.[1] ?? "";
}

async function call(path, options) {
  const candidates = [offered, localStorage.getItem("token")];
  for (const token of candidates.filter(Boolean)) {
    const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
    if (token === offered) offered = null;
    if (response.status === 401) continue;
    if (!response.ok) throw new Refused(await response.text());
    if (token === candidates[0]) localStorage.setItem("token", token);
    return response;
  }
  if (candidates[0] !== null) throw new Locked("that token was not accepted");
  throw new Locked(candidates[1] ? "the page's token has changed" : "");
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
