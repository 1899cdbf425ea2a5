// `useStream` on a BackgroundHistory. The chat page does not load this file: it is for React apps.

import { Client } from "@langchain/langgraph-sdk";
import { useStream } from "@langchain/langgraph-sdk/react";
import { useLayoutEffect, useMemo, useRef, useState, useSyncExternalStore } from "react";

import { BackgroundHistory } from "./background-history.js";

/** @import { UseStream, UseStreamOptions } from "@langchain/langgraph-sdk/react" */
/** @import { Options, Server } from "./background-history.js" */

/**
 * Takes and gives what `useStream` does, but makes its own `client` and `thread`.
 * @template {Record<string, unknown>} [Values=Record<string, unknown>]
 * @param {Omit<UseStreamOptions<Values>, "client" | "thread" | "onFinish"> & Pick<Options, "onFinish">} options
 * @returns {UseStream<Values> & { isStateSyncing: boolean, syncWarning: string | undefined }}
 */
export function useBackgroundStream(options) {
  if ("client" in options) {
    throw new TypeError(
      "useBackgroundStream takes apiUrl, apiKey, defaultHeaders and callerOptions, not client.",
    );
  }
  const latest = useRef(options);
  useLayoutEffect(() => void (latest.current = options));
  const [history] = useState(
    () =>
      new BackgroundHistory(serverOf(latest), {
        messagesKey: options.messagesKey,
        onFinish: (state, outcome) => latest.current.onFinish?.(state, outcome),
        onError: (error, outcome) => latest.current.onError?.(error, outcome),
      }),
  );
  const state = useSyncExternalStore(history.subscribe, history.getState, history.getState);

  const [ownThreadId, setOwnThreadId] = useState(/** @type {string | null} */ (null));
  const threadId = "threadId" in options ? (options.threadId ?? null) : ownThreadId;
  const [opened, setOpened] = useState(/** @type {string | null} */ (null));
  useLayoutEffect(() => {
    history.open(threadId);
    setOpened(threadId);
  }, [history, threadId]);
  useLayoutEffect(() => () => history.close(), [history]);
  // The SDK drops the old thread's values in an effect, which is one render too late.
  const isSwitching = threadId !== opened && threadId !== state.threadId;

  const { apiUrl, apiKey, defaultHeaders, callerOptions, messagesKey = "messages" } = options;
  const client = useMemo(
    () => new Client({ apiUrl, apiKey, defaultHeaders, callerOptions }),
    [apiUrl, apiKey, defaultHeaders, callerOptions],
  );
  const shown = isSwitching
    ? { data: undefined, error: undefined, isLoading: threadId !== null }
    : state;
  const stream = useStream(
    /** @type {UseStreamOptions} */ ({
      ...options,
      client: useMemo(
        () => followRuns(client, history, messagesKey),
        [client, history, messagesKey],
      ),
      threadId,
      thread: { ...shown, mutate: history.mutate },
      onThreadId(/** @type {string} */ id) {
        setOwnThreadId(id);
        options.onThreadId?.(id);
      },
      // The SDK calls `mutate` after a stream only if this declares a parameter.
      onFinish(/** @type {unknown} */ _state) {},
    }),
  );

  /** @type {Partial<typeof stream>} */
  const controls = {
    // A run can be rejoined only if it outlives its connection.
    submit: (values, given) =>
      stream.submit(values, {
        streamResumable: true,
        onDisconnect: "continue",
        ...given,
        checkpoint: given?.checkpoint?.checkpoint_id ? given.checkpoint : null,
        streamMode: [...(given?.streamMode ?? []), "values", "messages-tuple"],
      }),
    stop() {
      history.stop();
      return stream.stop();
    },
  };
  const blank = {
    values: {},
    messages: [],
    toolCalls: [],
    interrupts: [],
    interrupt: undefined,
    error: undefined,
  };
  const { isStateSyncing, syncWarning } = state;
  // Descriptors, because merely reading some of the SDK's getters adds stream modes, or throws.
  const own = { ...controls, client, isStateSyncing, syncWarning, ...(isSwitching && blank) };
  return Object.create(Object.prototype, {
    ...Object.getOwnPropertyDescriptors(stream),
    ...Object.getOwnPropertyDescriptors(own),
  });
}

/**
 * The SDK hides whether a stream ended with `end` or just stopped, so the history sees it first.
 * @param {Client} client
 * @param {BackgroundHistory} history
 * @param {string} messagesKey
 */
function followRuns(client, history, messagesKey) {
  const { runs } = client;
  const followed = Object.assign(Object.create(runs), {
    /** @type {(threadId: string, assistantId: string, payload: any) => unknown} */
    stream: (threadId, assistantId, payload) =>
      history.follow({
        threadId,
        signal: payload.signal,
        sent: [payload.input?.[messagesKey]].flat().filter((message) => message?.type),
        connect: (signal, onRunId) =>
          runs.stream(threadId, assistantId, {
            ...payload,
            signal,
            onRunCreated(run) {
              onRunId(run.run_id);
              payload.onRunCreated?.(run);
            },
          }),
      }),
    /** @type {(threadId: string, runId: string, given: any) => unknown} */
    joinStream: (threadId, runId, given) =>
      history.follow({
        threadId,
        runId,
        signal: given.signal,
        connect: (signal) => runs.joinStream(threadId, runId, { ...given, signal }),
      }),
  });
  return Object.assign(Object.create(client), { runs: followed });
}

/**
 * @param {{ current: ConstructorParameters<typeof Client>[0] }} config
 * @returns {Server}
 */
function serverOf(config) {
  // The SDK's own retries would multiply the history's.
  const client = () =>
    new Client({
      ...config.current,
      callerOptions: { ...config.current?.callerOptions, maxRetries: 0 },
    });
  return {
    readHead: (threadId, signal) =>
      /** @type {any} */ (client().threads.getHistory(threadId, { limit: 1, signal })),
    readRun: (threadId, runId, signal) => client().runs.get(threadId, runId, { signal }),
    cancel: (threadId, runId, signal) =>
      client().runs.cancel(threadId, runId, true, "interrupt", { signal }),
    rejoin: (threadId, runId, lastEventId, signal) =>
      client().runs.joinStream(threadId, runId, { lastEventId, signal }),
  };
}
