// Draws the page. Whatever a user or the server wrote goes in as text, never as markup.

import { textOf } from "./snapshot.js";

/** @import { Message } from "./snapshot.js" */

/**
 * @typedef {{ thread_id: string, metadata: { title?: unknown } }} Thread
 * @typedef {{ create?: number, firstToken?: number, inputFree?: number }} Times In milliseconds.
 */

const TIME_LABELS = /** @type {const} */ ([
  ["create", "create", "Creating the thread, which only a chat's first turn does"],
  ["firstToken", "first token", "From asking for the run until its first token"],
  ["inputFree", "input free", "From the last token until you could send again"],
]);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Leaves equal text alone, which keeps a selection and spares a screen reader the repeat.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {Thread | undefined} thread */
export function titleOf(thread) {
  const title = thread?.metadata.title;
  return typeof title === "string" && title.trim() ? title : "Untitled chat";
}

/**
 * @param {Thread[]} threads
 * @param {string | null} openId
 */
export function drawThreads(threads, openId) {
  const items = resize(byId("threads"), threads.length, () => create("li", {}, create("a")));
  threads.forEach((thread, index) => {
    const link = /** @type {HTMLAnchorElement} */ (items[index].firstChild);
    link.href = `#${new URLSearchParams({ chat: thread.thread_id })}`;
    link.setAttribute("aria-current", String(thread.thread_id === openId));
    setText(link, titleOf(thread));
  });
}

/**
 * @param {Message[]} messages
 * @param {Map<string | undefined, Times>} times By the id of the message that they go under.
 * @param {boolean} isAnswering
 */
export function drawMessages(messages, times, isAnswering) {
  const [scroller, log] = [byId("scroller"), byId("messages")];
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  const shown = messages.filter(
    (message) => ["human", "ai"].includes(message.type) && textOf(message),
  );
  if (isAnswering && shown.at(-1)?.type !== "ai") shown.push({ type: "ai", content: "" });
  const rows = resize(log, shown.length, () =>
    create("article", {}, create("p", { dir: "auto" }), create("footer")),
  );
  shown.forEach((message, index) => {
    const row = rows[index];
    const isMine = message.type === "human";
    row.className = isMine ? "message mine" : "message";
    row.setAttribute("aria-label", isMine ? "You" : "Assistant");
    setText(row.children[0], textOf(message));
    row.children[1].replaceWith(
      create("footer", { className: "times" }, ...chips(times.get(message.id))),
    );
  });
  log.setAttribute("aria-busy", String(isAnswering));
  if (wasAtEnd) scrollToEnd();
}

export function scrollToEnd() {
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
}

/** @param {boolean} isOpen On a phone, the thread list slides over the chat. */
export function setMenu(isOpen) {
  byId("app").classList.toggle("menu-open", isOpen);
  byId("menu").setAttribute("aria-expanded", String(isOpen));
  byId("chat").inert = isOpen;
  if (isOpen) byId("new-chat").focus();
}

/** @param {Times} [times] */
function chips(times = {}) {
  return TIME_LABELS.flatMap(([key, label, title]) => {
    const ms = times[key];
    return ms === undefined
      ? []
      : create("span", { title }, `${label} `, create("b", {}, `${Math.round(ms)} ms`));
  });
}

/**
 * Reuses the children that are there, so that focus and selection survive a redraw.
 * @param {Element} parent
 * @param {number} count
 * @param {() => Element} createChild
 */
function resize(parent, count, createChild) {
  const children = [...parent.children];
  for (const extra of children.splice(count)) extra.remove();
  while (children.length < count) children.push(parent.appendChild(createChild()));
  return children;
}

/**
 * @param {string} tag
 * @param {object} [properties]
 * @param {(Node | string)[]} children
 */
function create(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
