// Type-checked, never run: the adapter as a TypeScript app would use it.

import type { Message } from "@langchain/langgraph-sdk";

import { useBackgroundStream } from "../../threadproof/reference_impl/web/use-background-stream.js";

const stream = useBackgroundStream<{ messages: Message[] }>({
  apiUrl: "http://127.0.0.1:8000",
  assistantId: "agent",
  onFinish: (state, run) => console.log(run.status, state.values.messages),
});
stream.submit({ messages: [{ type: "human", content: "hello" }] });
stream.isStateSyncing satisfies boolean;

// @ts-expect-error The state has no such key.
stream.submit({ mesages: [] });
// @ts-expect-error The adapter makes its own client.
useBackgroundStream({ assistantId: "agent", client: stream.client });
