// The chat page's entry point: who is signed in, and what each control does.

import { Api } from "./api.js";
import { Chat } from "./chat.js";
import { byId, drawMessages, drawThreads, scrollToEnd, setMenu, setText, titleOf } from "./view.js";

/** @typedef {{ token: string, username?: string }} Identity A guest has no username. */

const STORAGE_KEY = "threadproof.identity";
const GUEST_FORGOTTEN = "The server has forgotten this guest, and a guest's chats are not kept.";

const input = /** @type {HTMLTextAreaElement} */ (byId("message"));
const signInForm = /** @type {HTMLFormElement} */ (byId("sign-in"));
const api = new Api(() => signOut(identity?.username ? "Please sign in again." : GUEST_FORGOTTEN));
/** @type {Identity | null} */
let identity = null;
let chat = new Chat(api, draw);
let frame = 0;

const linkedThreadId = () => new URLSearchParams(location.hash.slice(1)).get("chat");

/** Show the chat of whoever is in localStorage, or the sign-in card. */
function enter() {
  identity = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "null");
  api.token = identity?.token;
  const previous = chat;
  chat = new Chat(api, draw);
  chat.threadId = linkedThreadId();
  void previous.open(null);
  byId("gate").hidden = !!identity;
  byId("app").hidden = !identity;
  setMenu(false);
  if (!identity) return byId("username").focus();
  byId("guest-banner").hidden = !!identity.username;
  setText(byId("who"), identity.username ?? "Guest");
  setText(byId("sign-out"), identity.username ? "Sign out" : "Leave");
  void chat.listOlderThreads();
  openThread(linkedThreadId());
}

function signOut(notice = "") {
  localStorage.removeItem(STORAGE_KEY);
  history.replaceState(null, "", "#");
  input.value = "";
  setText(byId("gate-notice"), notice);
  enter();
}

/** @param {string | null} threadId */
function openThread(threadId) {
  setMenu(false);
  void chat.open(threadId);
  input.focus();
}

/** @param {string} text */
async function send(text) {
  if (!text.trim() || chat.phase !== "idle") return;
  const sender = chat;
  input.value = "";
  input.focus();
  scrollToEnd();
  if (!(await sender.send(text)) && sender === chat) input.value ||= text;
}

/** The controls follow the state at once. The lists wait for a frame, as tokens can come faster. */
function draw() {
  const { isLoading, isStateSyncing, syncWarning, error } = chat.history.getState();
  const isAnswering = chat.phase === "answering";
  const isOpening = chat.phase === "opening" || isLoading;
  const question =
    chat.question && `The assistant has paused to ask: ${JSON.stringify(chat.question.value)}`;
  const failure = /** @type {Error | undefined} */ (error)?.message;
  if (!isAnswering && document.activeElement === byId("stop")) input.focus();
  byId("send").hidden = isAnswering;
  byId("stop").hidden = !isAnswering;
  byId("send").toggleAttribute("disabled", chat.phase === "opening");
  byId("delete").hidden = chat.threadId === null;
  byId("more").hidden = !chat.hasOlderThreads;
  input.placeholder = question ? "Your answer" : "Write a message";
  setText(byId("activity"), isOpening ? "Loading…" : isStateSyncing ? "Syncing…" : "");
  setText(byId("notice"), chat.problem || failure || question || syncWarning || "");
  if (identity && linkedThreadId() !== chat.threadId) {
    history.replaceState(
      null,
      "",
      `#${chat.threadId ? new URLSearchParams({ chat: chat.threadId }) : ""}`,
    );
  }
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    const thread = chat.threads.find(({ thread_id }) => thread_id === chat.threadId);
    setText(byId("title"), chat.threadId ? titleOf(thread) : "New chat");
    byId("welcome").hidden = chat.threadId !== null || chat.phase !== "idle";
    drawThreads(chat.threads, chat.threadId);
    drawMessages(chat.history.messages, chat.times, chat.phase === "answering");
  });
}

signInForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  const route = /** @type {HTMLButtonElement} */ (event.submitter).value;
  const credentials = route === "guest" ? undefined : Object.fromEntries(new FormData(signInForm));
  setText(byId("gate-notice"), "");
  try {
    const { token, username } = await api.call("POST", route, credentials);
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ token, username: credentials && username }));
    signInForm.reset();
    enter();
  } catch (error) {
    setText(byId("gate-notice"), /** @type {Error} */ (error).message);
  }
});

byId("sign-out").addEventListener("click", () => {
  // This browser forgets the token even if the server can't be told.
  api.call("POST", "logout").catch(() => {});
  signOut();
});

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  void send(input.value);
});

input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  void send(input.value);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing) return;
  if (!byId("chat").inert) return chat.stop();
  setMenu(false);
  byId("menu").focus();
});

for (const example of byId("examples").children) {
  example.addEventListener("click", () => send(example.textContent ?? ""));
}

byId("new-chat").addEventListener("click", () => {
  history.pushState(null, "", "#");
  openThread(null);
});
byId("delete").addEventListener("click", async () => {
  if (!confirm("Delete this chat for good?")) return;
  await chat.deleteOpenThread();
  input.focus();
});
byId("stop").addEventListener("click", () => chat.stop());
byId("more").addEventListener("click", () => chat.listOlderThreads());
byId("menu").addEventListener("click", () => setMenu(true));
byId("scrim").addEventListener("click", () => setMenu(false));
byId("threads").addEventListener("click", (event) => {
  const link = event.target;
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey)
    return;
  // At once, and not on `hashchange`: a token drawn before that event would put the old link back.
  event.preventDefault();
  history.pushState(null, "", link.hash);
  openThread(linkedThreadId());
});
addEventListener("popstate", () => identity && openThread(linkedThreadId()));
// Another tab signed in or out.
addEventListener("storage", (event) => (event.key ?? STORAGE_KEY) === STORAGE_KEY && enter());
matchMedia("(width < 46rem)").addEventListener("change", () => setMenu(false));

enter();
