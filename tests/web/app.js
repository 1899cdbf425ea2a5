// A React app with no DOM around the real hook, talking to the server named in the environment.

import { Client } from "@langchain/langgraph-sdk";
import { useStream } from "@langchain/langgraph-sdk/react";
import { StrictMode, createElement, useEffect, useLayoutEffect, useState } from "react";
import { create } from "react-test-renderer";

import { useBackgroundStream } from "../../threadproof/reference_impl/web/use-background-stream.js";
import { Wire, sleep } from "./wire.js";

globalThis.IS_REACT_NATIVE_TEST_ENVIRONMENT = true; // quiets the renderer's deprecation notice

const connection = {
  apiUrl: process.env.SERVER_URL,
  defaultHeaders: JSON.parse(process.env.SERVER_HEADERS),
};
/** Goes around the wire, to set things up and to see what the server really holds. */
export const server = new Client(connection);

export const answer = (tag, tokens) =>
  Array.from({ length: tokens }, (_, n) => `${tag}-${n} `).join("");
export const textsOf = (values) => (values.messages ?? []).map((message) => message.content);
export const asking = (text) => ({ messages: [{ type: "human", content: text }] });

export async function until(condition) {
  const deadline = performance.now() + 60_000;
  while (!(await condition())) {
    if (performance.now() > deadline) throw new Error(`Never came true: ${condition}`);
    await sleep(10);
  }
}

export class App {
  wire = new Wire();
  /** Every committed render, oldest first. */
  frames = [];
  finishes = [];
  errors = [];

  get now() {
    return this.frames.at(-1);
  }

  /** With `plain`, the SDK's hook as it comes, reading the same one entry of history. */
  async mount({ plain = false, threadId: firstThreadId = null, ...extra } = {}) {
    const useHook = plain ? useStream : useBackgroundStream;
    const options = {
      ...connection,
      assistantId: "agent",
      callerOptions: { fetch: this.wire.fetch },
      fetchStateHistory: plain && { limit: 1 },
      onFinish: (state, run) => this.finishes.push({ state, run, texts: textsOf(state.values) }),
      onError: (error) => this.errors.push(error),
      ...extra,
    };
    let effectsHaveRun = false; // as they have before a real click is handled
    const Chat = () => {
      useEffect(() => void (effectsHaveRun = true), []);
      const [threadId, setThreadId] = useState(firstThreadId);
      const stream = useHook({ ...options, threadId, onThreadId: setThreadId });
      const frame = { ...stream, threadId, texts: textsOf(stream) };
      useLayoutEffect(() => {
        Object.assign(this, { stream, setThreadId });
        this.frames.push({ ...frame, at: performance.now() });
      });
    };
    const tree = createElement(StrictMode, null, createElement(Chat));
    this.unmount = create(tree, { unstable_isConcurrent: true }).unmount;
    await until(() => effectsHaveRun && !this.now.isThreadLoading);
    return this;
  }

  /** Sends, and resolves with the first frame in which the input is free again. */
  async send(text, options) {
    const start = this.frames.length;
    await this.stream.submit(text === null ? null : asking(text), options);
    await until(() => !this.now.isLoading);
    const frames = this.frames.slice(start);
    return frames[frames.findLastIndex((frame) => frame.isLoading) + 1];
  }

  /** Milliseconds from the `end` event until the input is free. */
  async timeToFreeInput(text) {
    return (await this.send(text)).at - this.wire.endedAt;
  }

  synced() {
    return until(() => !this.now.isLoading && !this.now.isStateSyncing);
  }
}
