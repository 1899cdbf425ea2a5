// The reference server's routes, as the chat page uses them.

/** @import { StreamEvent } from "./snapshot.js" */

// Relative to this file, so that the page also works under a proxy's path prefix.
const ROOT = new URL("../", import.meta.url);
export const PAGE_SIZE = 50;

export class HttpError extends Error {
  /**
   * @param {number} status
   * @param {unknown} reason
   */
  constructor(status, reason) {
    super(typeof reason === "string" ? reason : `The server answered with status ${status}.`);
    this.status = status;
  }
}

export class Api {
  /** @type {string | undefined} */
  token;
  #onTokenRefused;

  /** @param {() => void} onTokenRefused */
  constructor(onTokenRefused) {
    this.#onTokenRefused = onTokenRefused;
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {unknown} [body]
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>}
   */
  async call(method, path, body, signal) {
    const text = await (await this.#send(method, path, body, signal)).text();
    return text ? JSON.parse(text) : undefined;
  }

  /** @param {number} offset */
  listThreads(offset) {
    return this.call("POST", "threads/search", { limit: PAGE_SIZE, offset });
  }

  /** @param {string} threadId */
  deleteThread(threadId) {
    return this.call("DELETE", threadPath(threadId));
  }

  /**
   * @param {string} threadId
   * @returns {Promise<string | undefined>}
   */
  async liveRunId(threadId) {
    /** @type {{ run_id: string, status: string }[]} */
    const runs = await this.call("GET", threadPath(threadId, "runs"));
    return runs.findLast(({ status }) => status === "running" || status === "pending")?.run_id;
  }

  /**
   * @param {string} threadId
   * @param {object} turn The run's `input` or `command`. It names no checkpoint, so it follows the head.
   * @param {AbortSignal} signal
   * @param {(id: string) => void} onRunId
   */
  async *startRun(threadId, turn, signal, onRunId) {
    const run = {
      ...turn,
      assistant_id: "agent",
      stream_mode: ["values", "messages-tuple"],
      stream_resumable: true,
      on_disconnect: "continue",
    };
    const response = await this.#send("POST", threadPath(threadId, "runs", "stream"), run, signal);
    const runId = response.headers.get("Content-Location")?.split("/").at(-1);
    if (runId) onRunId(runId);
    yield* readEvents(response);
  }

  // The next four are what BackgroundHistory asks of a server.

  /** @type {(threadId: string, signal: AbortSignal) => Promise<any>} */
  readHead = (threadId, signal) =>
    this.call("POST", threadPath(threadId, "history"), { limit: 1 }, signal);

  /** @type {(threadId: string, runId: string, signal: AbortSignal) => Promise<any>} */
  readRun = (threadId, runId, signal) =>
    this.call("GET", threadPath(threadId, "runs", runId), undefined, signal);

  /** @type {(threadId: string, runId: string, signal: AbortSignal) => Promise<any>} */
  cancel = (threadId, runId, signal) =>
    this.call("POST", `${threadPath(threadId, "runs", runId, "cancel")}?wait=1`, undefined, signal);

  /**
   * @param {string} threadId
   * @param {string} runId
   * @param {string} lastEventId
   * @param {AbortSignal} signal
   */
  async *rejoin(threadId, runId, lastEventId, signal) {
    const path = threadPath(threadId, "runs", runId, "stream");
    yield* readEvents(
      await this.#send("GET", path, undefined, signal, { "Last-Event-ID": lastEventId }),
    );
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {unknown} body
   * @param {AbortSignal | undefined} signal
   * @param {Record<string, string>} [headers]
   */
  async #send(method, path, body, signal, headers = {}) {
    const { token } = this;
    if (token) headers.Authorization = `Bearer ${token}`;
    if (body) headers["Content-Type"] = "application/json";
    const request = { method, headers, signal, body: JSON.stringify(body) };
    const response = await fetch(new URL(path, ROOT), request).catch((cause) => {
      throw new Error("The server can't be reached.", { cause });
    });
    if (response.ok) return response;
    if (response.status === 401 && token && token === this.token) this.#onTokenRefused();
    const refusal = await response.json().catch(() => ({})); // a gateway's error page is HTML
    throw new HttpError(response.status, refusal.error ?? refusal.detail);
  }
}

/** @param {string[]} segments */
function threadPath(...segments) {
  return ["threads", ...segments].map(encodeURIComponent).join("/");
}

/**
 * EventSource can neither POST nor send a token. The reference writes one `data` line an event.
 * @param {Response} response
 * @returns {AsyncGenerator<StreamEvent>}
 */
async function* readEvents(response) {
  const reader = /** @type {ReadableStream} */ (response.body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let unfinished = "";
  /** @type {Record<string, string>} */
  let fields = {};
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const colon = line.indexOf(":");
      if (colon >= 0) {
        fields[line.slice(0, colon)] = line.slice(colon + 1).trim();
        continue;
      }
      if (fields.event)
        yield { id: fields.id, event: fields.event, data: JSON.parse(fields.data || "null") };
      fields = {};
    }
  }
}
