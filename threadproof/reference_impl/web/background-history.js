// A thread's history that never keeps the input waiting: when a stream ends, what it said is
// committed at once, and the server's own copy is read in the background.

import { Snapshot, hasCaughtUp } from "./snapshot.js";
import { isFinal, sleep, unlessAborted, withDeadline } from "./waiting.js";

/** @import { Message, StreamEvent, ThreadState } from "./snapshot.js" */

/**
 * @typedef {object} Server Each call is one attempt. An HTTP failure throws an error with a `status`.
 * @property {(threadId: string, signal: AbortSignal) => Promise<ThreadState[]>} readHead History, with limit 1.
 * @property {(threadId: string, runId: string, signal: AbortSignal) => Promise<{ status: string }>} readRun
 * @property {(threadId: string, runId: string, signal: AbortSignal) => Promise<unknown>} cancel Waits for the run to end.
 * @property {(threadId: string, runId: string, lastEventId: string, signal: AbortSignal) => AsyncIterable<StreamEvent>} rejoin
 *
 * @typedef {object} Outcome
 * @property {string} thread_id
 * @property {string} run_id
 * @property {string} status The run's status, or "unknown" if the server never gave one.
 *
 * @typedef {object} Options
 * @property {string} [messagesKey]
 * @property {(state: ThreadState, outcome: Outcome) => void} [onFinish] Called once for each run followed.
 * @property {(error: Error, outcome: Outcome) => void} [onError] The run failed, or was lost.
 *
 * @typedef {object} State
 * @property {string | null} threadId
 * @property {ThreadState[] | undefined} data
 * @property {unknown} error Why the thread could not be opened, or why its last run failed.
 * @property {boolean} isLoading The thread is being opened, so there is nothing to show yet.
 * @property {boolean} isStateSyncing A background read is under way. Never lock the input on this.
 * @property {string | undefined} syncWarning A sentence for the user, after a background read failed.
 *
 * @typedef {object} Run
 * @property {string} threadId
 * @property {(signal: AbortSignal, onRunId: (id: string) => void) => AsyncIterable<StreamEvent>} connect
 * @property {string} [runId] Given when joining a run that exists.
 * @property {Message[]} [sent] The messages in the run's input.
 * @property {AbortSignal} [signal] Stops following. The run itself goes on.
 */

/**
 * @typedef {object} Turn
 * @property {string} threadId
 * @property {string | undefined} runId
 * @property {Snapshot} snapshot
 * @property {AbortController} following
 * @property {AbortController} request Outlives `following` while a stopped run's id is awaited.
 * @property {Promise<unknown>} [nextEvent]
 * @property {string} [lastEventId] Unset once an event has come that can't be resumed from.
 * @property {Error} [error]
 * @property {boolean} [wasLeft]
 */

const RETRY_DELAY_MS = 500;
const MAX_UNANSWERED_CONFIRMATIONS = 5;
const SYNC_WARNING =
  "This chat could not be refreshed. Your text is still here, and you can go on.";
const RUN_LOST = "The connection was lost before the answer was complete.";

export class BackgroundHistory {
  #server;
  #options;
  #messagesKey;
  /** @type {State} */
  #state = blankState(null);
  /** @type {Set<() => void>} */
  #listeners = new Set();
  /** @type {Turn | undefined} */
  #turn;
  // The one read whose reply may be applied. A change of thread or run, a close and a newer read
  // each abort it, and its signal is checked here, so it doesn't matter whether fetch obeys.
  #read = new AbortController();
  /** @type {(() => void) | undefined} The finish callback of a broken stream, waiting for its sync. */
  #owedFinish;
  /** @type {Promise<unknown>} A stopped run holds its thread until the server has cancelled it. */
  #cancelling = Promise.resolve();

  /**
   * @param {Server} server
   * @param {Options} [options]
   */
  constructor(server, options = {}) {
    this.#server = server;
    this.#options = options;
    this.#messagesKey = options.messagesKey ?? "messages";
  }

  getState = () => this.#state;

  /** @param {() => void} listener */
  subscribe = (listener) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  /** @returns {Message[]} What to show now, tokens in flight included. */
  get messages() {
    return this.#turn?.snapshot.messages ?? this.#messagesOf(this.#state.data);
  }

