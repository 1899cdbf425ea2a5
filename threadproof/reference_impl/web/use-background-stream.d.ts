import type { UseStream, UseStreamOptions } from "@langchain/langgraph-sdk/react";
import type { Options } from "./background-history.js";
export declare function useBackgroundStream<Values extends Record<string, unknown> = Record<string, unknown>>(options: Omit<UseStreamOptions<Values>, "client" | "thread" | "onFinish"> & Pick<Options, "onFinish">): UseStream<Values> & {
    isStateSyncing: boolean;
    syncWarning: string | undefined;
};
