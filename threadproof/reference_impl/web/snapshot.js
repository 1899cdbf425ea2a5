// A thread's state as a stream tells it, and whether a reply from the server has caught up with it.

/**
 * @typedef {{ id?: string, type: string, content: string | Block[], [key: string]: any }} Message
 * @typedef {{ type?: string, text?: string, index?: number }} Block
 * @typedef {{ id?: string, event: string, data: any }} StreamEvent
 *
 * @typedef {object} ThreadState The part of LangGraph's thread state that is read or written here.
 * @property {Record<string, any>} values
 * @property {string[]} next
 * @property {{ interrupts?: unknown[] }[]} tasks
 * @property {{ checkpoint_id?: string | null, [key: string]: unknown }} checkpoint
 */

/** @param {Message} message */
export function textOf({ content }) {
  if (typeof content === "string") return content;
  return (content ?? []).map((block) => block.text ?? "").join("");
}

/**
 * False if `reply` lacks the newest of the shown messages, or holds only its beginning.
 * @param {Message[]} reply
 * @param {Message[]} shown
 */
export function hasCaughtUp(reply, shown) {
  const newest = shown.at(-1);
  if (!newest) return true;
  const stored = newest.id ? reply.find(({ id }) => id === newest.id) : reply[shown.length - 1];
  if (!stored) return false;
  const [storedText, shownText] = [textOf(stored), textOf(newest)];
  return storedText === shownText || !shownText.startsWith(storedText);
}

/** Folds the `values` and `messages-tuple` events of one run into a state. */
export class Snapshot {
  #key;
  #values;
  /** @type {unknown[]} */
  #interrupts = [];
  /** @type {Map<string | undefined, Message>} Kept apart, as a `values` event may come between two chunks. */
  #growing = new Map();

  /**
   * @param {Record<string, any>} values The state before the run.
   * @param {Message[]} sent The run's input, which stands in until the server echoes it.
   * @param {string} messagesKey
   */
  constructor(values, sent, messagesKey) {
    this.#key = messagesKey;
    this.#values = values;
    for (const message of sent) this.#put(message);
  }

  /** @returns {Message[]} */
  get messages() {
    return this.#values[this.#key] ?? [];
  }

  /** @param {StreamEvent} part */
  add({ event, data }) {
    if (event === "values") {
      const { __interrupt__: interrupts, ...values } = data ?? {};
      this.#interrupts.push(...(interrupts ?? []));
      this.#values = interrupts ? { ...this.#values, ...values } : values;
    } else if (event.split("|")[0] === "messages") {
      const message = extend(this.#growing.get(data[0].id), data[0]);
      this.#growing.set(message.id, message);
      if (message.type !== "remove") this.#put(message);
    }
  }

  /**
   * @param {string} threadId
   * @returns {ThreadState} With no checkpoint id: a run sent from the last known one would fork.
   */
  toState(threadId) {
    return {
      values: this.#values,
      next: [],
      tasks: this.#interrupts.length ? [{ interrupts: this.#interrupts }] : [],
      checkpoint: { thread_id: threadId, checkpoint_ns: "", checkpoint_id: null },
    };
  }

  /** @param {Message} message */
  #put(message) {
    const messages = [...this.messages];
    const index = message.id ? messages.findLastIndex(({ id }) => id === message.id) : -1;
    messages[index < 0 ? messages.length : index] = message;
    this.#values = { ...this.#values, [this.#key]: messages };
  }
}

/**
 * Joins text only. Tool calls and the like come whole with the next `values` event.
 * @param {Message | undefined} message
 * @param {Message} chunk
 * @returns {Message}
 */
function extend(message, chunk) {
  if (message) return { ...message, content: textOf(message) + textOf(chunk) };
  return { ...chunk, type: chunk.type.replace(/MessageChunk$/, "").toLowerCase() };
}