  /**
   * Switch to a thread and read it. Null is a chat that has no thread yet.
   * @param {string | null} threadId
   */
  open(threadId) {
    // A new thread has taken its id in `follow` by now, and so keeps its first stream.
    if (threadId === this.#state.threadId) return;
    this.#leave();
    this.#set(blankState(threadId));
    void this.refresh();
  }

  /** Stop following and reading. `open` starts afresh. */
  close() {
    this.open(null);
  }

  /** What `useStream` awaits after a stream. The snapshot is committed by then, so it never waits. */
  mutate = async () => this.#state.data;

  /** Read the thread again in the background, unless a run is being followed. */
  async refresh() {
    if (!this.#turn) await this.#sync(true);
  }

  /**
   * Pass a run's events through, across broken connections. The input is free when they end.
   * Throws if no run was started, and an AbortError after a switch or a close. A run's own
   * failure is in the state's `error`.
   * @param {Run} run
   * @returns {AsyncGenerator<StreamEvent, void>}
   */
  follow({ threadId, runId, connect, sent = [], signal }) {
    const isStale = signal?.aborted || (this.#state.threadId ?? threadId) !== threadId;
    if (isStale) return (async function* () {})();
    this.#leave();
    /** @type {Turn} */
    const turn = {
      threadId,
      runId,
      snapshot: new Snapshot(this.#state.data?.[0]?.values ?? {}, sent, this.#messagesKey),
      following: new AbortController(),
      request: new AbortController(),
      lastEventId: "-1",
    };
    this.#turn = turn;
    signal?.addEventListener("abort", () => this.#settle(turn, "unknown"));
    this.#set({ ...blankState(threadId), data: this.#state.data });
    return this.#events(turn, connect);
  }

  /** Free the input now, keep the text so far, and cancel the run on the server. */
  stop() {
    const turn = this.#turn;
    if (!turn) return;
    const cancel = async (/** @type {AbortSignal} */ signal) => {
      if (!turn.runId) await turn.nextEvent;
      if (turn.runId) await this.#server.cancel(turn.threadId, turn.runId, signal);
    };
    // A cancel is refused if the run ended first. One that is lost shows as a busy thread later.
    this.#cancelling = this.#cancelling.then(() => withDeadline(cancel)).catch(() => {});
    this.#settle(turn, "interrupted");
  }

  /**
   * @param {Turn} turn
   * @param {Run["connect"]} connect
   */
  async *#events(turn, connect) {
    const { signal } = turn.following;
    let status = "unknown";
    try {
      await unlessAborted(this.#cancelling, signal);
      /** @type {AsyncIterable<StreamEvent> | undefined} */
      let stream = connect(turn.request.signal, (id) => (turn.runId = id));
      for (;;) {
        try {
          if (stream) yield* this.#untilEnd(turn, stream);
        } catch (error) {
          if (!turn.runId) throw error;
        }
        if (signal.aborted) break; // settled already, by `end`, a stop or a switch
        if (!turn.runId) throw turn.error ?? new Error("The server started no run.");
        status = await this.#confirm(turn.threadId, turn.runId, signal);
        if (status !== "pending" && status !== "running") break;
        const { threadId, runId, lastEventId, request } = turn;
        stream = lastEventId
          ? this.#server.rejoin(threadId, runId, lastEventId, request.signal)
          : undefined;
        turn.error = undefined;
        status = "unknown";
        await sleep(RETRY_DELAY_MS, signal);
      }
      if (status === "unknown") turn.error ??= new Error(RUN_LOST);
      if (status === "success") turn.error = undefined;
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.#settle(turn, status);
    }
    // A clean end would make the SDK forget a run that it is to rejoin on the next mount.
    if (turn.wasLeft) throw signal.reason;
  }

  /**
   * @param {Turn} turn
   * @param {AsyncIterable<StreamEvent>} stream
   */
  async *#untilEnd(turn, stream) {
    const events = stream[Symbol.asyncIterator]();
    while (!turn.following.signal.aborted) {
      const next = (turn.nextEvent = events.next());
      const { done, value: part } = await unlessAborted(next, turn.following.signal);
      if (done || turn.following.signal.aborted) return;
      if (part.event === "end") {
        return this.#settle(turn, part.data?.status ?? (turn.error ? "error" : "success"), true);
      }
      if (part.event === "error") {
        turn.error = new Error(`The run failed: ${part.data?.message ?? "no reason was given."}`, {
          cause: part.data,
        });
        continue;
      }
      if (part.event === "metadata") turn.runId ??= part.data?.run_id;
      if (part.event) turn.lastEventId = part.id;
      turn.snapshot.add(part);
      yield part;
    }
  }

  /**
   * The run's status by the server's record, or "unknown".
   * @param {string} threadId
   * @param {string} runId
   * @param {AbortSignal} signal
   */
  async #confirm(threadId, runId, signal) {
    for (let attempt = 1; ; attempt++) {
      try {
        return (await withDeadline((limit) => this.#server.readRun(threadId, runId, limit), signal))
          .status;
      } catch (error) {
        if (isFinal(error) || attempt === MAX_UNANSWERED_CONFIRMATIONS) return "unknown";
        await sleep(RETRY_DELAY_MS * attempt, signal);
      }
    }
  }

  /**
   * Commit what the stream said, and start the background read.
   * @param {Turn} turn
   * @param {string} status
   */
  #settle(turn, status, sawEnd = false) {
    if (this.#turn !== turn) return;
    this.#turn = undefined;
    turn.following.abort();
    void this.#cancelling.then(() => turn.request.abort());
    if (!turn.runId) return void this.#sync(false);

    const outcome = { thread_id: turn.threadId, run_id: turn.runId, status };
    const failed = status === "error" || status === "timeout";
    const error =
      turn.error ?? (failed ? new Error(`The run ended with status "${status}".`) : undefined);
    const kept = turn.snapshot.toState(turn.threadId);
    this.#set({ data: [kept], error });
    // A run that was cut short may rightly have stored nothing of its last message.
    void this.#sync(status === "success");
    this.#owedFinish = () => {
      const state = this.#state.data?.[0] ?? kept;
      // On its own stack, so that a callback may throw, send or switch.
      queueMicrotask(() => this.#options.onFinish?.(state, outcome));
    };
    if (error) queueMicrotask(() => this.#options.onError?.(error, outcome));
    else if (sawEnd) this.#finish();
  }

  /** @param {boolean} mustCatchUp Whether a reply that stays behind the shown text is a failure. */
  async #sync(mustCatchUp) {
    const { threadId, data: shown } = this.#state;
    if (threadId === null) return;
    this.#read.abort();
    const { signal } = (this.#read = new AbortController());
    this.#set({ isLoading: !shown, isStateSyncing: !!shown, syncWarning: undefined });
    /** @type {Partial<State>} */
    let result = {};
    for (const delay of [0, RETRY_DELAY_MS]) {
      try {
        await (delay ? sleep(delay, signal) : this.#cancelling);
        const data = await withDeadline((limit) => this.#server.readHead(threadId, limit), signal);
        const isCurrent = hasCaughtUp(this.#messagesOf(data), this.#messagesOf(shown));
        if (isCurrent && (data.length || !shown?.length)) {
          result = shown ? { data } : { data, error: undefined };
          break;
        }
        result = mustCatchUp ? { syncWarning: SYNC_WARNING } : {};
      } catch (error) {
        result = shown ? { syncWarning: SYNC_WARNING } : { error };
        if (isFinal(error)) break;
      }
    }
    if (signal.aborted) return;
    this.#set({ ...result, isLoading: false, isStateSyncing: false });
    this.#finish();
  }

  #leave() {
    if (this.#turn) this.#settle(Object.assign(this.#turn, { wasLeft: true }), "unknown");
    this.#read.abort();
    this.#finish();
  }

  #finish() {
    this.#owedFinish?.();
    this.#owedFinish = undefined;
  }

  /**
   * @param {ThreadState[] | undefined} data
   * @returns {Message[]}
   */
  #messagesOf(data) {
    return data?.[0]?.values?.[this.#messagesKey] ?? [];
  }

  /** @param {Partial<State>} change */
  #set(change) {
    this.#state = { ...this.#state, ...change };
    for (const listener of this.#listeners) listener();
  }
}

/**
 * @param {string | null} threadId
 * @returns {State}
 */
function blankState(threadId) {
  return {
    threadId,
    data: undefined,
    error: undefined,
    isLoading: false,
    isStateSyncing: false,
    syncWarning: undefined,
  };
}
