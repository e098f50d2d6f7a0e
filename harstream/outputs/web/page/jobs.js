// Waiting for the daemon's jobs.

import { Locked, Refused, command } from "./daemon.js";

const POLL_MS = 200;
const OPEN = ["capturing", "queued", "training"];

/** The job once it has ended. It outlasts a lost connection, and throws if the daemon has no such job. */
export async function outcome(id, onProgress) {
  for (;;) {
    const job = await command("job", { id }).catch((error) => {
      if (error instanceof Refused || error instanceof Locked) throw error;
    });
    if (job && !OPEN.includes(job.state)) return job;
    if (job) onProgress?.(job);
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * POLL_MS : POLL_MS));
  }
}

/** Does a command that makes a job, and throws unless the job gets done. */
export async function perform(name, fields) {
  const job = await outcome((await command(name, fields)).job);
  if (job.state !== "done") throw new Refused(job.problem?.message ?? job.report?.reasons[0] ?? `it was ${job.state}`);
  return job;
}
