// One signed-in visit: the thread list, the open chat, and its turns. It knows nothing of the DOM.

import { PAGE_SIZE } from "./api.js";
import { BackgroundHistory } from "./background-history.js";
import { textOf } from "./snapshot.js";

/** @import { Api } from "./api.js" */
/** @import { Run } from "./background-history.js" */
/** @import { Thread, Times } from "./view.js" */

const TITLE_LENGTH = 80;

export class Chat {
  /** @type {Thread[]} */
  threads = [];
  hasOlderThreads = false;
  /** @type {string | null} */
  threadId = null;
  /** @type {"idle" | "opening" | "answering"} */
  phase = "idle";
  /** @type {Map<string | undefined, Times>} */
  times = new Map();
  problem = "";
  #api;
  #changed;
  // Aborted on a switch or a stop, so that a late reply can tell that the user has moved on.
  #task = new AbortController();

  /**
   * @param {Api} api
   * @param {() => void} changed
   */
  constructor(api, changed) {
    this.#api = api;
    this.#changed = changed;
    this.history = new BackgroundHistory(api);
    this.history.subscribe(changed);
  }

  /** @returns {{ value?: unknown } | undefined} What the graph has paused to ask. */
  get question() {
    const tasks = this.phase === "idle" ? this.history.getState().data?.[0]?.tasks : undefined;
    return /** @type {any} */ (tasks?.flatMap((task) => task.interrupts ?? [])[0]);
  }

  async listOlderThreads() {
    await this.#reporting(async () => {
      /** @type {Thread[]} */
      const page = await this.#api.listThreads(this.threads.length);
      const known = new Set(this.threads.map((thread) => thread.thread_id));
      this.threads.push(...page.filter((thread) => !known.has(thread.thread_id)));
      this.hasOlderThreads = page.length === PAGE_SIZE;
    });
  }

  /** @param {string | null} threadId */
  async open(threadId) {
    this.history.close();
    this.threadId = threadId;
    await this.#doing("opening", async (signal) => {
      if (threadId === null) return;
      // Asked before history is read, so that a run can't end unseen between the two.
      const runId = await this.#api.liveRunId(threadId).catch((error) => {
        if (error.status !== 404 || signal.aborted) throw error;
        this.threadId = null;
        throw new Error("That chat was not found, so this is a new one.");
      });
      signal.throwIfAborted();
      this.history.open(threadId);
      if (!runId) return;
      this.phase = "answering";
      await this.#follow({
        threadId,
        runId,
        connect: (limit) => this.#api.rejoin(threadId, runId, "-1", limit),
      });
    });
  }

  /**
   * @param {string} text
   * @returns {Promise<boolean>} False if the server refused it, so that the text can be offered again.
   */
  send(text) {
    const message = { type: "human", content: text };
    const sent = this.question ? [] : [message];
    const turn = this.question ? { command: { resume: text } } : { input: { messages: sent } };
    return this.#doing("answering", async (signal) => {
      /** @type {Times} */
      const times = {};
      const threadId = this.threadId ?? (await this.#createThread(text, times, signal));
      const isOpen = (/** @type {Thread} */ thread) => Number(thread.thread_id === threadId);
      this.threads.sort((a, b) => isOpen(b) - isOpen(a));
      /** @type {Run["connect"]} */
      const connect = (limit, onRunId) => this.#api.startRun(threadId, turn, limit, onRunId);
      await this.#follow({ threadId, sent, connect }, times);
    });
  }

  stop() {
    if (this.phase !== "answering") return;
    this.history.stop();
    this.#task.abort();
    this.phase = "idle";
    this.#changed();
  }

  async deleteOpenThread() {
    const { threadId } = this;
    if (threadId === null) return;
    await this.#reporting(async () => {
      await this.#api.deleteThread(threadId);
      this.threads = this.threads.filter((thread) => thread.thread_id !== threadId);
      if (this.threadId === threadId) await this.open(null);
    });
  }

  /**
   * @param {string} text
   * @param {Times} times
   * @param {AbortSignal} signal
   */
  async #createThread(text, times, signal) {
    const title = [...text.replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("");
    const began = performance.now();
    /** @type {Thread} */
    const thread = await this.#api.call("POST", "threads", { metadata: { title } }, signal);
    times.create = performance.now() - began;
    signal.throwIfAborted();
    this.threads.unshift(thread);
    return (this.threadId = thread.thread_id);
  }

  /**
   * @param {Run} run
   * @param {Times} [times] Absent for a rejoined run, whose start this page did not see.
   */
  async #follow(run, times) {
    const began = performance.now();
    let lastToken;
    for await (const { event, data } of this.history.follow(run)) {
      const chunk = event === "messages" ? data[0] : undefined;
      if (times && chunk && (textOf(chunk) || chunk.additional_kwargs?.reasoning_content)) {
        lastToken = performance.now();
        times.firstToken ??= lastToken - began;
        this.times.set(chunk.id, times);
      }
      this.#changed();
    }
    const wasCutShort = this.phase !== "answering" || this.threadId !== run.threadId;
    if (times && lastToken && !wasCutShort) times.inputFree = performance.now() - lastToken;
  }

  /**
   * @param {Chat["phase"]} phase
   * @param {(signal: AbortSignal) => Promise<void>} work
   */
  #doing(phase, work) {
    this.#task.abort();
    const { signal } = (this.#task = new AbortController());
    this.phase = phase;
    this.problem = "";
    this.#changed();
    return this.#reporting(async () => {
      try {
        await work(signal);
      } catch (error) {
        if (!signal.aborted) throw error;
      } finally {
        if (!signal.aborted) this.phase = "idle";
      }
    });
  }

  /** @param {() => Promise<void>} work */
  async #reporting(work) {
    try {
      await work();
      return true;
    } catch (error) {
      this.problem = /** @type {Error} */ (error).message;
      return false;
    } finally {
      this.#changed();
    }
  }
}
